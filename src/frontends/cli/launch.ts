import { constants } from 'node:os'
import { verdictOf } from '../../engine/verdicts/verdict.ts'
import { setupFault } from '../../engine/world/ranks-lost.ts'
import { maskText } from '../../shared/known-secrets.ts'
import { readCommandLine } from '../../shared/options/command.ts'
import { ownCommand } from '../../shared/own-command.ts'
import { findPython } from '../../shared/pytest/interpreter.ts'
import { messageOf, printable } from '../../shared/text.ts'
import { CommandRun } from '../command-run.ts'
import { Interruptions } from '../interruptions.ts'
import { announce, SIGNALLED } from '../process.ts'
import type { Command } from './command.ts'
import { LaunchCommand } from './launch-run.ts'
import { pickFlag, RANK_OPTIONS } from './rank-flags.ts'
import { asTorchrun, readProgram, TORCHRUN_OPTIONS } from './torchrun.ts'

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const

/** Resolves to the exit status, if something ends the run from outside. */
function whenInterrupted(run: CommandRun): Promise<number> {
  return new Promise((resolve) => {
    const statusOf = (signal: NodeJS.Signals): number => SIGNALLED + constants.signals[signal]
    new Interruptions(SIGNALS, {
      onFirst: (signal) => resolve(statusOf(signal)),
      onSecond: (signal) => run.abandon(statusOf(signal)),
    })
    // Whoever read the output has gone, as head does.
    process.stdout.on('error', () => resolve(statusOf('SIGPIPE')))
  })
}

export const launch: Command = {
  summary: 'Run a script or program on several ranks, with no config',
  help: `Usage: vitest-nccl launch [--nproc-per-node n | --gpus n] [options] -- program [arguments]

Runs a program with its calls watched, and names the rank and the cause if it fails or is stuck. The
backend is 'auto', and the VITEST_NCCL_ variables work. The exit status is 0 only if it passed.

  --nproc-per-node n  Run it on each of n ranks, as torchrun would. gpu means one on each GPU
  --gpus n            Run it once, for a program that starts its own ranks. It sees n GPUs, which are
                      virtual if there are fewer. With neither flag, this is 2
  --timeout seconds   Stop it after so long, and say where each rank was. By default it has no limit
  --retry n           Run it up to n more times if it fails
  --races n           If it passes, run it again under n schedules that delay ranks or streams
  --sanitize          Also check the data of PyTorch's calls
  --seed s            Use the hash seeds and the schedules of an earlier run
  --cluster slurm     Spread the n ranks over the nodes of this Slurm job. With torchrun's --nnodes,
                      each node has n ranks

As under torchrun, the program may be a Python script, or with -m a module. torchrun's other flags
are accepted: --max-restarts is --retry, and those for its ports and logs have no effect.`,
  options: {
    ...RANK_OPTIONS,
    ...TORCHRUN_OPTIONS,
    seed: { type: 'string' },
    cluster: { type: 'string' },
    races: { type: 'string' },
    sanitize: { type: 'boolean' },
  },
  takesProgram: true,

  async run(invocation) {
    const { values } = invocation
    const given = readCommandLine({
      ranks: pickFlag(values, 'nproc-per-node', 'nproc_per_node'),
      gpus: pickFlag(values, 'gpus'),
      timeout: pickFlag(values, 'timeout'),
      retry: pickFlag(values, 'retry', 'max-restarts', 'max_restarts'),
      seed: pickFlag(values, 'seed'),
      cluster: pickFlag(values, 'cluster'),
      races: pickFlag(values, 'races'),
      sanitize: ['--sanitize', values.sanitize ? 'true' : undefined],
    })
    const line = asTorchrun(given, values)
    const run = new CommandRun(line, [...ownCommand(), ...process.argv.slice(2)])
    const python = findPython(run.settings.python, process.cwd(), process.env)
    const command = new LaunchCommand(run, line, readProgram(invocation, python))
    run.stored.open(announce)
    const running = command.run().catch((error: unknown) => {
      console.error(printable(maskText(messageOf(error))))
      run.fail(verdictOf(setupFault(messageOf(error))))
      return false
    })
    const outcome = await Promise.race([running, whenInterrupted(run)])
    if (typeof outcome === 'number') await command.interrupt()
    await command.stop()
    const status = typeof outcome === 'number' ? 'interrupted' : outcome ? 'passed' : 'failed'
    const isWritten = await run.finish(status)
    return typeof outcome === 'number' ? outcome : Number(!(outcome && isWritten))
  },
}
