import { describe, expect, test } from 'vitest'
import { canRun, pytestProject } from '../support/python.ts'

const PASSES = 'def test_a(): pass\n'

async function runWith(files, config, env) {
  const project = pytestProject(undefined, config)
  for (const [name, text] of Object.entries({ 'test_a.py': PASSES, ...files }))
    project.write(name, text)
  return project.run([], env)
}

describe.runIf(canRun('pytest', 'pytest'))('a file that cannot run', () => {
  test.for([
    [
      'no interpreter',
      {},
      { options: "python: 'no-such-python'" },
      /Python could not be run: no-such-python: No such file.*\n.*VITEST_NCCL_PYTHON/,
    ],
    [
      'no pytest',
      { 'hide/pytest.py': 'import no_pytest' },
      { options: "env: { PYTHONPATH: 'hide' }" },
      /cannot import pytest: ModuleNotFoundError.*\n.*pip install/,
    ],
    [
      'an old pytest',
      { 'hide/pytest.py': '__version__ = "6.2.5"' },
      { options: "env: { PYTHONPATH: 'hide' }" },
      /has pytest 6.2.5, and pytest files need 7.0 or later/,
    ],
    [
      'an import error',
      { 'test_a.py': 'import nowhere' },
      {},
      /^\[ranks 0-1\] No module named 'nowhere'$/,
    ],
    [
      'an import error on one rank',
      { 'test_a.py': `import os\nassert os.environ["RANK"] == "0", "here"\n${PASSES}` },
      {},
      /^\[rank 1\] here/,
    ],
    ['a syntax error', { 'test_a.py': 'def test_a(:' }, {}, /test_a.py, line 1/],
    ['a broken conftest.py', { 'conftest.py': '1 / 0' }, {}, /^\[ranks 0-1\] division by zero$/],
    [
      'a hook that raises',
      { 'conftest.py': 'def pytest_sessionstart(): raise OSError("no")' },
      {},
      /^\[ranks 0-1\] no$/,
    ],
    [
      'a crash in the import',
      { 'test_a.py': 'import os\nos.abort()' },
      {},
      /SIGABRT in the import of the file.\nPython stack.*:\n {2}test_a.py:2/,
    ],
    [
      'an unknown argument',
      {},
      { pytest: "args: ['--nonsense']" },
      /unrecognized arguments: --nonsense/,
    ],
    [
      'cases that differ',
      {
        'test_a.py':
          'import os, pytest\n@pytest.mark.parametrize("n", [os.environ["RANK"]])\ndef test_a(n): pass',
      },
      {},
      /collected different tests.*rank 0 {2}test "test_a\[0\]"\n {2}rank 1 {2}test "test_a\[1\]"/s,
    ],
    [
      'a misspelt mark',
      { 'test_a.py': `import pytest\n@pytest.mark.nccl(check_call=False)\n${PASSES}` },
      {},
      /Did you mean 'check_calls'/,
    ],
    [
      'a timeout that is no number',
      { 'pytest.ini': '[pytest]\ntimeout = soon' },
      {},
      /must be a number of seconds, but is 'soon'/,
    ],
    [
      'a status that a hook sets',
      { 'conftest.py': 'def pytest_sessionfinish(session): session.exitstatus = 3' },
      {},
      /pytest ended with status 3/,
    ],
    [
      'a crash at exit',
      { 'conftest.py': 'import atexit, os\natexit.register(os.abort)' },
      {},
      /Python was killed by SIGABRT/,
    ],
  ])('%s fails it', async ([, files, config, message]) => {
    const run = await runWith(files, config)
    expect(run.suite('test_a.py').messages).toEqual([expect.stringMatching(message)])
    expect(run.status).toBe(1)
  })

  test('a module that skips itself is a skip', async () => {
    const run = await runWith({ 'test_a.py': 'import pytest\npytest.importorskip("nowhere")' })
    expect(run.tests).toMatchObject([
      { state: 'skipped', note: expect.stringContaining('nowhere') },
    ])
  })

  test('a file with no case fails only a run that has no other', async () => {
    expect((await runWith({ 'test_utils.py': 'def helper(): pass' })).status).toBe(0)
    expect((await runWith({ 'test_a.py': '' })).status).toBe(1)
  })

  test('a body that pytest does not run is no pass', async () => {
    const run = await runWith({}, { pytest: "args: '--setup-only'" })
    expect(run.suite('test_a.py').messages[0]).toContain('does not run the body')
    expect(run.states).toEqual({ test_a: 'skipped' })
  })

  test('os._exit(0) is no pass', async () => {
    const run = await runWith({
      'test_a.py': 'import os\ndef test_a(): os._exit(0)\ndef test_b(): pass',
    })
    expect(run.tests).toMatchObject([
      { messages: [expect.stringContaining('Python exited with status 0')] },
      { state: 'passed' },
    ])
  })

  test.for([
    ['addopts', { 'pytest.ini': '[pytest]\naddopts = -x' }, {}, {}],
    ['pytest.args', {}, { pytest: "args: ['--maxfail=1']" }, {}],
    ['PYTEST_ADDOPTS', {}, {}, { PYTEST_ADDOPTS: '-x' }],
  ])('-x in %s means bail', async ([, files, config, env]) => {
    const run = await runWith(
      { ...files, 'test_a.py': 'def test_a(): assert 0\ndef test_b(): pass' },
      config,
      env,
    )
    expect(run.states).toEqual({ test_a: 'failed', test_b: 'skipped' })
  })

  test('a misspelt comment gets a warning, and one in a string none', async () => {
    const run = await runWith({
      'test_a.py': `"""\n# @nccl-world-sise 2\n"""\n# @nccl-world-sise 3\n${PASSES}`,
    })
    expect(run.stderr.match(/Warning: .*/g)).toEqual([
      'Warning: test_a.py:4: The comment `@nccl-world-sise 3` has no effect. Write `# @nccl-world-size 4` on a line of its own.',
    ])
  })
})
