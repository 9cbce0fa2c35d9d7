// Reads the command lines that people give torchrun.

import { statSync } from 'node:fs'
import { type CommandLine, commandSettings, UsageError } from '../../shared/options/command.ts'
import { checkWorldSize } from '../../shared/options/fields.ts'
import type { Command, Invocation } from './command.ts'
import { pickFlag } from './rank-flags.ts'

/** torchrun's flags that change nothing here, since the pool chooses the ports and keeps the logs. */
const WITHOUT_EFFECT = [
  'local-addr',
  'local-ranks-filter',
  'log-dir',
  'master-addr',
  'master-port',
  'monitor-interval',
  'rdzv-backend',
  'rdzv-conf',
  'rdzv-endpoint',
  'rdzv-id',
  'redirects',
  'role',
  'start-method',
  'tee',
]

function inBothSpellings(names: string[], type: 'string' | 'boolean'): Command['options'] {
  const spellings = names.flatMap((name) => [name, name.replaceAll('-', '_')])
  return Object.fromEntries(spellings.map((name) => [name, { type }]))
}

export const TORCHRUN_OPTIONS: Command['options'] = {
  ...inBothSpellings([...WITHOUT_EFFECT, 'nnodes', 'node-rank', 'max-restarts'], 'string'),
  ...inBothSpellings(['standalone', 'no-python'], 'boolean'),
  module: { type: 'boolean', short: 'm' },
}

function isRunnable(path: string): boolean {
  return (
    path.includes('/') && ((statSync(path, { throwIfNoEntry: false })?.mode ?? 0) & 0o111) !== 0
  )
}

/** The command that torchrun would run for these words. */
export function readProgram({ values, positionals: words }: Invocation, python: string): string[] {
  const [first] = words
  if (!first) throw new UsageError('launch needs a program, such as: -- python3 train.py')
  if (values.module) return [python, '-m', ...words]
  const isScript = first.endsWith('.py') && !isRunnable(first)
  return isScript && !(values['no-python'] ?? values.no_python) ? [python, ...words] : words
}

/** How many times the world is as large as `--nproc-per-node`. */
function readNodes({ flags }: CommandLine, values: Invocation['values']): number {
  const [[, nodes], [, node = '0']] = [
    pickFlag(values, 'nnodes'),
    pickFlag(values, 'node-rank', 'node_rank'),
  ]
  const isCluster = commandSettings({ flags }).cluster !== undefined
  const count = isCluster ? (process.env.SLURM_JOB_NUM_NODES ?? nodes) : '1'
  if (node === '0' && [undefined, count, `${count}:${count}`].includes(nodes))
    return nodes ? Number.parseInt(nodes) : 1
  throw new UsageError(
    isCluster
      ? `launch starts the ranks on all of the job's nodes, so --nnodes must be ${count} and --node-rank 0. Run it once, and not under srun.`
      : 'launch runs on one machine, so --nnodes must be 1 and --node-rank 0. For the nodes of a Slurm job, add --cluster slurm.',
  )
}

/** torchrun starts one rank unless it is told otherwise, and never runs a program once for several GPUs. */
export function asTorchrun(line: CommandLine, values: Invocation['values']): CommandLine {
  const isTorchruns = Object.keys(TORCHRUN_OPTIONS).some(
    (name) => name !== 'module' && name in values,
  )
  const [nodes, { worldSize: size }] = [readNodes(line, values), line.flags]
  if (!isTorchruns || size === 'gpus') return line
  const worldSize = checkWorldSize('The number of ranks on all nodes', (size ?? 1) * nodes)
  return { ...line, per: size ? line.per : 'rank', flags: { ...line.flags, worldSize } }
}
