// What the plugin does where ranks disagree, crash or hang, which no harness of a suite's own shows.

import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { readJunitFile } from '../../src/shared/parsers/junit.ts'
import { ENV, run, start, suite } from '../support/plugin.ts'
import { descendantsOf, isAlive, programOf } from '../support/processes.ts'
import { canRun, has } from '../support/python.ts'

describe.runIf(canRun('pytest', 'pytest'))('pytest --nccl-ranks', () => {
  test("leads pytest's own traceback with the culprit, and has each rank's output", async () => {
    const project = suite({
      'test_a.py': 'def test_a():\n  print("from", RANK)\n  assert RANK == 0',
    })
    const { status, stdout } = await run(project)
    expect(stdout).toMatch(/_ test_a _+\n\n\[rank 1\] assert 1 == 0\n.*> +assert RANK == 0\n/s)
    expect(stdout).toMatch(
      /stdout call \[rank 1\] -+\nfrom 1\n-+ Captured stdout call \[rank 0\] -+\nfrom 0\n/,
    )
    expect(stdout).toContain('FAILED test_a.py::test_a - [rank 1] assert 1 == 0\n')
    expect(status).toBe(1)
  })

  test('shows both errors of ranks that fail differently', async () => {
    const project = suite({ 'test_a.py': 'def test_a():\n  raise [OSError, KeyError][RANK]("no")' })
    const { stdout } = await run(project)
    expect(stdout).toMatch(/E +OSError: no\n.*Also failed on rank 1.*E +KeyError: 'no'\n/s)
    expect(stdout).toMatch(/= 1 failed in/)
  })

  test('fails a case for a subtest that fails on rank 1 alone', async () => {
    const project = suite({
      'test_a.py':
        'import unittest\nclass TestA(unittest.TestCase):\n  def test_a(self):\n    for n in range(3):\n      with self.subTest(n=n): assert (n, RANK) != (1, 1)',
    })
    const { status, stdout } = await run(project)
    expect(stdout).toMatch(/FAILED(\(n=1\))? test_a.py::TestA::test_a - \[rank 1\]/)
    expect(status).toBe(1)
  })

  test('keeps the output and the log records of a rank that crashes', async () => {
    const project = suite({
      'test_a.py':
        'def test_a():\n  if RANK:\n    print("last words"); logging.warning("last record"); os.abort()\ndef test_b(): pass',
    })
    const { stdout, states } = await run(project, ['--junitxml=j.xml'])
    expect(stdout).toMatch(/\[rank 1\] .*SIGABRT.*test_a.py:5 in test_a/s)
    expect(stdout).toMatch(/Captured stdout call \[rank 1\] -+\nlast words\n/)
    expect(stdout).toMatch(
      /Captured log call \[rank 1\] -+\nWARNING +root:test_a.py:5 last record\n/,
    )
    expect(states).toEqual({ test_a: 'fail', test_b: 'pass' })
    expect(readJunitFile(project.path('j.xml')).map(({ state }) => state)).toEqual(['fail', 'pass'])
  })

  test('has fresh ranks collect only the files that are left', async () => {
    const noting = (name, body) =>
      `if RANK: open("imports", "a").write("${name}")\ndef test_${name}(): ${body}`
    const project = suite({
      'test_a.py': noting('a', 'pass'),
      'test_b.py': noting('b', 'os.abort()'),
      'test_c.py': noting('c', 'pass'),
    })
    expect((await run(project)).states).toEqual({ test_a: 'pass', test_b: 'fail', test_c: 'pass' })
    expect(project.read('imports')).toBe('abcc')
  })

  test("lets no retry on fresh ranks hide what another file's import causes", async () => {
    const project = suite({
      'test_a.py': 'os.environ["SPOILT"] = "1"\ndef test_a(): pass',
      'test_b.py': 'def test_b():\n  if "SPOILT" in os.environ: os.abort()',
    })
    const { status, tests } = await run(project, ['--nccl-retry=1'])
    expect(tests.test_b).toMatchObject({ state: 'fail', attempts: 2 })
    expect(status).toBe(1)
  })

  test('reports fresh ranks that crash as they collect, and tries once more', async () => {
    const project = suite({
      'test_a.py': 'def test_a(): open("crashed", "w"); os.abort()',
      'test_b.py':
        'if RANK and os.path.exists("crashed"): os.remove("crashed"); os.abort()\ndef test_b(): pass',
    })
    const { stdout, states } = await run(project)
    expect(stdout).toMatch(/ERROR test_b.py - .*\[rank 1\].*SIGABRT in the import/)
    expect(states).toEqual({ test_a: 'fail', test_b: 'pass' })
  })

  test('keeps to the share of cases that a plugin has chosen, after a crash too', async () => {
    const project = suite({
      'conftest.py': 'def pytest_collection_modifyitems(items): del items[: len(items) // 2]',
      'test_a.py':
        '@pytest.mark.parametrize("n", range(6))\ndef test_n(n):\n  if n == 3: os.abort()',
    })
    expect((await run(project)).states).toEqual({
      'test_n[3]': 'fail',
      'test_n[4]': 'pass',
      'test_n[5]': 'pass',
    })
  })

  test('remembers for --lf a case that failed on rank 1 alone', async () => {
    const project = suite({ 'test_a.py': 'def test_a(): pass\ndef test_b(): assert RANK == 0' })
    await run(project)
    expect((await run(project, ['--lf'])).states).toEqual({ test_b: 'fail' })
  })

  test.for([
    ['session.shouldfail', 'if RANK: request.session.shouldfail = "leak"', '', 1],
    ['pytest.exit with a status of 0', 'if RANK: pytest.exit("bye", 0)', '', 1],
    [
      'a status that a hook sets',
      'pass',
      'def pytest_sessionfinish(session): session.exitstatus = RANK * 6',
      6,
    ],
    [
      'a failure that a hook excuses',
      'assert RANK == 0',
      'def pytest_sessionfinish(session): session.exitstatus = 0',
      1,
    ],
    ['a crash at exit', 'pass', 'import atexit\nif RANK: atexit.register(os.abort)', 1],
  ])('is red after %s on rank 1 alone', async ([, body, conftest, expected]) => {
    const source = `def test_a(): pass\ndef test_b(request):\n  ${body}`
    const { status, report } = await run(suite({ 'conftest.py': conftest, 'test_a.py': source }))
    expect(status).toBe(expected)
    expect(report.status).toBe('failed')
  })

  test.for([
    [[], '+'],
    [['--nccl-isolate'], '+++'],
  ])('with %j sets a session fixture up as %s', async ([args, expected]) => {
    const project = suite({
      'conftest.py':
        '@pytest.fixture(scope="session")\ndef wide(): open(f"{RANK}", "a").write("+")',
      ...Object.fromEntries(
        ['a', 'b', 'c'].map((name) => [`test_${name}.py`, `def test_${name}(wide): pass`]),
      ),
    })
    const { status, stdout } = await run(project, args)
    expect(stdout).toMatch(/= 3 passed in/)
    expect(status).toBe(0)
    expect(project.read('1')).toBe(expected)
  })

  test('gives a file that needs another world a session of its own', async () => {
    const project = suite({
      'test_a.py': '# @nccl-world-size 3\ndef test_a(): assert os.environ["WORLD_SIZE"] == "3"',
      'test_b.py': 'def test_b(): assert os.environ["WORLD_SIZE"] == "2"',
    })
    expect(await run(project)).toMatchObject({
      status: 0,
      states: { test_a: 'pass', test_b: 'pass' },
    })
  })

  test.for([
    ['PYTEST_ADDOPTS', { PYTEST_ADDOPTS: '-W error' }, 'import warnings; warnings.warn("old")'],
    ["a variable of the suite's own", { BACKEND: 'ucc' }, 'assert os.getenv("BACKEND") != "ucc"'],
  ])('gives a Reproduce: line that fails again, with %s', async ([, env, body]) => {
    const project = suite({ 'test_a.py': `def test_a(): ${body as string}\ndef test_b(): pass` })
    const { report } = await run(project, [], env)
    const again = await project.start(['-c', report.tests[0].reproduce], ENV, { program: 'sh' })
      .done
    expect(again.stdout).toMatch(/= 1 failed in/)
  })

  test('leaves out of the Reproduce: line the variables that a suite only copies', async () => {
    const copies =
      'dict(os.environ), os.environ.copy(), list(os.environ.items()), [os.getenv(n) for n in os.environ]'
    const project = suite({
      'test_a.py': `def test_a(): ${copies}\ndef test_b(): assert not os.environ["READ"]`,
    })
    const { report } = await run(project, [], { COPIED: '1', READ: '1' })
    expect(report.tests[1].reproduce.match(/\b(COPIED|READ)=/g)).toEqual(['READ='])
  })

  test.for([
    ['SIGINT', 2],
    ['SIGTERM', null],
    ['SIGKILL', null],
  ])('leaves its report and no process after %s', async ([signal, expected]) => {
    const project = suite({
      'test_a.py':
        'def test_a(): pass\ndef test_b():\n  print("pid", os.getpid(), "end")\n  time.sleep(1000)',
    })
    const { child, printed, done } = start(project, ['-s'])
    const pids = (await printed(/(pid.*?end.*){2}/s)).stdout.match(/(?<=pid )\d+/g).map(Number)
    const exited = once(child, 'exit')
    child.kill(signal)
    expect((await exited)[0]).toBe(expected)
    await done
    const report = readReport(project.path('.vitest-nccl'))
    expect(report.status).toBe('interrupted')
    expect(report.tests).toMatchObject([{ name: 'test_a', state: 'pass' }])
    expect(report.notRun).toMatchObject([{ name: 'test_b' }])
    expect(pids.filter(isAlive)).toEqual([])
    expect(await project.cli(['repro', '.vitest-nccl/report.json'])).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/no verdict when the run ended.*\n +test_a.py > test_b/),
    })
  })

  test.for(['SIGINT', 'SIGTERM'])('takes a %s that comes twice at once for one', async (signal) => {
    const project = suite({
      'test_a.py': 'def test_a():\n  print("waiting")\n  time.sleep(1000)',
      // The clock stands still, so a busy machine cannot part the two signals.
      'echo.py': `import signal
if RANK < 0: time.monotonic = lambda: 0
@pytest.hookimpl(tryfirst=True)
def pytest_keyboard_interrupt():
  if RANK < 0: signal.raise_signal(signal.${signal})`,
    })
    const { child, printed, done } = start(project, ['-s', '-p', 'echo'])
    await printed(/waiting/)
    child.kill(signal)
    const { stdout, stderr } = await done
    expect(stderr).not.toContain('Traceback')
    expect(stdout).toMatch(/^!+ KeyboardInterrupt/m)
    expect(stderr).toContain('test_a had been running for ')
  })

  test('ends with the cure if TMPDIR does not exist', async () => {
    const project = suite({ 'test_a.py': 'def test_a(): pass' })
    const { status, stdout } = await run(project, [], { TMPDIR: project.path('missing') })
    expect(stdout).toContain('Set TMPDIR to a folder that exists')
    expect(status).toBe(1)
  })

  test.for([
    ['--nccl-ranks=two', /--nccl-ranks.*two/],
    ['--nccl-gpus=2', /--nccl-ranks.*--nccl-gpus/],
    ['--nccl-timeout=soon', /--nccl-timeout.*soon/],
  ])('refuses %s', async ([flag, message]) => {
    const project = suite({ 'test_a.py': 'def test_a(): pass' })
    const { status, stderr } = await start(project, [flag]).done
    expect(stderr).toMatch(message)
    expect(status).toBe(4)
    expect(existsSync(project.path('.vitest-nccl'))).toBe(false)
  })

  test("gives an editor's plugin the cases and the errors under --collect-only", async () => {
    const project = suite({
      'test_a.py':
        'class TestA:\n  @pytest.mark.parametrize("n", [1])\n  def test_a(self, n): pass',
      'test_b.py': 'import no_such_module',
      'vscode_pytest.py': `def pytest_exception_interact(report): open("seen", "a").write(report.nodeid + " failed, ")
def pytest_sessionfinish(session):
  [item] = session.items
  open("seen", "a").write(f"{item.nodeid} {item.originalname} {isinstance(item.parent, pytest.Class)} {item.location[1]}")`,
    })
    const { status, stdout } = await start(project, ['-p', 'vscode_pytest', '--collect-only', '-q'])
      .done
    expect(project.read('seen')).toBe('test_b.py failed, test_a.py::TestA::test_a[1] test_a True 3')
    expect(stdout.match(/test_a\[1\]/g)).toHaveLength(1)
    expect(status).toBe(2)
  })

  test.runIf(has('_pytest.subtests'))('passes a retry after a subtest has failed', async () => {
    const project = suite({
      'test_a.py':
        'tries = []\ndef test_a(subtests):\n  tries.append(1)\n  with subtests.test(): assert len(tries) == 2',
    })
    const { status, report } = await run(project, ['--nccl-retry=1'])
    expect(report.tests).toMatchObject([{ state: 'pass', attempts: 2 }])
    expect(status).toBe(0)
  })

  test.for(['raise OSError()', 'os.abort()'])(
    "lets no retry hide %s in a module's teardown",
    async (fault) => {
      const project = suite({
        'test_a.py': `@pytest.fixture(scope="module")
def wide():
  yield
  ${fault}
def test_uses_it(wide): pass
def test_last(): pass`,
      })
      const { status, states } = await run(project, ['--nccl-retry=1'])
      expect(states).toEqual({ test_uses_it: 'pass', test_last: 'fail' })
      expect(status).toBe(1)
    },
  )

  test('has diff name a timeout and an argument that differ', async () => {
    const project = suite({ 'test_a.py': 'def test_a(): pass' })
    await start(project, [], { VITEST_NCCL_OUTPUT_DIR: 'good' }).done
    await start(project, ['--nccl-timeout=99', '-x']).done
    const { stdout } = await project.cli(['diff', 'good', '.vitest-nccl'])
    expect(stdout).toMatch(/timeout +the default → 99 s/)
    expect(stdout).toMatch(/pytest's arguments +none → -x/)
  })

  test('says in one line that its engine was killed', async () => {
    const project = suite({ 'test_a.py': 'def test_a():\n  print("waiting")\n  time.sleep(1000)' })
    const { child, printed, done } = start(project, ['-s'])
    await printed(/waiting/)
    process.kill(
      descendantsOf(child.pid).find((pid) => programOf(pid).startsWith('node')),
      'SIGKILL',
    )
    const { status, stdout, stderr } = await done
    expect(stdout + stderr).toContain('The engine of vitest-pool-nccl ended before the run had.')
    expect(stdout + stderr).not.toContain('Traceback')
    expect(status).toBe(3)
  })

  test('fails a case that a plugin fails as it logs the report', async () => {
    const project = suite({
      'conftest.py': `def pytest_runtest_logreport(report):
  if RANK and report.when == "call": report.outcome, report.longrepr = "failed", "too slow"`,
      'test_a.py': 'def test_a(): pass',
    })
    const { status, tests } = await run(project)
    expect(tests.test_a).toMatchObject({ state: 'fail', cause: { ranks: [1] } })
    expect(status).toBe(1)
  })

  test.runIf(has('xdist'))("refuses xdist's --tx, with the cure", async () => {
    const project = suite({ 'test_a.py': 'def test_a(): pass' })
    const { status, stderr } = await run(project, [
      '-p',
      'xdist.plugin',
      '--dist=each',
      '--tx',
      '2*popen',
    ])
    expect(stderr).toMatch(/--tx and --dist each cannot make ranks.*pass --nccl-ranks/)
    expect(status).toBe(4)
  })

  describe.runIf(has('pytest_rerunfailures'))('with pytest-rerunfailures', () => {
    const PLUGIN = ['-p', 'pytest_rerunfailures']

    test.for(['assert 0', 'os.abort()'])(
      'reruns all ranks after %s on one, and reports the flake',
      async (fault) => {
        const project = suite({
          'test_a.py': `@pytest.mark.flaky(reruns=2)
def test_a():
  with open(f"{RANK}", "a") as file: file.write("+")
  while not os.path.exists("0"): time.sleep(0.01)
  if RANK and len(open("1").read()) == 1: ${fault}`,
        })
        const { status, stdout, report } = await run(project, PLUGIN)
        expect(stdout).toMatch(/= 1 passed, 1 rerun in/)
        expect([project.read('0'), project.read('1')]).toEqual(['++', '++'])
        expect(report.tests).toMatchObject([{ state: 'pass', attempts: 2 }])
        expect(status).toBe(0)
      },
    )

    test.for([
      { fault: 'raise OSError()', filter: '--only-rerun=OSError', state: 'pass' },
      { fault: 'raise OSError()', filter: '--only-rerun=KeyError', state: 'fail' },
      { fault: 'os.abort()', filter: '--only-rerun=KeyError', state: 'fail' },
      { fault: 'os.abort()', filter: '--rerun-except=KeyError', state: 'pass' },
    ])(
      'obeys $filter after $fault, though the ranks are killed',
      async ({ fault, filter, state }) => {
        const project = suite({
          'test_a.py': `@pytest.fixture
def aborts_after_failure(request):
  yield
  if RANK and request.node.execution_count == 1: os.abort()
def test_a(aborts_after_failure, request):
  if RANK and request.node.execution_count == 1: ${fault}`,
        })
        const { states } = await run(project, [...PLUGIN, '--reruns=1', filter])
        expect(states).toEqual({ test_a: state })
      },
    )

    test('names each cause by its exception', async () => {
      const project = suite({
        'test_a.py':
          '@pytest.fixture\ndef batch(): return [1, 2]\ndef test_a(batch): raise OSError("no disk")\ndef test_b(batch): raise KeyError("no key")',
      })
      const { stderr } = await run(project, [...PLUGIN, '--reruns=1'])
      expect(stderr).toMatch(/2 causes:.*OSError: .*no disk.*KeyError: .*no key/s)
    })
  })
})
