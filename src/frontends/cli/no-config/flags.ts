// The flags that `pytest` and `launch` share.

import { checkWhole } from '../../../shared/checks.ts'
import type { CommandLine } from '../../../shared/options/command.ts'
import { LONGEST_TIMEOUT } from '../../../shared/options/fields.ts'
import { readWord, tidy } from '../../../shared/options/typed-text.ts'
import { show } from '../../../shared/text.ts'
import { type Command, type Invocation, readFlag, textOf, UsageError } from '../command.ts'

const MOST_RETRIES = 100

export const RANK_OPTIONS: Command['options'] = Object.fromEntries(
  ['nproc-per-node', 'nproc_per_node', 'gpus', 'timeout', 'retry'].map((flag) => [
    flag,
    { type: 'string' },
  ]),
)

function readRanks(values: Invocation['values']): Pick<CommandLine, 'flags' | 'per'> {
  const [ranks, gpus] = [
    textOf(values['nproc-per-node'] ?? values.nproc_per_node),
    textOf(values.gpus),
  ]
  if (ranks !== undefined && gpus !== undefined)
    throw new UsageError(
      'Give either --nproc-per-node, for code that torchrun would start, or --gpus, for code that starts its own ranks.',
    )
  const text = ranks ?? gpus
  if (text === undefined) return { flags: {}, per: 'node' }
  // These are torchrun's words, and Docker's, for every GPU.
  const size = tidy(text).replace(/^(gpu|auto|all)$/, 'gpus')
  return ranks === undefined
    ? { flags: { worldSize: readFlag('gpus', 'worldSize', size) }, per: 'node' }
    : { flags: { worldSize: readFlag('nproc-per-node', 'worldSize', size) }, per: 'rank' }
}

function readTimeout(text: string | undefined): number | undefined {
  if (text === undefined) return undefined
  const most = Math.floor(LONGEST_TIMEOUT / 1000)
  if (/^\d+(\.\d+)?$/.test(tidy(text)) && Number(tidy(text)) <= most) return Number(tidy(text))
  throw new UsageError(
    `--timeout must be a number of seconds, up to ${most}, but is ${show(text)}.`,
  )
}

/** Suites define `--seed` for themselves, so beside pytest's arguments ours is `--nccl-seed`. */
export function readCommandLine(values: Invocation['values'], seedFlag: string): CommandLine {
  const { flags, per } = readRanks(values)
  const seed = textOf(values[seedFlag])
  return {
    per,
    flags: seed === undefined ? flags : { ...flags, seed: readFlag(seedFlag, 'seed', seed) },
    timeoutSeconds: readTimeout(textOf(values.timeout)),
  }
}

export function readRetries(values: Invocation['values']): number {
  return checkWhole('--retry', readWord(textOf(values.retry) ?? '0'), 0, MOST_RETRIES)
}
