// What may be taken over from a report, which is data from elsewhere.

import { existsSync } from 'node:fs'
import { showVariable } from '../../../engine/report/circumstances.ts'
import { libraryOf } from '../../../engine/report/reproduce.ts'
import type { ReportedWorld } from '../../../engine/report/types.ts'
import { mayLoadCode } from '../../../shared/parsers/code-variables.ts'
import { isMasked } from '../../../shared/parsers/secrets.ts'
import type { GivenVariables } from '../../../shared/protocol/programs.ts'
import { firstLine } from '../../../shared/text.ts'
import type { ThisMachine } from './this-machine.ts'

export type Admission<T> = { value: T } | { refusal: string }

export interface Permissions {
  /** The user has passed `--trust`. */
  isTrusted: boolean
  /** Those that the user named. */
  libraries: string[]
}

/** A variable's value for a rerun. `null` removes it, and `undefined` leaves this machine's. */
export function admitVariable(
  name: string,
  wanted: GivenVariables[string] | undefined,
  here: ThisMachine,
  { isTrusted }: Permissions,
): Admission<GivenVariables[string] | null | undefined> {
  if (wanted === undefined) return { value: null }
  const own = Object.hasOwn(here.variables, name) ? here.variables[name] : undefined
  if (own !== undefined && showVariable(wanted) === showVariable(own)) return { value: undefined }
  const values = [wanted].flat().filter((value) => value !== null)
  if (values.some(isMasked)) return { refusal: 'the report masks its value' }
  return isTrusted || !values.some((value) => mayLoadCode(name, value))
    ? { value: wanted }
    : { refusal: 'it could load code, so it needs --trust' }
}

export function describeLibrary(world: ReportedWorld): string | undefined {
  const [path, version] = [libraryOf(world), versionOf(world)]
  return path && version ? `${version} (${path})` : path
}

function versionOf({ backend, ranks }: ReportedWorld): string | undefined {
  return (backend === 'nccl' && ranks[0]?.library.version) || undefined
}

/** A library here of the release that a world loaded. The report's own path is the last resort. */
export async function admitLibrary(
  world: ReportedWorld,
  here: ThisMachine,
  { isTrusted, libraries }: Permissions,
): Promise<Admission<string | undefined>> {
  const [path, version] = [libraryOf(world), versionOf(world)]
  if (!path) return { value: undefined }
  const named = await Promise.all(libraries.map((library) => here.inspect(library)))
  const failure = named.find((library) => typeof library === 'string')
  if (failure) throw new Error(`--library cannot be used. ${failure}`)
  const alike = [
    ...named.filter((library) => typeof library !== 'string'),
    ...here.libraries,
  ].filter((library) => (version ? library.version === version : library.path === path))
  const match = alike.find((library) => library.path === path) ?? alike[0]
  if (match) return { value: match.path }

  if (!existsSync(path))
    return { refusal: `${path} is not on this machine. Pass a copy with --library` }
  if (!isTrusted) return { refusal: `${path} is code, so it needs --trust or --library` }
  const found = await here.inspect(path)
  if (typeof found === 'string')
    return {
      refusal: `${path} does not load here: ${firstLine(found.split('\n')[1]?.trim() ?? found)}`,
    }
  return found.version === (version ?? found.version)
    ? { value: path }
    : { refusal: `${path} is ${found.version} on this machine. Pass a copy with --library` }
}
