// The contenders that run Python: PyTorch's own harnesses, and the pool on the same files.

import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { type Command, type Contender, type Contenders, time } from './processes.ts'
import { PYTHON, type Stage } from './stage.ts'
import { timeReruns } from './watch.ts'

const CLI = [
  process.execPath,
  join('node_modules', 'vitest-pool-nccl', 'dist/src/frontends/cli/main.js'),
]
const RANKS = [...CLI, 'pytest', '--nproc-per-node=2']
const PYTEST_FLAGS = ['-q', '-p', 'no:cacheprovider']
const PYTEST = ['-m', 'pytest', ...PYTEST_FLAGS]
const TORCHRUN = [
  PYTHON,
  '-m',
  'torch.distributed.run',
  '--nproc-per-node=2',
  '--master-addr=127.0.0.1',
]
const SUITE_CASES = 20

/** The first of its cases that test one collective on this machine's device. */
function chooseCases(cwd: string, env: NodeJS.ProcessEnv, hasGpu: boolean): string[] {
  const listed = execFileSync(PYTHON, [...PYTEST, '--collect-only'], {
    cwd,
    env: { ...process.env, ...env },
    encoding: 'utf8',
  })
  const isWanted = (id: string): boolean =>
    /::test_(all_reduce|all_gather|all_to_all|broadcast|reduce)/.test(id) &&
    id.includes('cuda') === hasGpu &&
    // Left out, since some of each kind skip themselves.
    !/(?<!full)_group|coalesced|object/.test(id) &&
    (hasGpu || !id.includes('all_to_all'))
  return listed.split('\n').filter(isWanted).slice(0, SUITE_CASES)
}

export function pythonContenders({ folder, hasPyTorch, library }: Stage): Contenders {
  if (!hasPyTorch) return {}
  const base = {
    // Without these three Python takes up to twice as long, which would flatter the pool.
    PYTHONPYCACHEPREFIX: process.env.PYTHONPYCACHEPREFIX ?? join(folder, 'bytecode'),
    PYTHONDONTWRITEBYTECODE: undefined,
    PYTEST_DISABLE_PLUGIN_AUTOLOAD: '1',
    NCCL_SOCKET_IFNAME: 'lo',
    VITEST_NCCL_PYTHON: PYTHON,
  }
  const run = (
    words: string[],
    env: NodeJS.ProcessEnv,
    proof: string,
    more: Partial<Command> = {},
  ): Contender => ({
    run: () =>
      time({
        words,
        cwd: folder,
        env: { ...base, TESTS: '1', ...env },
        proof: new RegExp(proof, 's'),
        ...more,
      }),
    isSlow: true,
  })
  const onBothRanks = (words: string[], tests: number, env: NodeJS.ProcessEnv = {}): Contender =>
    run(
      [...words, 'test_torchrun.py'],
      { TESTS: `${tests}`, ...env },
      `${tests} passed.*${tests} passed`,
    )
  const torchrun = (tests: number): Contender => onBothRanks([...TORCHRUN, ...PYTEST], tests)
  // torchrun and the pool set this variable too.
  const forkFloor = (tests: number): Contender =>
    onBothRanks([PYTHON, 'fork_floor.py', ...PYTEST_FLAGS], tests, { OMP_NUM_THREADS: '1' })
  const pool = (target: string, tests: number, total = tests): Contender =>
    run([...RANKS, target], { TESTS: `${tests}` }, `Tests +${total} passed.*, forked,`)
  const recovery = (FAULT: string): Contender =>
    run([...RANKS, '-s', 'test_recovery.py'], { FAULT }, '1 failed \\| 1 passed', { status: 1 })
  const steps = (VITEST_NCCL_CHECK_CALLS: string): Contender =>
    run([...RANKS, '-s', 'test_steps.py'], { VITEST_NCCL_CHECK_CALLS }, 'Tests +1 passed')

  const cwd = join(folder, 'suite')
  const suiteEnv = { BACKEND: library ? 'nccl' : 'gloo', WORLD_SIZE: '2' }
  let cases: string[] | undefined
  const suite = (words: string[], env: NodeJS.ProcessEnv): Contender => ({
    run: () => {
      cases ??= chooseCases(cwd, { ...base, ...suiteEnv }, library !== undefined)
      const [node = '', cli = ''] = CLI
      return run(
        [node, join(folder, cli), ...words, ...cases],
        { ...suiteEnv, ...env },
        `\\b${SUITE_CASES} passed`,
        { cwd },
      ).run()
    },
    isSlow: true,
  })
  const watching = {
    words: [...RANKS, '--watch', '-s', 'test_watched.py'],
    cwd: folder,
    env: { ...base, TESTS: '1' },
  }
  return {
    torchrunOne: torchrun(1),
    torchrunTen: torchrun(10),
    torchrunMany: torchrun(200),
    forkOne: forkFloor(1),
    forkMany: forkFloor(200),
    pytestOne: pool('test_torchrun.py', 1),
    pytestMany: pool('test_torchrun.py', 200),
    pytestFiles: pool('cases', 10, 100),
    pytestWatch: { run: () => timeReruns(watching, join(folder, 'edit.py'), 'EDIT'), isSlow: true },
    pytestCrash: recovery('crash'),
    pytestFailure: recovery('assertion'),
    watched: steps('true'),
    unwatched: steps('false'),
    suite: suite(['pytest', '--gpus=2'], {}),
    // `launch` only lends it the virtual GPUs.
    plainSuite: suite(['launch', '--gpus=2', '--', PYTHON, ...PYTEST], {
      VITEST_NCCL_CHECK_CALLS: 'false',
    }),
    ...(library && {
      continuous: run([PYTHON, 'continuous.py'], { TESTS: '200' }, 'Ran 200 tests.*\nOK\n'),
      perTest: run([PYTHON, 'per_test.py'], {}, 'Ran 1 test.*\nOK\n'),
    }),
  }
}
