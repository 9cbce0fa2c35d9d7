import { basename, dirname } from 'node:path'
import type { Reporter } from 'vitest/node'
import { compiledFile } from '../../shared/package.ts'
import { printable } from '../../shared/text.ts'
import { type Command, UsageError } from './command.ts'
import { RANK_OPTIONS, readCommandLine, readRetries } from './no-config/flags.ts'
import { escapeGlob, runVitest } from './no-config/own-vitest.ts'

const KILLED_BY_SIGPIPE = 141

/** Vitest's own reporters would speak of a test file that is not the user's. */
const ERRORS_ONLY: Reporter = {
  onTestRunEnd(modules, unhandled) {
    const tests = modules.flatMap((module) => [...module.children.allTests()])
    const errors = [
      ...tests.flatMap((test) => (test.ok() ? [] : (test.result().errors ?? []))),
      ...modules.flatMap((module) => module.errors()),
      ...unhandled,
    ]
    for (const { message } of errors) console.error(printable(`\n${message}\n`))
  },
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
  --seed s            Give Python's ranks the hash seeds of an earlier run`,
  options: { ...RANK_OPTIONS, seed: { type: 'string' } },
  takesProgram: true,

  async run({ values, positionals: program }) {
    if (!program[0]) throw new UsageError('launch needs a program, such as: -- python3 train.py')
    // Whoever read the output has gone, as head does. The reapers end the program.
    process.stdout.on('error', () => process.exit(KILLED_BY_SIGPIPE))
    const file = compiledFile('src/rank/programs/command.js')
    return runVitest(
      { ...readCommandLine(values, 'seed'), program },
      {
        watch: false,
        dir: dirname(file),
        include: [escapeGlob(basename(file))],
        retry: readRetries(values),
        reporters: [ERRORS_ONLY],
      },
    )
  },
}
