import { beforeAll, describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { buildLibrary } from '../support/native.ts'
import { isAlive } from '../support/processes.ts'
import { backend } from '../support/project.ts'
import { canRun, pytestProject } from '../support/python.ts'

const hasPyTorch = canRun('PyTorch', 'torch', 'pytest')
const hasPytest = canRun('pytest', 'pytest')

describe.runIf(hasPyTorch)('a file in which every other case fails', () => {
  let run
  let report
  /** PyTorch 2.4 does not show Python a call's reduction. */
  const asShown = (text) =>
    report.worlds[0].pytest.torch.version.startsWith('2.4.') ? text.replaceAll(', sum', '') : text
  const pidsIn = (name) =>
    run
      .test(name)
      .output.match(/(?<=pid )\d+/g)
      .sort()
  beforeAll(async () => {
    const project = pytestProject('pytest', { pytest: 'grace: 2000' })
    run = await project.run(['test_failures'])
    report = readReport(project.path('.vitest-nccl'))
  }, 400_000)

  test('passes the others, and leaves no process', () => {
    expect(
      run.tests.filter(({ state }) => state !== 'failed').map(({ name, state }) => [name, state]),
    ).toEqual(
      [
        'test_first',
        'test_same_processes',
        'test_values[10]',
        'test_values[1000]',
        'test_last',
      ].map((name) => [name, 'passed']),
    )
    expect(run.status).toBe(1)
    expect(pidsIn('test_first').filter(isAlive)).toEqual([])
  })

  test("an ordinary failure keeps pytest's comparison, and restarts nothing", () => {
    expect(run.test('test_ordinary_failure')).toMatchObject({
      ranks: ['pass', 'fail'],
      messages: [
        expect.stringMatching(
          /^\[rank 1\] assert \[2.0, 1\] == \[2, 0\]\n.*At index 1 diff: 1 != 0/s,
        ),
      ],
    })
    expect(pidsIn('test_same_processes')).toEqual(pidsIn('test_first'))
  })

  test.for([
    [
      'test_assertion_before_call',
      'cause',
      "all_reduce(4 × float32, sum) on 'world' at conftest.py:18",
    ],
    ['test_values[100]', 'second', "all_reduce(4 × float32, sum) on 'world' at conftest.py:18"],
    ['test_failure_before_new_group', 'before the group', 'new_group([0, 1])'],
    ['TestUnittest > test_fails_before_tear_down', '1 != 0', 'all_gather(1 × int64)'],
  ])('%s fails with the error of rank 1 alone', ([name, error, call]) => {
    const { ranks, messages } = run.test(name)
    expect(ranks).toEqual(['blocked', 'fail'])
    expect(messages).toHaveLength(1)
    expect(messages[0].split('\n')[0]).toBe(`[rank 1] ${error}`)
    expect(messages[0]).toContain(`It left rank 0 waiting in ${asShown(call)}`)
    expect(run.after(name).meta.nccl.afterRestart).toBe(true)
  })

  test('a crash has its signal, its line and its native frames', () => {
    const { ranks, messages } = run.test('test_segfault')
    expect(ranks).toEqual(['blocked', 'fail'])
    expect(messages).toEqual([
      expect.stringMatching(
        /^\[rank 1\] Python was killed by SIGSEGV in the test\.\nPython stack:\n {2}test_failures.py:47 in test_segfault\n.*Native stack \(SIGSEGV at address 0x0\):.*_ctypes/s,
      ),
    ])
    expect(messages[0]).not.toMatch(/_pytest|pluggy/)
  })

  test('calls that differ fail, with both sites, though the backend completes them', () => {
    expect(run.test('test_dtypes').errors).toMatchObject([
      {
        name: 'CallMismatchError',
        message: expect.stringMatching(
          new RegExp(
            asShown(
              String.raw`rank 0 {2}all_reduce\(4 × float32, sum\) +conftest.py:18\n {2}rank 1 {2}all_reduce\(4 × int32, sum\) +conftest.py:18\n +\^ dtype`,
            ),
          ),
        ),
      },
    ])
  })

  test("a hang has each rank's stack and pending call", () => {
    const { ranks, messages } = run.test('test_hang')
    expect(ranks).toEqual(['blocked', 'fail'])
    expect(messages).toHaveLength(1)
    expect(messages[0]).toMatch(
      /^\[rank 1\] Test timed out in 1500ms\.\n {2}rank 0 {2}waiting for rank 1 in all_reduce/,
    )
    expect(messages[0]).toMatch(
      /stack of rank 0, innermost first:\n {2}conftest.py:1[89] in total\n {2}test_failures.py:59/,
    )
    expect(messages[0]).toMatch(
      /stack of rank 1, innermost first:\n {2}test_failures.py:58 in test_hang/,
    )
  })

  test('an exception that is still in flight leads', () => {
    const { errors, ranks } = run.test('test_exception_in_flight')
    expect(errors.slice(0, 2)).toMatchObject([
      { name: 'ValueError', message: expect.stringMatching(/^\[rank 1\] in flight\n/) },
      { name: 'CallMismatchError', message: expect.stringContaining('barrier()') },
    ])
    expect(ranks[1]).toBe('fail')
  })

  test('a rank that finishes without a call is named', () => {
    expect(run.test('test_missing_call')).toMatchObject({
      ranks: ['blocked', 'fail'],
      messages: [
        expect.stringMatching(
          /^\[rank 1\] rank 1 finished without making the call that rank 0 waits in/,
        ),
      ],
    })
  })

  test("a group's own timeout is blamed on the rank that kept it waiting", () => {
    expect(run.test('test_own_timeout')).toMatchObject({
      ranks: ['blocked', 'fail'],
      messages: [
        expect.stringMatching(
          /^\[rank 1\] .*Timed out waiting 1000ms.*test_failures.py:85 in test_own_timeout/s,
        ),
      ],
    })
  })

  test('the report has the groups, the library and a node id', () => {
    const type = `torch.distributed.distributed_c10d.ProcessGroup${backend === 'nccl' ? 'NCCL' : 'Gloo'}`
    expect(report.tests[0]).toMatchObject({
      nodeId: 'test_failures.py::test_first',
      groups: [{ name: 'world', ranks: [0, 1], backend: { type } }],
    })
    expect(report.worlds[0]).toMatchObject({
      backend,
      pytest: {
        torch: { version: expect.stringMatching(/^2\./) },
        libraries: backend === 'nccl' ? [{ path: expect.stringContaining('libnccl') }] : [],
      },
    })
  })
})

test.runIf(hasPyTorch && backend === 'nccl')(
  'a device-side assert fails its own case, and the rest run on fresh ranks',
  async () => {
    const run = await pytestProject('pytest').run(['test_device'])
    expect(Object.values(run.states)).toEqual(['passed', 'failed', 'passed', 'passed'])
    expect(run.test('test_index[1]').messages[0]).toMatch(/^\[rank 1\] .*device-side assert/s)
  },
)

test.runIf(hasPytest)('a rank that is slow to die is blamed beside one that is quick', async () => {
  const project = pytestProject(undefined).write(
    'test_a.py',
    `import ctypes, os
def test_dies():
    if os.environ["RANK"] == "1":
        ctypes.CDLL("${buildLibrary('slow-death.cc', 'libslow-death.so')}").dieSlowly(7)
    os._exit(7)
def test_next():
    pass`,
  )
  const run = await project.run()
  expect(run.states).toEqual({ test_dies: 'failed', test_next: 'passed' })
  expect(run.test('test_dies').messages).toEqual([
    expect.stringMatching(/^\[ranks 0-1\] .*status 7/),
  ])
})

test.runIf(hasPytest)('pytest.exit is red, and what did not run is named', async () => {
  const project = pytestProject('pytest')
  const run = await project.run(['test_exit'])
  expect(run).toMatchObject({
    status: 1,
    tests: [{ state: 'passed' }, { state: 'failed' }, { state: 'skipped' }],
  })
  expect(readReport(project.path('.vitest-nccl')).notRun).toMatchObject([
    { name: 'test_exit[2]', reason: 'pytest.exit ended the session' },
  ])
})

test.runIf(hasPytest)(
  "a teardown's call in NCCL's log is not taken for one that the failed rank skipped",
  async () => {
    const project = pytestProject(undefined).write(
      'test_a.py',
      `import os, pytest
rank = os.environ["RANK"]
log = open(os.environ["NCCL_DEBUG_FILE"].replace("%p", str(os.getpid())), "w", 1)
print(f"NCCL INFO comm 0xa rank {rank} nranks 2 commId 0x1 - Init COMPLETE", file=log)
@pytest.fixture(autouse=True)
def call_in_teardown():
    yield
    print("NCCL INFO AllReduce: opCount 0 buffers count 1 datatype 7 op 0 root 0 comm 0xa", file=log)
@pytest.mark.parametrize("turn", range(20))
def test_a(turn):
    assert rank == "0", "cause"`,
    )
    const { tests } = await project.run()
    expect(tests.map(({ ranks, meta }) => [ranks, Boolean(meta.nccl.afterRestart)])).toEqual(
      Array(20).fill([['pass', 'fail'], false]),
    )
    expect(readReport(project.path('.vitest-nccl')).tests[0].ranks[0].callCount).toBe(1)
  },
)
