// Files that pytest and its plugins write, which several processes of one run could overwrite.

import { readdirSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { run, suite } from '../support/plugin.ts'
import { canRun, has } from '../support/python.ts'

const CRASHES_BETWEEN = `def test_first(): logging.warning(f"first of {RANK}")
def test_crashes():
  if RANK: os.abort()
def test_last(): logging.warning(f"last of {RANK}")`

const hasPytest = canRun('pytest', 'pytest')

describe.runIf(hasPytest)('the log file', () => {
  const messagesOf = (project) => project.read('logs/run.log').trim().split('\n').sort()
  const FORMAT = '--log-file-format=%(message)s'

  test.for([
    { source: 'the flag', files: {}, args: ['--log-file=logs/run.log'] },
    {
      source: 'the ini file',
      files: { 'pytest.ini': '[pytest]\nlog_file = logs/run.log' },
      args: [],
    },
    {
      source: 'a conftest.py',
      files: {
        'conftest.py': 'def pytest_configure(config): config.option.log_file = "logs/run.log"',
      },
      args: [],
    },
  ])("that $source names has every rank's records after a crash", async ({ files, args }) => {
    const earlier = { 'logs/run.log': 'of an earlier run\n' }
    const project = suite({ 'test_a.py': CRASHES_BETWEEN, ...earlier, ...files })
    await run(project, [FORMAT, ...args])
    expect(messagesOf(project)).toEqual(['first of 0', 'first of 1', 'last of 0', 'last of 1'])
  })

  test('has the records of each session', async () => {
    const source = 'def test_a(): logging.warning(f"{__name__} of {RANK}")'
    const project = suite({ 'test_a.py': source, 'test_b.py': source })
    await run(project, [FORMAT, '--log-file=logs/run.log', '--nccl-isolate'])
    expect(messagesOf(project)).toEqual([
      'test_a of 0',
      'test_a of 1',
      'test_b of 0',
      'test_b of 1',
    ])
  })
})

test.runIf(hasPytest).for([
  { flag: '--nccl-ranks=1', kept: ['0-restart1/b/b', '0-session2/c/c', '0/a/a'] },
  { flag: '--nccl-gpus=1', kept: ['a/a', 'restart1/b/b', 'session2/c/c'] },
])('--basetemp keeps the files of every case under $flag', async ({ flag, kept }) => {
  const writes = (name) =>
    `def test_${name}(tmp_path_factory):\n  (tmp_path_factory.mktemp("${name}", False) / "${name}").touch()\n`
  const project = suite({
    'test_a.py': `${writes('a')}  os.abort()\n${writes('b')}`,
    'test_c.py': writes('c'),
  })
  await run(project, ['--basetemp=temp', '--nccl-isolate'], {}, { flags: [flag] })
  const paths = readdirSync(project.path('temp'), { recursive: true, encoding: 'utf8' })
  expect(paths.filter((path) => /\b(\w)\/\1$/.test(path)).sort()).toEqual(kept)
})

describe.runIf(hasPytest)('what an earlier case has stored', () => {
  test('outlasts a restart under --cache-clear', async () => {
    const project = suite({
      '.pytest_cache/v/stale': '1',
      'test_a.py': `def test_stores(cache): cache.set(f"own/{RANK}", 1)
def test_crashes(): os.abort()
def test_reads(cache): assert (cache.get(f"own/{RANK}", 0), cache.get("stale", 0)) == (1, 0)`,
    })
    expect((await run(project, ['--cache-clear'])).states.test_reads).toBe('pass')
  })

  test('is in the JUnit file once after a restart', async () => {
    const project = suite({
      'test_a.py': `@pytest.fixture(scope="session", autouse=True)
def gpu(record_testsuite_property): record_testsuite_property("gpu", "none")
def test_stores(record_testsuite_property): record_testsuite_property("gbps", 3)
def test_crashes(): os.abort()
def test_last(): pass`,
    })
    await run(project, ['--junitxml=junit.xml'])
    expect(project.read('junit.xml').match(/(?<=<property name=")\w+/g)).toEqual(['gpu', 'gbps'])
  })

  test('stays in its tmp_path while later sessions run', async () => {
    const source = 'def test_a(tmp_path): (tmp_path / f"{__name__}.kept").touch()'
    const files = ['test_a', 'test_b', 'test_c', 'test_d']
    const project = suite(Object.fromEntries(files.map((name) => [`${name}.py`, source])))
    const env = { PYTEST_DEBUG_TEMPROOT: project.root }
    await run(project, ['--nccl-isolate'], env, { flags: ['--nccl-gpus=1'] })
    const paths = readdirSync(project.root, { recursive: true, encoding: 'utf8' })
    const kept = paths.flatMap((path) => /\d\/test_a0\/(\w+)\.kept$/.exec(path)?.[1] ?? [])
    expect(kept.sort()).toEqual(files)
  })
})

test.runIf(has('pytest_reportlog'))("pytest-reportlog's file has each merged result", async () => {
  const project = suite({ 'test_a.py': CRASHES_BETWEEN })
  await run(project, ['-p', 'pytest_reportlog.plugin', '--report-log=log.jsonl'])
  const lines = project.read('log.jsonl').trim().split('\n')
  const calls = lines.map((line) => JSON.parse(line)).filter(({ when }) => when === 'call')
  expect(calls.map(({ nodeid, outcome }) => `${nodeid} ${outcome}`)).toEqual([
    'test_a.py::test_first passed',
    'test_a.py::test_crashes failed',
    'test_a.py::test_last passed',
  ])
})

test.runIf(has('pytest_html'))("pytest-html's page has the merged results", async () => {
  const project = suite({
    'conftest.py': `@pytest.hookimpl(tryfirst=True)
def pytest_configure(config): config.option.htmlpath = "page.html"`,
    'test_a.py': `${CRASHES_BETWEEN}
def test_reads_the_option(pytestconfig): assert pytestconfig.option.htmlpath == "page.html"`,
  })
  const plugins = ['-p', 'pytest_metadata.plugin', '-p', 'pytest_html.plugin']
  const { stdout } = await run(project, plugins)
  expect(project.read('page.html')).toMatch(/>1 Failed,.*>3 Passed,/s)
  expect(stdout.match(/Generated html report/g)).toHaveLength(1)
})
