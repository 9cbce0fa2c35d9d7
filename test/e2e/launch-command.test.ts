import { randomUUID } from 'node:crypto'
import { existsSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { buildLibrary, buildProgram, hasGdb, repository } from '../support/native.ts'
import { backend, Project } from '../support/project.ts'
import { bareProject, canRun, python } from '../support/python.ts'

const CLI = join(repository, 'dist/src/frontends/cli/main.js')
const ENV = { VITEST_NCCL_BACKEND: backend }
const RANKS = ['launch', '--nproc-per-node', '2']

const launch = (args, env = {}) => bareProject().cli([...RANKS, ...args], { ...ENV, ...env })

describe.concurrent('vitest-nccl launch', () => {
  test('streams labelled output, and writes nothing but its report', async () => {
    const project = bareProject()
    const script = 'echo ready $1; until [ -e go ]; do sleep 0.02; done'
    const started = project.start([CLI, ...RANKS, 'sh', '-c', script, 'sh', '--gpus'], ENV)
    await started.printed(/^\[rank 0\] ready --gpus$/m)
    await started.printed(/^\[rank 1\] ready --gpus$/m)
    project.write('go', '')
    const { status, stdout, stderr } = await started.done
    expect([status, stdout.split('\n').length]).toEqual([0, 3])
    expect(stderr).toContain('No group had more than one rank')
    expect(readdirSync(project.root).filter((name) => name !== 'leases')).toEqual([
      '.vitest-nccl',
      'go',
    ])
  })

  test('ends as interrupted when its reader goes', async () => {
    const project = bareProject()
    const script = 'while :; do echo more; sleep 0.05; done'
    const started = project.start([CLI, ...RANKS, 'sh', '-c', script], ENV)
    await started.printed(/more/)
    started.child.stdout.destroy()
    expect((await started.done).status).toBe(141)
    expect(readReport(project.path('.vitest-nccl')).status).toBe('interrupted')
  })

  test('shows a progress bar that has not ended its line', async () => {
    const project = bareProject()
    const script = "printf '1%%\\r2%%\\r'; until [ -e go ]; do sleep 0.02; done"
    const started = project.start([CLI, ...RANKS, 'sh', '-c', script], ENV)
    await started.printed(/^\[rank 1\] 2%$/m)
    project.write('go', '')
    expect((await started.done).status).toBe(0)
  })

  test.runIf(canRun('Python')).for([
    ['--standalone --nnodes=1 --nproc_per_node 2 train.py --lr 3', ['0', '1']],
    ['--nproc-per-node=2 --master-port 29501 -m train --lr 3', ['0', '1']],
    ['--standalone train.py --lr 3', ['0']],
  ])("runs torchrun's command line %s", async ([line, ranks]) => {
    const project = bareProject().write(
      'train.py',
      'import os, sys\nprint(os.environ["RANK"], *sys.argv[1:])',
    )
    const { status, stdout } = await project.cli(['launch', ...line.split(' ')], {
      ...ENV,
      VITEST_NCCL_PYTHON: python,
    })
    expect(stdout.trim().split('\n').sort()).toEqual(
      ranks.map((rank) => `[rank ${rank}] ${rank} --lr 3`),
    )
    expect(status).toBe(0)
  })

  test.for([
    [['--nnodes=2', 'train.py'], '--nnodes must be 1'],
    [[], 'needs a program'],
    [['--gpus', '2', 'true'], 'either --nproc-per-node'],
    [['--timeout', '1m', 'true'], 'a number of seconds'],
    [['--nproc', 'true'], '--nproc'],
  ])('refuses %j', async ([args, message]) => {
    expect(await launch(args)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(message),
    })
  })

  test('keeps the reason that follows a progress bar', async () => {
    const { status, stderr } = await launch([
      'sh',
      '-c',
      "printf '%0400d\\rloss is NaN\\n' 1 >&2; exit 1",
    ])
    expect(status).toBe(1)
    expect(stderr).toMatch(/exited with status 1\nLast output of rank 0:\n {2}loss is NaN$/m)
  })

  test('is run again by repro, but only with --trust', async () => {
    const project = bareProject()
    const first = await project.cli([...RANKS, 'sh', '-c', 'touch ran-$RANK; exit $RANK'], ENV)
    expect(first.stderr).toContain(
      `node ${CLI} launch --nproc-per-node=2 -- sh -c 'touch ran-$RANK; exit $RANK'`,
    )
    expect(await project.cli(['repro', '.vitest-nccl'], ENV)).toMatchObject({
      status: 1,
      stdout: '',
      stderr: expect.stringContaining('pass --trust'),
    })
    expect((await project.cli(['repro', '.vitest-nccl', '--trust'], ENV)).stdout).toContain(
      'Reproduced 1 of 1 failure',
    )
  })

  test('names the ranks of an MPI program', async () => {
    const mpirun = ['mpirun', '--allow-run-as-root', '--oversubscribe', '-n', '2']
    const script = '[ $OMPI_COMM_WORLD_RANK = 0 ] || kill -SEGV $$'
    const run = await bareProject().cli(['launch', ...mpirun, 'sh', '-c', script], ENV)
    expect(run.stderr).toMatch(/^\[rank 1\] The process was killed by SIGSEGV/m)
  })
})

describe.concurrent('a native program', () => {
  const program = buildProgram('logging-program.cc', 'logging-program', [
    buildLibrary('waiting-nccl.cc', 'libwaiting.so'),
  ])

  test.for([
    ['count', /rank 0 +AllReduce\(4 × float32, sum\).*\n +rank 1 +AllReduce\(2 × .*waitForStream/s],
    ['split', /group 'world\[1,0\]'.*rank 1 +AllReduce\(4 × float32, max\)/s],
    ['missing', /^\[rank 1\] rank 1 finished without making the call.*AllReduce\(4 × /ms],
    ['splits', /^\[rank 1\] rank 1 went on to ncclCommSplit without making the call/m],
    ['destroys', /^\[rank 1\] rank 1 went on to destroy the communicator without making/m],
    ['segfault', /^\[rank 1\] .* SIGSEGV\nNative stack.*main \(.*logging-program.cc:\d+/ms],
  ])('with the fault %s is explained, with no time limit', async ([fault, message]) => {
    expect(await launch([program, fault])).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(message),
    })
  })

  test('that aborts a call with no match passes, with a note', async () => {
    expect(await launch([program, 'aborts'])).toMatchObject({
      status: 0,
      stderr: expect.stringContaining(
        'passed, but only because a call raised or a group was aborted',
      ),
    })
  })

  test('is matched to the end of a long run', async () => {
    const { stderr } = await launch([program, 'count', '90000'])
    expect(stderr).toContain("ranks disagree on call 90001 of group 'world'")
  })

  test('that outruns the pool passes unwatched, and says so', async () => {
    expect(await launch([program, 'none', '2500000'])).toMatchObject({
      status: 0,
      stderr: expect.stringContaining('Calls were not watched, because they came faster'),
    })
  })

  test('under the fixture is a mismatch, unless checkCalls is off', async () => {
    const project = new Project().write(
      'a.test.ts',
      `import { expect, test } from 'vitest-pool-nccl/fixtures'
      const command = ['${program}', 'split']
      test('checked', ({ launch }) => launch(command))
      test('not rejected', ({ launch }) => launch(command, { reject: false }))
      test('unchecked', ({ launch }) => launch(command, { checkCalls: false }))`,
    )
    const run = await project.run()
    expect(Object.values(run.states)).toEqual(['failed', 'passed', 'passed'])
    expect(readReport(project.path('.vitest-nccl')).tests[0]).toMatchObject({
      cause: { kind: 'mismatch' },
      errors: [{ name: 'ProgramError' }],
    })
  })

  test('that forms no group does not satisfy a strict lane', async () => {
    const project = new Project(undefined, { options: '{ lanes: { gpu: { strict: true } } }' })
    project.write(
      'a.test.ts',
      `import { test } from 'vitest-pool-nccl/fixtures'
      test('alone', ({ launch }) => launch(['true']))
      test('together', ({ launch }) => launch(['${program}', 'none']))`,
    )
    const lane = { VITEST_NCCL_LANE: 'gpu' }
    expect(await project.run(['-t', 'alone'], lane)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('is strict, and nothing in it ran on more than one rank'),
    })
    expect((await project.run([], lane)).status).toBe(0)
  })

  test.runIf(hasGdb())('is what wrap wraps', async () => {
    const env = { VITEST_NCCL_WRAP: 'gdb -q -batch -ex run -ex bt --args' }
    const { stdout } = await launch(['--timeout=60', program, 'crash-alone'], env)
    expect(stdout).toMatch(/^\[rank 1\] #0 .* main .*logging-program.cc/m)
  })
})

describe.concurrent.runIf(canRun('Python', 'faulthandler'))('a Python script', () => {
  test('that crashes has its line', async () => {
    const project = bareProject().write(
      'a.py',
      'import ctypes, os\nif os.environ["RANK"] == "1":\n    ctypes.string_at(0)\n',
    )
    const { stderr } = await project.cli([...RANKS, python, 'a.py'], ENV)
    expect(stderr).toMatch(/^\[rank 1\] .* SIGSEGV\nPython stack:\n {2}a.py:3 in <module>/m)
  })

  test.for([
    ['exits', ''],
    ['is stopped', 'import os, time; os.environ["RANK"] == "1" and exit(1); time.sleep(1000)'],
  ])('that %s leaves no shared memory', async ([, then]) => {
    const name = `nccl-test-${randomUUID()}`
    const script = `import os; from multiprocessing.shared_memory import SharedMemory
print(SharedMemory("${name}-" + os.environ["RANK"], create=True, size=8).name)\n${then}`
    const { stdout } = await launch([python, '-c', script])
    const made = stdout.match(/nccl-test-\S+/g)
    expect(made).toHaveLength(2)
    expect(made.filter((each) => existsSync(`/dev/shm/${each}`))).toEqual([])
  })

  test('stops at a breakpoint on the terminal of debugRank', async () => {
    const project = bareProject().write(
      'a.py',
      'import os\nmine = os.environ["RANK"]\nbreakpoint()\npass\n',
    )
    const env = { ...ENV, VITEST_NCCL_DEBUG_RANK: '1' }
    const started = project.start([CLI, ...RANKS, python, 'a.py'], env, { stdin: 'pipe' })
    await started.printed(/\(Pdb\) /)
    started.child.stdin.end('p "rank " + mine\nc\n')
    expect(await started.done).toMatchObject({
      status: 0,
      stdout: expect.stringContaining("'rank 1'"),
    })
  })
})
