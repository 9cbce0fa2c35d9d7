// Suites that run once, and start their own ranks.
import { beforeAll, describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { isAlive } from '../support/processes.ts'
import { canRun, pytestProject } from '../support/python.ts'

const hasPyTorch = canRun('PyTorch', 'torch', 'pytest')

/** Runs the file once, for all the tests of the suite that calls this. */
function runOnce(file, options = '') {
  const shared = {}
  beforeAll(async () => {
    const pytest = `per: 'node'`
    const project = pytestProject('pytest-children', { pytest, options })
    shared.run = await project.run([file])
    shared.report = readReport(project.path('.vitest-nccl'))
  }, 400_000)
  return shared
}

const pidsOf = ({ output }) => output.match(/(?<=pid )\d+/g).sort()
const failsOnRank1 = (message) => ({
  state: 'failed',
  ranks: ['blocked', 'fail'],
  messages: expect.toSatisfy(([first]) => message.test(first)),
})

describe.runIf(canRun('pytest', 'pytest'))('children that are no ranks', () => {
  const shared = runOnce('test_workers')

  test('fail the case by a crash that it never looked at, and label their output', () => {
    const { messages, output } = shared.run.test('test_unseen_crash')
    expect(messages).toEqual([
      expect.stringMatching(
        /^The child process \w*Process-2 was killed by SIGABRT\nPython stack:\n {2}test_workers.py:14 in work/,
      ),
    ])
    expect(output).toMatch(/^\[\w*Process-1\] worker 0$/m)
  })

  test.for([
    'test_expected_crash',
    'test_stops_its_child',
    'test_captures_its_child',
    'test_has_no_variables_of_torchrun',
  ])('%s passes', (name) => {
    expect(shared.run.test(name)).toMatchObject({ state: 'passed', messages: [] })
  })

  test('have their stacks shown, and are killed, when the case is stuck', () => {
    const stuck = shared.run.test('test_stuck_child')
    expect(stuck.messages[0]).toMatch(/stack of pytest.*stack of \w*Process-\d/s)
    expect(pidsOf(stuck).filter(isAlive)).toEqual([])
  })

  test.for(['test_written_for_torchrun', 'test_asks_for_our_fixture'])(
    '%s is told of the other per',
    (name) => {
      expect(shared.run.test(name).messages[0]).toMatch(/--nccl-ranks.*per: 'rank'/)
    },
  )

  test('count for nothing in the summary', () => {
    expect(shared.run.stderr).toContain('0 of 8 executed cases ran on more than one rank')
  })

  test('do not satisfy a strict lane', async () => {
    const project = pytestProject('pytest-children', {
      pytest: `per: 'node'`,
      options: 'lanes: { gpu: { strict: true } }',
    })
    const run = await project.run(['test_workers', '-t', 'captures'], { VITEST_NCCL_LANE: 'gpu' })
    expect(run.test('test_captures_its_child').state).toBe('passed')
    expect(run).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('is strict, and nothing in it ran on more than one rank'),
    })
  })
})

describe.runIf(canRun('pytest', 'pytest'))("the output of mpirun's ranks", () => {
  const shared = runOnce('test_mpirun')

  test('is labelled by rank, once', () => {
    const { output } = shared.run.test('test_prints')
    expect(output.match(/^.* of \d$/gm).sort()).toEqual(
      [0, 1].flatMap((rank) => ['err', 'out'].map((word) => `[rank ${rank}] ${word} of ${rank}`)),
    )
  })

  test.for(['test_captures[stdout]', 'test_captures[stderr]', 'test_saves', 'test_redirects'])(
    'still reaches %s',
    (name) => {
      expect(shared.run.test(name)).toMatchObject({ state: 'passed', messages: [] })
    },
  )
})

describe.runIf(hasPyTorch)('ranks that a launcher starts', () => {
  const shared = runOnce('test_spawned')

  test.for(['test_spawn[none]', 'test_torchrun[none]', 'test_expects_an_exception'])(
    '%s passes, on two ranks',
    (name) => {
      const { state, ranks, output } = shared.run.test(name)
      expect([state, ranks]).toEqual(['passed', ['pass', 'pass']])
      expect(output.match(/^\[rank \d\](?= pid)/gm).sort()).toEqual(['[rank 0]', '[rank 1]'])
    },
  )

  test.for([
    ['test_spawn[raise]', /^\[rank 1\] the batch is empty\nIt left rank 0 waiting in all_reduce/],
    ['test_torchrun[raise]', /^\[rank 1\] the batch is empty\n/],
    ['test_mpirun', /^\[rank 1\] the batch is empty\n/],
    ['test_spawn[segfault]', /^\[rank 1\] .* SIGSEGV\nPython stack:\n {2}ranks.py:40 in misbehave/],
    ['test_spawn[return]', /^\[rank 1\] rank 1 finished without making the call/],
    ['test_spawn[sleep]', /^\[rank 1\] Test timed out.*stack of rank 1.*\n {2}ranks.py:42 /s],
  ])('%s is blamed on rank 1', ([name, message]) => {
    expect(shared.run.test(name)).toMatchObject(failsOnRank1(message))
  })

  test('calls that differ fail a case that pytest passes', () => {
    expect(shared.run.test('test_spawn[dtype]').errors).toMatchObject([
      { name: 'CallMismatchError', message: expect.stringContaining('^ dtype') },
    ])
  })

  test('the report has their calls, and none of them is left', () => {
    expect(shared.report.tests[0].ranks.map(({ callCount }) => callCount)).toEqual([2, 2])
    expect(shared.run.stderr).toContain('10 of 10 executed cases ran on more than one rank')
    expect(pidsOf(shared.run.test('test_spawn[sleep]')).filter(isAlive)).toEqual([])
  })
})

describe.runIf(hasPyTorch)("PyTorch's test classes", () => {
  const shared = runOnce('test_harnesses')

  test('a failure is that of its rank, and the next case knows nothing of it', () => {
    expect(shared.run.test('TestFresh > test_assertion')).toMatchObject(
      failsOnRank1(/^\[rank 1\] cause\n/),
    )
    expect(shared.run.test('TestFresh > test_passes')).toMatchObject({ ranks: ['pass', 'pass'] })
  })

  test('a crash or a skip of rank 1 alone counts', () => {
    expect(shared.run.test('TestFresh > test_segfault')).toMatchObject({
      // Rank 0 may still be importing when its time is up.
      ranks: [expect.toBeOneOf(['pass', 'blocked']), 'fail'],
      messages: [expect.stringMatching(/^\[rank 1\] .* SIGSEGV.*test_harnesses.py:28/s)],
    })
    // PyTorch 2.4's own class fails a case that only some ranks skip.
    expect(shared.report.tests.find(({ name }) => name.endsWith('test_skip'))).toMatchObject(
      shared.report.worlds[0].pytest.torch.version.startsWith('2.4.')
        ? {
            state: 'fail',
            errors: [{ message: expect.stringMatching(/^\[rank 1\] .*it skipped/) }],
          }
        : { state: 'skip', note: expect.stringContaining('rank 1') },
    )
  })

  test('kept ranks serve several cases, and one failure skips no other', ({ skip }) => {
    const kept = shared.run.tests.filter(({ name }) => name.startsWith('TestKept'))
    skip(kept.length === 0, 'This PyTorch has no MultiProcContinuousTest')
    expect(kept.map(({ state }) => state)).toEqual(['passed', 'passed', 'failed', 'passed'])
    expect(pidsOf(kept[1])).toEqual(pidsOf(kept[0]))
    expect(kept[2]).toMatchObject(failsOnRank1(/^\[rank 1\] cause\n.*It left rank 0 waiting/s))
  })
})

test.runIf(hasPyTorch)('a rank that has lost its peer is not blamed for a timeout', async () => {
  const project = pytestProject('pytest-children', { pytest: "per: 'node', grace: 60_000" }).write(
    'test_a.py',
    `import multiprocessing, pytest, ranks, threading, time, torch
def linger(rank, path):
    threading.Thread(target=time.sleep, args=(1000,)).start()
    ranks.run(rank, path, "raise")
@pytest.mark.timeout(12)
def test_a(tmp_path):
    start = multiprocessing.get_context("spawn").Process
    children = [start(target=linger, args=(rank, tmp_path / "store")) for rank in (0, 1)]
    for child in children: child.start()
    time.sleep(1000)`,
  )
  expect((await project.run(['test_a.py'])).test('test_a')).toMatchObject(
    failsOnRank1(/^\[rank 1\] the batch is empty\n/),
  )
})

describe.runIf(hasPyTorch)('a pool that outlives the case', () => {
  const shared = runOnce('test_pool')

  test('is its ranks, and is replaced once it is stuck', () => {
    const [first, second, failed, last] = shared.run.tests
    expect([first, second, last]).toMatchObject(Array(3).fill({ ranks: ['pass', 'pass'] }))
    expect(pidsOf(second)).toEqual(pidsOf(first))
    expect(failed).toMatchObject(failsOnRank1(/^\[rank 1\] the batch is empty\n/))
    expect(pidsOf(failed).filter(isAlive)).toEqual([])
  })
})

test.runIf(hasPyTorch)('a suite that starts ranks on every rank is told of --gpus', async () => {
  const run = await pytestProject('pytest-children')
    .write(
      'test_a.py',
      `import torch.multiprocessing as mp
def fail(rank):
    raise OSError("Address already in use")
def test_a():
    mp.start_processes(fail, nprocs=2, start_method="fork")`,
    )
    .run(['test_a.py'])
  expect(run.test('test_a').messages[0]).toContain("pass --nccl-gpus or set per: 'node'")
})
