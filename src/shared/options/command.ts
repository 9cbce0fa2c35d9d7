import { checkBoolean, checkWhole } from '../checks.ts'
import { show } from '../text.ts'
import { anchor, FIELDS, LONGEST_TIMEOUT } from './fields.ts'
import { overridesLayer, readOverrides } from './overrides.ts'
import { readTyped, readVariables, stackLayers, type Typed } from './resolve.ts'
import { readBoolean, readWord, tidy } from './typed-text.ts'
import type { Per, Settings } from './types.ts'

/** What was typed after `pytest`, `vitest-nccl pytest` or `vitest-nccl launch`. */
export interface CommandLine {
  /** Our own, which beat the variables. */
  flags: Partial<Settings>
  /** Those of pytest's ini file, which the variables beat. */
  ini: Partial<Settings>
  per: Per
  timeoutSeconds: number | undefined
  retries: number
  isolates: boolean
}

/** By our flag's name without its prefix. */
export type TypedOptions = Record<string, Typed>

/** What the report calls the file of a run of `vitest-nccl launch`, which has none of the user's. */
export const LAUNCH_FILE = 'launch'

const MOST_RETRIES = 100

/** The command line is wrong. */
export class UsageError extends Error {}

/** A flag is read as its variable would be. */
export function readFlag<Name extends keyof Settings>(
  flag: string,
  name: Name,
  text: string,
): Settings[Name] {
  const { check, variable } = FIELDS[name]
  return anchor(name, check(`--${flag}`, variable?.read(text)), process.cwd()) as Settings[Name]
}

const ABSENT: Typed = ['', undefined]

function readRanks({ ranks = ABSENT, gpus = ABSENT }: TypedOptions): { per?: Per; size: Typed } {
  if (ranks[1] !== undefined && gpus[1] !== undefined)
    throw new UsageError(
      `Give either ${ranks[0]}, for code that torchrun would start, or ${gpus[0]}, for code that starts its own ranks.`,
    )
  const [[label, text], per] =
    ranks[1] === undefined ? [gpus, 'node' as const] : [ranks, 'rank' as const]
  if (text === undefined) return { size: ABSENT }
  // These are torchrun's words, and Docker's, for every GPU.
  return { per, size: [label, tidy(text).replace(/^(gpu|auto|all)$/, 'gpus')] }
}

function readTimeout(label: string, text: string): number {
  const most = Math.floor(LONGEST_TIMEOUT / 1000)
  if (/^\d+(\.\d+)?$/.test(tidy(text)) && Number(tidy(text)) <= most) return Number(tidy(text))
  throw new UsageError(`${label} must be a number of seconds, up to ${most}, but is ${show(text)}.`)
}

function readLayer(given: TypedOptions, folder: string) {
  const read = <T>(key: string, check: (label: string, text: string) => T): T | undefined => {
    const [label, text] = given[key] ?? ABSENT
    return text === undefined ? undefined : check(label, text)
  }
  const { per, size } = readRanks(given)
  const settings = readTyped({ ...given, world_size: size }, folder)
  if (settings.pytest?.mpi && per === 'node')
    throw new UsageError(
      `${given.mpi?.[0]} makes one MPI world of ranks that each run pytest, and ${size[0]} runs pytest once. Give the number of ranks in its place, as in --nccl-ranks 2.`,
    )
  return {
    settings,
    per,
    timeoutSeconds: read('timeout', readTimeout),
    retries: read('retry', (label, text) => checkWhole(label, readWord(text), 0, MOST_RETRIES)),
    isolates: read('isolate', (label, text) => checkBoolean(label, readBoolean(text))),
  }
}

/** The ini file's values are checked even where a flag beats them. Its paths count from `iniFolder`. */
export function readCommandLine(
  flags: TypedOptions,
  ini: TypedOptions = {},
  iniFolder = '.',
): CommandLine {
  const [own, stored] = [readLayer(flags, process.cwd()), readLayer(ini, iniFolder)]
  const usesMpi = own.settings.pytest?.mpi ?? stored.settings.pytest?.mpi
  return {
    flags: own.settings,
    ini: stored.settings,
    per: own.per ?? (usesMpi ? 'rank' : stored.per) ?? 'node',
    timeoutSeconds: own.timeoutSeconds ?? stored.timeoutSeconds,
    retries: own.retries ?? stored.retries ?? 0,
    isolates: own.isolates ?? stored.isolates ?? false,
  }
}

/** What a command gets with these flags, from its defaults and the variables. */
export function commandSettings({ flags = {}, ini = {} }: Partial<CommandLine> = {}): Settings {
  if (tidy(process.env.VITEST_NCCL_LANE ?? ''))
    throw new Error(
      'VITEST_NCCL_LANE picks a lane of a Vitest config, and this command reads none. Unset it.',
    )
  return stackLayers([
    { backend: 'auto' },
    ini,
    readVariables(process.env),
    flags,
    overridesLayer(readOverrides(process.env)),
  ])
}
