import type { Command } from './command.ts'
import { RANK_OPTIONS, readCommandLine, readRetries } from './no-config/flags.ts'
import { runPytest } from './no-config/pytest-run.ts'

export const pytest: Command = {
  summary: 'Run a pytest suite on several ranks, with no config',
  help: `Usage: vitest-nccl pytest [--nproc-per-node n | --gpus n] [options] [pytest's arguments]

Runs an existing suite a case at a time, and reports each case once for all its ranks. The backend is
'auto', and the VITEST_NCCL_ variables work. The exit status is 0 only if a case passed and none failed.

  --nproc-per-node n  Run pytest on each of n ranks, as torchrun would. gpu means one on each GPU
  --gpus n            Run pytest once, for cases that start their own ranks. It sees n GPUs, which are
                      virtual if there are fewer. With neither flag, this is 2
  --timeout seconds   For each case that has no timeout mark (300). 0 means none
  --retry n           Try a case that fails up to n more times
  --nccl-seed s       Give the ranks the hash seeds of an earlier run
  --watch             Run a file again when it, or a module that it imports, is saved`,
  options: { ...RANK_OPTIONS, 'nccl-seed': { type: 'string' }, watch: { type: 'boolean' } },
  passesOn: true,

  async run({ values, positionals }) {
    return runPytest({
      args: positionals,
      command: readCommandLine(values, 'nccl-seed'),
      retry: readRetries(values),
      watch: values.watch === true,
    })
  },
}
