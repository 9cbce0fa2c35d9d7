// Small suites on which no rank disagrees. `runs` has the arguments of each run, which share one folder.
// `compares: 'lines'` is for a plugin that prints past pytest's terminal, since the two streams have no order.

const PASSES = 'def test_one(): pass\ndef test_two(): pass\n'
const MIXED = `
import pytest
def test_passes(): print("hidden")
def test_fails(): assert [1, 2] == [1, 3]
def test_skips(): pytest.skip("not today")
@pytest.mark.xfail(reason="known")
def test_xfails(): assert 0
@pytest.mark.xfail
def test_xpasses(): pass
@pytest.mark.xfail(strict=True)
def test_strict(): pass
class TestTree:
    @pytest.mark.parametrize("n", [1, "a b", "<&>", "x::y", "ü"])
    def test_n(self, n): assert n != 1
`
const TWO_FAILURES =
  'def test_a(): pass\ndef test_b(): assert 0\ndef test_c(): assert 0\ndef test_d(): pass\n'
const FOUR_FILES = Object.fromEntries(
  ['a', 'b', 'c', 'd'].map((name) => [`test_${name}.py`, PASSES]),
)

const alone = (source, ...runs) => ({ files: { 'test_a.py': source }, runs })
const withConftest = (conftest, source = PASSES, ...runs) => ({
  files: { 'conftest.py': `import pytest\n${conftest}`, 'test_a.py': source },
  runs,
})

export const SUITES = {
  'every outcome': alone(MIXED, '', '-v -rA', '-q --tb=short', '--tb=line', '--tb=no --no-header'),
  'selection by -k, -m, --deselect and node id': alone(
    MIXED,
    '-k passes',
    '-m xfail',
    '--deselect test_a.py::TestTree',
    'test_a.py::TestTree test_a.py::test_passes',
  ),
  'a module that skips itself, and one with no case': {
    files: {
      'test_a.py': PASSES,
      'test_b.py': 'import pytest\npytest.importorskip("absent")\ndef test_b(): pass',
      'test_utils.py': 'def helper(): pass',
    },
    runs: ['-rs'],
  },
  'a session fixture that four files share': {
    files: {
      ...Object.fromEntries(
        [1, 2, 3, 4].map((n) => [
          `test_${n}.py`,
          `def test_n(seen):\n  seen.append(${n})\n  assert len(seen) == ${n}`,
        ]),
      ),
      'conftest.py': 'import pytest\n@pytest.fixture(scope="session")\ndef seen(): return []',
    },
  },
  "a conftest.py that goes by torchrun's variables": {
    files: {
      'conftest.py':
        'import os\ncollect_ignore = [] if "TORCHELASTIC_RUN_ID" in os.environ else ["test_b.py"]',
      'test_a.py': PASSES,
      'test_b.py': 'def test_b(): assert 0',
    },
  },
  'session.shouldfail': alone(
    'def test_a(request): request.session.shouldfail = "leak"\ndef test_b(): pass',
  ),
  'session.shouldfail in the last case': alone(
    'def test_a(request): request.session.shouldfail = "leak"',
  ),
  'session.shouldstop': alone(
    'def test_a(request): request.session.shouldstop = "enough"\ndef test_b(): pass',
  ),
  'pytest.exit': alone(
    'import pytest\ndef test_a(): pass\ndef test_b(): pytest.exit("bye")\ndef test_c(): pass',
  ),
  'pytest.exit with a status': alone(
    'import pytest\ndef test_a(): pass\ndef test_b(): pytest.exit("bye", 7)',
  ),
  'pytest.exit with a status of 0': alone(
    'import pytest\ndef test_a(): pass\ndef test_b(): pytest.exit("bye", 0)',
  ),
  'pytest.exit as the session starts': withConftest(
    'def pytest_sessionstart(): pytest.exit("no GPU", 9)',
  ),
  'pytest.exit as the session finishes': {
    ...withConftest('def pytest_sessionfinish(): pytest.exit("leak", 6)'),
    // Its own harness prints no summary.
    compares: 'results',
  },
  KeyboardInterrupt: {
    ...alone('def test_a(): pass\ndef test_b(): raise KeyboardInterrupt\ndef test_c(): pass'),
    compares: 'results',
  },
  'a hook that fails the session': withConftest(
    'def pytest_sessionfinish(session): session.exitstatus = 1',
  ),
  'a hook that counts a failure': withConftest(
    '@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtestloop(session):\n  yield\n  session.testsfailed += 1',
  ),
  'a hook that excuses the failures': withConftest(
    'def pytest_sessionfinish(session): session.exitstatus = 0',
    TWO_FAILURES,
  ),
  'a hook that changes an outcome': withConftest(
    `@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
  report = (yield).get_result()
  if report.when == "call" and item.name == "test_a": report.outcome, report.longrepr = "failed", "too slow"
  if report.when == "call" and item.name == "test_b": report.outcome = "passed"`,
    TWO_FAILURES,
  ),
  'a hook that raises': {
    ...withConftest(
      'def pytest_runtest_logstart(nodeid):\n  if "two" in nodeid: raise OSError("broken")',
    ),
    // The traceback has our frames.
    compares: 'results',
  },
  'hooks that order and deselect': withConftest(
    'def pytest_collection_modifyitems(config, items):\n  items.reverse()\n  config.hook.pytest_deselected(items=[items.pop()])',
    TWO_FAILURES,
    '-v',
  ),
  'hooks that write a header, a status and a summary': withConftest(
    `def pytest_report_header(): return "GPUs: none"
def pytest_report_collectionfinish(items): return f"{len(items)} to go"
def pytest_report_teststatus(report):
  if report.when == "call": return "passed", "+", "FINE"
def pytest_terminal_summary(terminalreporter):
  terminalreporter.section("memory")
  terminalreporter.line(f"{len(terminalreporter.stats['passed'])} measured")`,
    PASSES,
    '',
    '-v',
  ),
  "a conftest.py's own options and ini keys": {
    files: {
      'pytest.ini':
        '[pytest]\ndevice = cpu\naddopts = --strict-config --strict-markers -ra --size 3\nmarkers = slow',
      'conftest.py':
        'def pytest_addoption(parser):\n  parser.addoption("--size")\n  parser.addoption("--gpus")\n  parser.addini("device", "")',
      'test_a.py':
        'import pytest\n@pytest.mark.slow\ndef test_a(pytestconfig):\n  assert [pytestconfig.getoption("size"), pytestconfig.getini("device")] == ["3", "cpu"]',
    },
    runs: ['', '--size 4', '--gpus=1 test_a.py'],
  },
  'a conftest.py that changes options': withConftest(
    'def pytest_configure(config):\n  config.option.maxfail = 1\n  config.option.tbstyle = "line"',
    TWO_FAILURES,
  ),
  '-x and --maxfail': alone(TWO_FAILURES, '-x', '--maxfail 2'),
  '--lf and --ff': {
    files: { 'test_a.py': TWO_FAILURES, 'test_b.py': PASSES },
    runs: ['', '--lf -v', '--ff -v', '--cache-clear --lf'],
  },
  '--sw': alone(TWO_FAILURES, '--sw', '--sw -v', '--sw-skip -v'),
  '--durations': alone('import time\ndef test_a(): time.sleep(0.2)', '--durations 1'),
  '--setup-show': {
    // The outcome is known, and shown, only after the teardown.
    compares: 'results',
    ...alone('import pytest\n@pytest.fixture\ndef f(): yield\ndef test_a(f): pass', '--setup-show'),
  },
  listings: {
    ...alone(
      MIXED,
      '--co',
      '--co -q -k Tree',
      '--co -k nothing',
      '--version',
      '--fixtures-per-test',
    ),
    hasJunit: false,
  },
  '--cache-show': { ...alone(PASSES, '', '--cache-show'), hasJunit: false, compares: 'lines' },
  'output and log records': alone(
    `import logging, os, sys, pytest
@pytest.fixture
def noisy():
  print("up")
  yield
  print("down")
def test_fails(noisy):
  print("out"); print("err", file=sys.stderr); os.system("echo shell"); logging.warning("logged")
  assert 0
def test_passes(capsys, caplog):
  print("x"); logging.error("y")
  assert capsys.readouterr().out == "x\\n" and caplog.messages == ["y"]
def test_descriptors(capfd):
  os.write(1, b"z")
  assert capfd.readouterr().out == "z"`,
    '',
    '-rP',
    '--show-capture=log',
  ),
  "a shell's output to /dev/stderr": alone(`
import os, pytest, sys
def test_before(): print("what an earlier case printed, which is longer", file=sys.stderr)
@pytest.mark.parametrize("text", ["short", "short", "a text that is longer than the last"])
def test_shell(text): assert not os.system(f"echo {text} > /dev/stderr; exit 1")
def test_silent(): assert 0`),
  'no capture': alone(PASSES, '-s', '-p no:capture', '--capture=sys'),
  'plugins that are turned off': alone(
    TWO_FAILURES,
    '-p no:cacheprovider',
    '-p no:terminal',
    '-p no:logging -p no:warnings',
  ),
  'live logs': alone('import logging\ndef test_a(): logging.warning("live")', '-o log_cli=true'),
  warnings: alone(
    'import warnings\nclass Old(Warning): pass\nwarnings.warn("at import")\ndef test_a(): warnings.warn("use b", Old)\ndef test_b(): warnings.warn("use b", Old)',
    '',
    '-W error::UserWarning',
    '--disable-warnings',
  ),
  properties: alone(
    `def test_a(record_property, record_testsuite_property):
  for value in (3, 1.0, 2**70, (1, 2), {1: None}, float("nan"), "3", len): record_property("value", value)
  record_testsuite_property("gpu", "none")`,
    '-o junit_family=xunit1',
  ),
  'fixtures that fail': alone(`
import pytest
@pytest.fixture
def broken(): raise OSError("up")
@pytest.fixture
def leaky():
  yield
  raise OSError("down")
@pytest.fixture(scope="module")
def wide():
  yield
  raise OSError("wide")
def test_setup(broken): pass
def test_teardown(leaky): pass
def test_both(leaky): assert 0
def test_passes(): pass
def test_wide(wide): pass`),
  'a chain of exceptions': alone(
    'def test_a():\n  try: 1 / 0\n  except Exception as error: raise OSError("outer") from error',
  ),
  unittest: alone(`
import unittest
class TestA(unittest.TestCase):
  def test_passes(self): pass
  def test_fails(self): self.assertEqual(1, 2)
  @unittest.skip("no")
  def test_skips(self): pass
  @unittest.expectedFailure
  def test_expected(self): self.fail()`),
  subtests: {
    ...alone(`
import unittest
class TestA(unittest.TestCase):
  def test_subtests(self):
    for n in range(3):
      with self.subTest(n=n): self.assertNotEqual(n, 1)`),
    // pytest 9 loses the letter of a subtest in its own capture.
    compares: 'results',
  },
  doctests: {
    files: {
      'lib.py': 'def a():\n  """\n  >>> 1\n  1\n  """\ndef b():\n  """\n  >>> 1\n  2\n  """',
    },
    runs: ['--doctest-modules'],
  },
  'a file that cannot be imported': {
    files: { 'test_a.py': PASSES, 'test_b.py': 'raise OSError("no data")' },
    runs: ['', '--continue-on-collection-errors'],
  },
  'a conftest.py that cannot be imported': withConftest('import absent'),
  'usage errors': {
    ...alone(PASSES, 'missing.py', 'test_a.py::missing', '-k (', '--nonsense'),
    compares: 'status',
  },
  'nothing to run': alone(PASSES, '-k nothing'),
  'a path through a symbolic link': {
    files: { 'real/test_a.py': PASSES },
    links: { link: 'real' },
    runs: ['link/test_a.py -v', 'link -v'],
  },
  '--pyargs': {
    files: { 'pkg/__init__.py': '', 'pkg/test_p.py': PASSES },
    runs: ['--pyargs pkg.test_p::test_one', '--pyargs pkg'],
  },
  'a folder below the rootdir': {
    files: { 'pytest.ini': '[pytest]', 'tests/test_id.py': TWO_FAILURES },
    folder: 'tests',
    runs: ['', '--junit-prefix gpu'],
  },
  'a case that is given twice': alone(PASSES, 'test_a.py test_a.py --keep-duplicates'),
  'a case that looks for new files': alone(`
import pathlib, time
def test_a():
  before = set(pathlib.Path().rglob("*"))
  print("output"); time.sleep(0.5)
  assert set(pathlib.Path().rglob("*")) == before
test_b = test_a`),
  'a case that starts its own command again': alone(`
import os, subprocess, sys, __main__
def test_a():
  if "PEER" in os.environ: return
  spec = __main__.__spec__
  start = ["-m", spec.name] if spec else [os.path.abspath(sys.argv[0])]
  words = [word for word in sys.argv[1:] if "junit" not in word]
  ended = subprocess.run([sys.executable, *start, *words], env={**os.environ, "PEER": "1"}, capture_output=True)
  assert ended.returncode == 0 and b"1 passed" in ended.stdout`),
  'a plugin that writes last in the summary': {
    files: {
      'late.py': `import pytest
class Late:
  @pytest.hookimpl(trylast=True)
  def pytest_terminal_summary(self, terminalreporter): terminalreporter.line("once")
def pytest_configure(config): config.pluginmanager.register(Late())`,
      'test_a.py': PASSES,
    },
    runs: ['-p late'],
  },
  'pytest-split': {
    needs: 'pytest_split',
    compares: 'lines',
    files: FOUR_FILES,
    runs: ['--splits 2 --group 2 -v', '--splits 3 --group 1'],
  },
  'pytest-rerunfailures': {
    needs: 'pytest_rerunfailures',
    // Its release 16 writes each failed attempt into the JUnit file as a pass.
    hasOneResultForAnId: true,
    ...alone(
      `import pytest
tries = []
@pytest.mark.flaky(reruns=2)
def test_flaky():
  tries.append(1)
  assert len(tries) == 2
def test_fails(): raise OSError("always")
def test_passes(): pass`,
      '-v',
      '--reruns 1 -rR',
      '--reruns 1 --only-rerun ValueError -k "fails or passes"',
    ),
  },
  "pytest-rerunfailures' filters, after a timeout": {
    needs: 'pytest_rerunfailures',
    hasOneResultForAnId: true,
    compares: 'results',
    ...alone(
      `import pytest, time
@pytest.mark.timeout(1)
def test_hangs_once(request):
  if request.node.execution_count == 1: time.sleep(60)`,
      '--reruns 1 --only-rerun ConnectionError',
      '--reruns 1 --only-rerun Timeout',
    ),
  },
  'pytest-timeout': {
    needs: 'pytest_timeout',
    ...alone(
      'import pytest, time\n@pytest.mark.timeout(1)\ndef test_slow(): time.sleep(60)\ndef test_next(): pass',
      '',
      '--timeout 100',
    ),
    // The pool kills the ranks, and shows their stacks.
    compares: 'results',
  },
  'pytest-cov': {
    needs: 'pytest_cov',
    files: {
      'lib.py': 'def a(): return 1\ndef b():\n  return 2',
      'test_a.py': 'import lib\ndef test_a(): lib.a()',
    },
    runs: [
      '--cov lib --cov-report term-missing',
      '--cov lib --cov-fail-under 90',
      '--cov lib --cov-fail-under 50',
    ],
  },
}
