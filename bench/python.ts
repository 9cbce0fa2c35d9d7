// The contenders that run Python: PyTorch's own harnesses, and the pool on the same files.

import { execFileSync } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { type Command, type Contender, type Contenders, time } from './processes.ts'
import { PYTHON, type Stage } from './stage.ts'
import { timeReruns } from './watch.ts'

const CLI = [
  process.execPath,
  join('node_modules', 'vitest-pool-nccl', 'dist/src/frontends/cli/main.js'),
]
const PYTEST_FLAGS = ['-q', '-p', 'no:cacheprovider']
const RANKS = [...CLI, 'pytest', '--nproc-per-node=2', ...PYTEST_FLAGS]
const PYTEST = ['-m', 'pytest', ...PYTEST_FLAGS]
const TORCHRUN = [
  PYTHON,
  '-m',
  'torch.distributed.run',
  '--nproc-per-node=2',
  '--master-addr=127.0.0.1',
]
const SUITE_CASES = 20
const WORKERS = 8
/** With PyTorch 2.11 it chooses 120 cases. */
const ON_GPUS = 'cuda or ddp or DistributedDataParallel or nccl'

/** torchrun's ranks may print their summaries on one line. */
const passed = (cases: number): string => `(?<!\\d)${cases} passed`

function listCases(cwd: string, env: NodeJS.ProcessEnv, ...args: string[]): string[] {
  const listed = execFileSync(PYTHON, [...PYTEST, '--collect-only', ...args], {
    cwd,
    env: { ...process.env, ...env },
    encoding: 'utf8',
  })
  return listed.split('\n').filter((line) => line.includes('::'))
}

/** The first of its cases that test one collective on this machine's device. */
function chooseCases(cwd: string, env: NodeJS.ProcessEnv, hasGpu: boolean): string[] {
  const isWanted = (id: string): boolean =>
    /::test_(all_reduce|all_gather|all_to_all|broadcast|reduce)/.test(id) &&
    id.includes('cuda') === hasGpu &&
    // Left out, since some of each kind skip themselves.
    !/(?<!full)_group|coalesced|object/.test(id) &&
    (hasGpu || !id.includes('all_to_all'))
  return listCases(cwd, env).filter(isWanted).slice(0, SUITE_CASES)
}

/** Stores the times that `--durations=0` has printed, as a project that uses pytest-split has them. */
function storeDurations(cwd: string, output: string): void {
  const times = Array.from(output.matchAll(/([\d.]+)s call +(\S+)$/gm), ([, seconds, id]) => [
    id,
    Number(seconds),
  ])
  writeFileSync(join(cwd, '.test_durations'), JSON.stringify(Object.fromEntries(times)))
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
  /** `TESTS` is the number of cases in each file. */
  const torchrun = (target: string, TESTS: number, total: number): Contender =>
    run([...TORCHRUN, ...PYTEST, target], { TESTS: `${TESTS}` }, `(${passed(total)}.*){2}`)
  const pool = (target: string, TESTS: number, total: number): Contender =>
    run([...RANKS, target], { TESTS: `${TESTS}` }, `${passed(total)}.*, forked,`)
  const recovery = (FAULT: string): Contender =>
    run([...RANKS, '-s', 'test_recovery.py'], { FAULT }, '1 failed, 1 passed', { status: 1 })
  const steps = (VITEST_NCCL_CHECK_CALLS: string): Contender =>
    run([...RANKS, '-s', 'test_steps.py'], { VITEST_NCCL_CHECK_CALLS }, passed(1))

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
        passed(SUITE_CASES),
        { cwd },
      ).run()
    },
    isSlow: true,
  })
  /** Each run of some cases must end as the first did, which is then the benchmark's proof. */
  const verdicts = new Map<number, string>()
  const sample = (step: number, words: string[], env: NodeJS.ProcessEnv = {}): Contender => ({
    run: async () => {
      const all = listCases(cwd, { ...base, ...suiteEnv }, '-k', ON_GPUS)
      const chosen = all.filter((_, index) => index % step === 0)
      const [node = '', cli = ''] = CLI
      const check = (output: string): boolean => {
        const own = [...new Set(output.match(/(PASSED|FAILED|ERROR) \S+::\S+/g))].sort().join()
        verdicts.set(step, verdicts.get(step) ?? own)
        storeDurations(cwd, output)
        return own.includes('PASSED') && own === verdicts.get(step)
      }
      return time({
        words: [node, join(folder, cli), ...words, '-rpfE', '--durations=0', ...chosen],
        cwd,
        env: { ...base, ...suiteEnv, ...env },
        proof: { test: check },
        status: 'any',
      })
    },
    isSlow: true,
  })
  const workers = ['pytest', '--gpus=2', `--nccl-workers=${WORKERS}`]
  const xdist = [
    'launch',
    '--gpus=2',
    '--',
    PYTHON,
    ...PYTEST,
    '-p',
    'xdist.plugin',
    `-n${WORKERS}`,
  ]
  const smallCalls = (before: string[], ...after: string[]): Contender =>
    run([...before, PYTHON, 'small_calls.py', ...after], {}, 'figure callUs')
  const watching = {
    words: [...RANKS, '--watch', '-s', 'test_watched.py'],
    cwd: folder,
    env: { ...base, TESTS: '1' },
  }
  return {
    torchrunOne: torchrun('test_torchrun.py', 1, 1),
    pytestOne: pool('test_torchrun.py', 1, 1),
    torchrunFewFiles: torchrun('files-10', 1, 10),
    pytestFewFiles: pool('files-10', 1, 10),
    torchrunManyFiles: torchrun('files-200', 1, 200),
    pytestManyFiles: pool('files-200', 1, 200),
    torchrunManyCases: torchrun('test_torchrun.py', 2000, 2000),
    pytestManyCases: pool('test_torchrun.py', 2000, 2000),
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
    callAlone: smallCalls([]),
    callBare: smallCalls([], 'bare'),
    callWatched: smallCalls([...CLI, 'launch', '--nproc-per-node=1', '--']),
    ...(library && {
      thirdAlone: sample(3, ['pytest', '--gpus=2']),
      thirdWorkers: sample(3, workers),
      // allXdist leaves the times by which allWorkers orders its cases.
      allXdist: sample(1, xdist, { VITEST_NCCL_CHECK_CALLS: 'false', VITEST_NCCL_GRACE: '300000' }),
      allWorkers: sample(1, workers),
      continuous: run([PYTHON, 'continuous.py'], { TESTS: '200' }, 'Ran 200 tests.*\nOK\n'),
      perTest: run([PYTHON, 'per_test.py'], {}, 'Ran 1 test.*\nOK\n'),
    }),
  }
}
