import { checkWhole } from '../checks.ts'
import { show } from '../text.ts'
import { anchor, FIELDS, LONGEST_TIMEOUT } from './fields.ts'
import { overridesLayer, readOverrides } from './overrides.ts'
import { readVariables, stackLayers } from './resolve.ts'
import { readWord, tidy } from './typed-text.ts'
import type { Per, Settings } from './types.ts'

/** What was typed after `pytest`, `vitest-nccl pytest` or `vitest-nccl launch`. */
export interface CommandLine {
  /** Our own, which beat the variables. */
  flags: Partial<Settings>
  per: Per
  timeoutSeconds: number | undefined
  retries: number
}

/** What the report calls the file of a run of `vitest-nccl launch`, which has none of the user's. */
export const LAUNCH_FILE = 'launch'

const MOST_RETRIES = 100

/** The command line is wrong. */
export class UsageError extends Error {}

/** A flag's name, and its value if it was given. */
export type Flag = [name: string, text: string | undefined]

/** A flag is read as its variable would be. */
export function readFlag<Name extends keyof Settings>(
  flag: string,
  name: Name,
  text: string,
): Settings[Name] {
  const { check, variable } = FIELDS[name]
  return anchor(name, check(`--${flag}`, variable?.read(text)), process.cwd()) as Settings[Name]
}

function readRanks(ranks: Flag, gpus: Flag): Pick<CommandLine, 'flags' | 'per'> {
  if (ranks[1] !== undefined && gpus[1] !== undefined)
    throw new UsageError(
      `Give either --${ranks[0]}, for code that torchrun would start, or --${gpus[0]}, for code that starts its own ranks.`,
    )
  const [[flag, text], per] =
    ranks[1] === undefined ? [gpus, 'node' as const] : [ranks, 'rank' as const]
  // These are torchrun's words, and Docker's, for every GPU.
  const size = text === undefined ? undefined : tidy(text).replace(/^(gpu|auto|all)$/, 'gpus')
  return { per, flags: size === undefined ? {} : { worldSize: readFlag(flag, 'worldSize', size) } }
}

function readTimeout([flag, text]: Flag): number | undefined {
  if (text === undefined) return undefined
  const most = Math.floor(LONGEST_TIMEOUT / 1000)
  if (/^\d+(\.\d+)?$/.test(tidy(text)) && Number(tidy(text)) <= most) return Number(tidy(text))
  throw new UsageError(
    `--${flag} must be a number of seconds, up to ${most}, but is ${show(text)}.`,
  )
}

export function readCommandLine(
  given: Record<'ranks' | 'gpus' | 'timeout' | 'retry' | 'seed', Flag>,
): CommandLine {
  const { flags, per } = readRanks(given.ranks, given.gpus)
  const [[seedFlag, seed], [retryFlag, retries = '0']] = [given.seed, given.retry]
  return {
    per,
    flags: seed === undefined ? flags : { ...flags, seed: readFlag(seedFlag, 'seed', seed) },
    timeoutSeconds: readTimeout(given.timeout),
    retries: checkWhole(`--${retryFlag}`, readWord(retries), 0, MOST_RETRIES),
  }
}

/** What a command gets with these flags, from its defaults and the variables. */
export function commandSettings(flags: Partial<Settings>): Settings {
  if (tidy(process.env.VITEST_NCCL_LANE ?? ''))
    throw new Error(
      'VITEST_NCCL_LANE picks a lane of a Vitest config, and this command reads none. Unset it.',
    )
  return stackLayers([
    { backend: 'auto' },
    readVariables(process.env),
    flags,
    overridesLayer(readOverrides(process.env)),
  ])
}
