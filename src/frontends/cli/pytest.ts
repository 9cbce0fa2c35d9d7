import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { constants } from 'node:os'
import type { Duplex } from 'node:stream'
import { holdForkServers } from '../../drivers/pytest/fork-servers.ts'
import { commandSettings, readCommandLine } from '../../shared/options/command.ts'
import { ownCommand } from '../../shared/own-command.ts'
import { pythonScript } from '../../shared/package.ts'
import { describeUnrunnable, findPython } from '../../shared/pytest/interpreter.ts'
import { messageOf } from '../../shared/text.ts'
import { SIGNALLED } from '../process.ts'
import type { Served } from '../pytest/serve.ts'
import type { Command, Invocation } from './command.ts'
import { pickFlag, RANK_OPTIONS } from './rank-flags.ts'
import { watchPytest } from './watch-pytest.ts'

const START_PYTEST = pythonScript('start_pytest.py')
const ENGINE_FD = 3

function toPluginFlags(values: Invocation['values']): string[] {
  const flags = {
    ranks: pickFlag(values, 'nproc-per-node', 'nproc_per_node', 'nccl-ranks'),
    gpus: pickFlag(values, 'gpus', 'nccl-gpus'),
    timeout: pickFlag(values, 'timeout', 'nccl-timeout'),
    retry: pickFlag(values, 'retry', 'nccl-retry'),
  }
  // A wrong value is then named by the flag that was typed.
  readCommandLine(flags)
  return Object.entries(flags).flatMap(([name, [, text]]) =>
    text === undefined ? [] : `--nccl-${name}=${text}`,
  )
}

/** Starts pytest with the plugin, and is its engine. `only` are the files that a change calls for. */
async function runPytest(
  args: string[],
  only?: Set<string>,
): Promise<{ status: number; served: Served | undefined }> {
  const { env } = process
  const settings = commandSettings()
  const python = findPython(settings.python, process.cwd(), env)
  const child = spawn(python, [START_PYTEST, ...args, ...(settings.pytest.args ?? [])], {
    stdio: ['ignore', 'inherit', 'inherit', 'pipe'],
    env: { ...env, VITEST_NCCL_ENGINE_FD: `${ENGINE_FD}` },
  })
  const closed = once(child, 'close').catch((error: unknown) => {
    throw new Error(describeUnrunnable(messageOf(error)))
  })
  // A terminal sends it to both, and pytest takes two that come together for one.
  const passOn = (): void => void child.kill('SIGINT')
  process.on('SIGINT', passOn)
  const serve = async (): Promise<Served | undefined> => {
    // It loads while Python starts.
    const { servePytest } = await import('../pytest/serve.ts')
    return servePytest(
      child.stdio[ENGINE_FD] as Duplex,
      [...ownCommand(), ...process.argv.slice(2)],
      only,
    )
  }
  const [[status, signal], served] = await Promise.all([
    closed as Promise<[number | null, NodeJS.Signals]>,
    serve(),
  ])
  process.off('SIGINT', passOn)
  return { status: status ?? SIGNALLED + constants.signals[signal], served }
}

export const pytest: Command = {
  summary: 'Run a pytest suite on several ranks, with no config',
  help: `Usage: vitest-nccl pytest [--nproc-per-node n | --gpus n] [options] [pytest's arguments]

Runs python -m pytest with this package's plugin, which reports each case once for all its ranks. The
backend is 'auto', and the VITEST_NCCL_ variables work. The exit status is pytest's, and 5 if no case passed.

  --nproc-per-node n  Run pytest on each of n ranks, as torchrun would. gpu means one on each GPU
  --gpus n            Run pytest once, for cases that start their own ranks. It sees n GPUs, which are
                      virtual if there are fewer. With neither flag, this is 2
  --timeout seconds   For each case that has no timeout mark (300). 0 means none
  --retry n           Try a case that fails up to n more times
  --nccl-races n      Run each case that passes again, under n schedules that delay ranks or streams
  --nccl-sanitize     Also check the data of PyTorch's calls
  --nccl-seed s       Use the hash seeds and the schedules of an earlier run
  --nccl-workers k    Run k cases at once, each on ranks of its own. auto chooses k
  --nccl-isolate      Give each file a session and processes of its own
  --nccl-mpi          Make one MPI world of the ranks, through mpiexec
  --nccl-cluster slurm  Spread the ranks over the nodes of this Slurm job
  --watch             Run a file again when it, or a module that it imports, is saved

The first four can also be spelt as the plugin's: --nccl-ranks, --nccl-gpus, --nccl-timeout and --nccl-retry.`,
  options: {
    ...RANK_OPTIONS,
    ...Object.fromEntries(
      ['ranks', 'gpus', 'timeout', 'retry'].map((name) => [`nccl-${name}`, { type: 'string' }]),
    ),
    watch: { type: 'boolean' },
  },
  passesOn: true,

  async run({ values, positionals }) {
    const args = [...toPluginFlags(values), ...positionals]
    const release = holdForkServers()
    try {
      const { status, served } = await runPytest(args)
      if (!values.watch || !served || served.isInterrupted) return status
      return await watchPytest(served, async (only) => (await runPytest(args, only)).served)
    } finally {
      await release()
    }
  },
}
