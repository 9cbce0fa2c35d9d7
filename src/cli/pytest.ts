import { checkWhole } from '../shared/checks.ts'
import { readWord, tidy } from '../shared/options/typed-text.ts'
import type { Settings } from '../shared/options/types.ts'
import { show } from '../shared/text.ts'
import type { Command, Invocation } from './command.ts'
import { readFlag, textOf, UsageError } from './command.ts'
import { runPytest } from './pytest/run.ts'

const MOST_RETRIES = 100

/** torchrun's words for a rank on each GPU are `gpu` and `auto`. */
function readWorldSize(values: Invocation['values']): Partial<Settings> {
  if (values.gpus !== undefined)
    throw new UsageError(
      'This release runs pytest only on every rank, with --nproc-per-node. For a suite that starts its own ranks, use the launch fixture.',
    )
  const text = textOf(values['nproc-per-node'] ?? values.nproc_per_node)
  if (text === undefined) return {}
  return {
    worldSize: readFlag('nproc-per-node', 'worldSize', text.replace(/^(gpu|auto)$/, 'gpus')),
    pytest: { per: 'rank' },
  }
}

function readTimeout(text: string | undefined): number | undefined {
  if (text === undefined) return undefined
  const seconds = /^\d+(\.\d+)?$/.test(tidy(text)) ? Number(tidy(text)) : undefined
  if (seconds !== undefined) return seconds
  throw new UsageError(`--timeout must be a number of seconds, but is ${show(text)}.`)
}

export const pytest: Command = {
  summary: 'Run a pytest suite on several ranks, with no config',
  help: `Usage: vitest-nccl pytest --nproc-per-node n [options] [pytest's arguments]

Runs what \`torchrun --nproc-per-node n -m pytest\` would, a case at a time on all ranks, and reports
each case once. The backend is 'auto', and the VITEST_NCCL_ variables work. The exit status is 0 only
if a case passed and none failed.

  --nproc-per-node n  The number of ranks, or gpu for one on each GPU
  --timeout seconds   For each case that has no timeout mark (300). 0 means none
  --retry n           Try a case that fails up to n more times
  --watch             Run a file again when it, or a module that it imports, is saved`,
  options: {
    ...Object.fromEntries(
      ['nproc-per-node', 'nproc_per_node', 'gpus', 'timeout', 'retry'].map((flag) => [
        flag,
        { type: 'string' },
      ]),
    ),
    watch: { type: 'boolean' },
  },
  passesOn: true,

  async run({ values, positionals }) {
    return runPytest({
      args: positionals,
      flags: readWorldSize(values),
      timeoutSeconds: readTimeout(textOf(values.timeout)),
      retry: checkWhole('--retry', readWord(textOf(values.retry) ?? '0'), 0, MOST_RETRIES),
      watch: values.watch === true,
    })
  },
}
