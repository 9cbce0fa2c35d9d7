// Ranks that begin a case before the last has its verdict. The second case of each suite stops the
// engine, so that the ranks are as far ahead of it as they can be.
import { existsSync } from 'node:fs'
import { describe, expect, test, vi } from 'vitest'
import { run, suite } from '../support/plugin.ts'
import { canRun } from '../support/python.ts'

const PATIENT = { timeout: 100_000, interval: 10 }

function stoppingSuite({ second = 'pass', third, fixtures = '', before = 'pass' }) {
  return suite({
    'test_a.py': `import fcntl, pathlib, signal, termios
ENGINE = os.environ["VITEST_NCCL_EVENTS"].split("/")[2]
def touch(name): pathlib.Path(name).write_text(ENGINE)
def stop_engine():
    touch(f"asked{RANK}")
    while not os.path.exists(f"asked{1 - RANK}"): time.sleep(0.001)
    if RANK == 0:
        os.kill(int(ENGINE), signal.SIGSTOP)
        touch("stopped")
    while not os.path.exists("stopped"): time.sleep(0.001)
def test_first(${fixtures}): pass
def test_second(${fixtures}):
    ${before}
    stop_engine()
    print("second", end="")
    logging.warning("second logs")
    ${second}
def test_third(${fixtures}):
    ${third}
def test_fourth(): pass`,
  })
}

/** Lets the engine go on once the ranks have written these files. */
async function runUntil(project, files, args = []) {
  const done = run(project, args)
  const hasAll = () => files.every((name) => existsSync(project.path(name)))
  try {
    await vi.waitUntil(hasAll, PATIENT)
  } finally {
    process.kill(Number(project.read('asked0')), 'SIGCONT')
  }
  return done
}

describe.runIf(canRun('PyTorch', 'torch', 'pytest'))('a case that begins early', () => {
  test('has its own output and its own failure', async () => {
    const third = 'print("third"); logging.warning("third logs"); touch("ahead"); assert RANK == 5'
    const { states, tests, status } = await runUntil(stoppingSuite({ third }), ['ahead'])
    expect(status).toBe(1)
    expect(states).toEqual({
      test_first: 'pass',
      test_second: 'pass',
      test_third: 'fail',
      test_fourth: 'pass',
    })
    for (const rank of [0, 1]) {
      const linesOf = (name) => tests[name].ranks[rank].output.match(/(second|third).*/g).sort()
      expect(linesOf('test_second')).toEqual(['second', 'second logs'])
      expect(linesOf('test_third')).toEqual(['third', 'third logs'])
    }
    expect(tests.test_fourth.afterRestart).toBe(false)
  })

  test('has its own output where pytest captures none', async () => {
    const before = `with capsys.disabled():
        print("second, open", end="", flush=True)
        while any(fcntl.ioctl(1, termios.TIOCOUTQ, bytes(4))): time.sleep(0.001)`
    const third = `with capsys.disabled(): print("third", flush=True)
    touch("ahead")`
    const project = stoppingSuite({ before, third, fixtures: 'capsys' })
    const { tests } = await runUntil(project, ['ahead'])
    for (const rank of [0, 1]) {
      expect(tests.test_second.ranks[rank].output).toMatch(/^second, open$/m)
      expect(tests.test_second.ranks[rank].output).not.toContain('third')
      expect(tests.test_third.ranks[rank].output).toBe('third\n')
    }
  })

  test('has its own crash', async () => {
    const project = stoppingSuite({ third: 'touch("ahead"); os._exit(7)' })
    const { states, tests } = await runUntil(project, ['ahead'])
    expect(states).toMatchObject({ test_second: 'pass', test_third: 'fail', test_fourth: 'pass' })
    expect(tests.test_third.errors[0].message).toContain('status 7')
  })

  test('runs again on fresh ranks if the case before it has not passed after all', async () => {
    // No known suite has its ranks accept an offer wrongly, so this one makes them accept every offer.
    const before = `from _vitest_nccl.worker import cases, early_starts
    cases.Cases.has_passed = property(lambda self: True, lambda self, value: None)
    early_starts.EarlyStarts._is_approved = lambda self: True`
    const third = `if not os.path.exists(f"ahead{RANK}"):
        print("too early")
        touch(f"ahead{RANK}")
        assert False`
    const project = stoppingSuite({ before, second: 'if RANK == 1: pytest.skip("late")', third })
    const { states, tests, status } = await runUntil(project, ['ahead0', 'ahead1'])
    expect(status).toBe(0)
    expect(states).toEqual({
      test_first: 'pass',
      test_second: 'skip',
      test_third: 'pass',
      test_fourth: 'pass',
    })
    expect(tests.test_third.afterRestart).toBe(true)
    for (const rank of [0, 1])
      expect(tests.test_second.ranks[rank].output).not.toContain('too early')
  })
})

describe.runIf(canRun('PyTorch', 'torch', 'pytest'))('under -x, no rank begins a case', () => {
  test.for([
    ['a peer has failed', '', 'touch(f"ended{RANK}"); assert RANK == 0'],
    [
      'a peer has failed in its teardown',
      'request',
      'request.addfinalizer(lambda: (touch(f"ended{RANK}"), 1 / (1 - RANK)))',
    ],
    [
      'calls that every rank has survived, and that differ',
      'world, device',
      `import torch
    x = torch.ones(4, dtype=[torch.float32, torch.int32][RANK], device=device)
    torch.distributed.broadcast(x, 0)
    x.tolist()
    touch(f"ended{RANK}")`,
    ],
  ])('after %s', async ([, fixtures, second]) => {
    const project = stoppingSuite({ second, fixtures, third: 'touch("ahead")' })
    const { states } = await runUntil(project, ['ended0', 'ended1'], ['-x'])
    expect(states).toMatchObject({ test_first: 'pass', test_second: 'fail' })
    expect(existsSync(project.path('ahead'))).toBe(false)
  })
})
