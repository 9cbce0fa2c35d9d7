import { spawnSync } from 'node:child_process'
import { existsSync, readdirSync, statSync, utimesSync } from 'node:fs'
import { beforeAll, describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { cluster } from '../support/cluster.ts'
import { canRun, pytestProject, python } from '../support/python.ts'

const hasPytest = canRun('pytest', 'pytest')
const ran = (run) => run.tests.filter(({ state }) => state !== 'skipped').map(({ name }) => name)

describe.runIf(hasPytest)('a suite that uses what pytest offers', () => {
  let project
  let run
  beforeAll(async () => {
    project = pytestProject('pytest-features', { test: 'fileParallelism: false' })
    run = await project.run(['outcomes', 'scopes'])
  })

  test.for([
    ['test_passes', 'passed'],
    ['test_capsys', 'passed'],
    ['test_set[a::b > c]', 'passed'],
    ['test_skipped', 'skipped', 'not today'],
    ['test_skipped_by_one', 'skipped', 'skipped by rank 1: not here'],
    ['test_xfail', 'skipped', 'xfail: known'],
    ['TestUnittest > test_expected', 'skipped', 'xfail'],
    ['TestUnittest > test_skips', 'skipped', 'no need'],
    ['TestFirst > TestInner > test_b', 'passed'],
  ])('%s is %s', ([name, state, note]) => {
    expect([run.test(name).state, run.test(name).note]).toEqual([state, note])
  })

  test.for([
    ['test_compares', /^\[rank 1\] assert .*Differing items:\n +\{'b': 1\} != \{'b': 0\}/s],
    ['test_chained', /^\[ranks 0-1\] outer\nCaused by ValueError: 3 is not 0 \(helpers.py:3\)$/],
    ['test_strict_xpass', /XPASS\(strict\)/],
    ['test_sys_exit', /^\[ranks 0-1\] 0$/],
    ['test_unknown_fixture', /^\[ranks 0-1\] fixture 'wrold' not found/],
    ['test_teardown', /^\[rank 1\] in teardown/],
    ['TestUnittest > test_subtests', /^\[rank 1\] \(1, '1'\) == \(1, '1'\)/],
  ])('%s fails', ([name, message]) => {
    expect(run.test(name)).toMatchObject({
      state: 'failed',
      messages: [expect.stringMatching(message)],
    })
  })

  test("a wider fixture's failed teardown fails the last case that it served", () => {
    const failed = run.tests.filter(({ messages }) => /'s teardown/.test(messages.join()))
    expect(Object.fromEntries(failed.map(({ name, messages }) => [name, messages]))).toEqual({
      'TestBadClassTeardown > test_inside': ["[ranks 0-1] in the class's teardown"],
      test_last: ["[ranks 0-1] in the module's teardown"],
    })
  })

  test('fixtures live as long as under pytest', () => {
    expect(project.read('events-1').trim().replaceAll('\n', ' ')).toBe(
      '+session +module +class +function a -function +function b -function -class c -module -session',
    )
  })

  test('output has its rank, and a helper its code frame', () => {
    expect(run.test('test_passes').output).toMatch(/\[rank 1\] said by 1/)
    expect(run.stderr).toMatch(/❯ check helpers.py:3:\d+\n.*\n.*\n +3\| +raise ValueError/)
  })

  test('nothing is cached in the project', () => {
    expect(readdirSync(project.root).filter((name) => name.includes('cache'))).toEqual([])
  })

  test("a case's reproduce command runs it alone", async () => {
    const { reproduce } = readReport(project.path('.vitest-nccl')).tests.find(
      ({ name }) => name === 'test_helper',
    )
    const pattern = /-t '(.*)'$/.exec(reproduce)[1]
    expect(ran(await project.run(['outcomes', '-t', pattern]))).toEqual(['test_helper'])
  })
})

describe.runIf(hasPytest)("Vitest's own features", () => {
  test.for([
    ['a line', ['test_outcomes.py:28'], ['test_helper']],
    ['a tag', ['outcomes', '--tags-filter', 'nightly'], ['test_helper']],
    [
      'a shard',
      ['scopes', 'retry', '--shard', '1/2', '-t', 'test_c$|crashes'],
      [expect.any(String)],
    ],
  ])('%s selects cases', async ([, args, names]) => {
    expect(ran(await pytestProject('pytest-features').run(args))).toEqual(names)
  })

  test('a mark puts a case in a lane', async () => {
    const project = pytestProject('pytest-features', {
      options: 'lanes: { quick: {}, nightly: {} }',
    })
    const run = await project.run(['outcomes', '-t', 'helper|capsys'], {
      VITEST_NCCL_LANE: 'quick',
    })
    expect(ran(run)).toEqual(['test_capsys'])
    expect(run.stderr).toContain('1 test left out of lane quick, and run in lane nightly')
  })

  test.for([
    [true, 3],
    [false, 1],
  ])('isolate: %s gives three files %i sessions', async ([isolate, sessions]) => {
    const project = pytestProject(undefined, { test: `isolate: ${isolate}` }).write(
      'conftest.py',
      'import os, pytest\n@pytest.fixture(scope="session")\ndef wide(): open(os.environ["RANK"], "a").write("+")',
    )
    for (const name of ['a', 'b', 'c'])
      project.write(`test_${name}.py`, `def test_${name}(wide): pass`)
    const run = await project.run()
    expect(run.states).toEqual({ test_a: 'passed', test_b: 'passed', test_c: 'passed' })
    expect(project.read('1')).toHaveLength(sessions)
  })

  test('a file that crashes as it is imported fails alone under isolate: false', async () => {
    const project = pytestProject(undefined, { test: 'isolate: false' })
    for (const name of ['a', 'c']) project.write(`test_${name}.py`, `def test_${name}(): pass`)
    const run = await project.write('test_b.py', 'import os\nos.abort()').run()
    expect(run.states).toEqual({ test_a: 'passed', test_c: 'passed' })
    expect(run.suite('test_b.py').messages).toEqual([expect.stringContaining('SIGABRT')])
  })

  test("isolate: false ends a folder's fixtures before a file of another folder", async () => {
    const project = pytestProject(undefined, { test: 'isolate: false' })
    for (const name of ['a', 'b'])
      project
        .write(`${name}/__init__.py`, '')
        .write(
          `${name}/conftest.py`,
          `import os, pytest
@pytest.fixture(scope="package", autouse=True)
def alone():
  assert "FOLDER" not in os.environ
  os.environ["FOLDER"] = "${name}"
  yield
  del os.environ["FOLDER"]`,
        )
        .write(`${name}/test_${name}.py`, `def test_${name}(): pass`)
    expect((await project.run()).states).toEqual({ test_a: 'passed', test_b: 'passed' })
  })

  test.for(['raise OSError()', 'os.abort()'])(
    "no retry hides %s in a folder's teardown under isolate: false",
    async (fault) => {
      const project = pytestProject(undefined, { test: 'isolate: false' })
      // Either folder may come first, and only that one's teardown fails.
      const conftest = `import os, pytest
@pytest.fixture(scope="package", autouse=True)
def wide():
  is_first = not os.path.exists(mark := os.environ["RANK"])
  open(mark, "w").close()
  yield
  if is_first: ${fault}`
      for (const name of ['a', 'b'])
        project
          .write(`${name}/__init__.py`, '')
          .write(`${name}/conftest.py`, conftest)
          .write(`${name}/test_${name}.py`, `def test_${name}(): pass`)
      const run = await project.run(['--retry=1'])
      expect(run.tests.filter(({ state }) => state === 'failed')).toHaveLength(1)
      expect(run.status).toBe(1)
    },
  )

  test("a shard imports no other shard's files under isolate: false", async () => {
    const project = pytestProject(undefined, { test: 'isolate: false' })
    const source = 'open("imported", "a").write(f"{__name__} ")\ndef test_a(): pass'
    const run = await project
      .write('test_a.py', source)
      .write('test_b.py', source)
      .run(['--shard=1/2'])
    expect(run.tests).toHaveLength(1)
    expect(new Set(project.read('imported').trim().split(' ')).size).toBe(1)
  })

  test('list has every parameter', async () => {
    const { stdout } = await pytestProject('pytest-features').vitest(['list', '--pool=nccl']).done
    expect(stdout).toContain('test_outcomes.py > test_set[green]\n')
    expect(stdout).toContain('test_scopes.py > TestFirst > TestInner > test_b\n')
  })

  test('a retry gets a new instance, a failed fixture anew, and fresh ranks after a crash', async () => {
    const run = await pytestProject('pytest-features').run(['retry', '--retry', '1'])
    expect(run.tests.map(({ state, retries }) => [state, retries])).toEqual(
      Array(3).fill(['passed', 1]),
    )
  })

  test('a matrix and a TypeScript file run beside it, with ranks kept', async () => {
    const project = pytestProject(undefined)
      .write(
        'vitest.config.ts',
        `import { ncclMatrix } from 'vitest-pool-nccl'
export default { test: { projects: ncclMatrix({ worldSize: [1, 3] }, { options: { backend: 'host', python: ${JSON.stringify(python)}, pytest: { per: 'rank' } }, test: { include: ['test_*.py', '*.test.ts'], isolate: false } }) } }`,
      )
      .write(
        'a.test.ts',
        "import { test } from 'vitest-pool-nccl/fixtures'\ntest('ts', ({ world }) => world.barrier())",
      )
    for (const name of ['a', 'b']) project.write(`test_${name}.py`, `def test_${name}(): pass`)
    const run = await project.run([], {}, { flag: false })
    expect(run.tests.map(({ name, ranks }) => `${name} ${ranks}`).sort()).toEqual(
      ['test_a', 'test_b', 'ts'].flatMap((name) => [`${name} pass`, `${name} pass,pass,pass`]),
    )
  })

  test.runIf(canRun('PyTorch', 'torch'))('a cluster runs it', async () => {
    const project = pytestProject('pytest', { options: `cluster: ${JSON.stringify(cluster)}` })
    const run = await project.run(['failures', '-t', 'test_values'])
    expect(run.tests.flatMap(({ state }) => (state === 'skipped' ? [] : state))).toEqual([
      'passed',
      'failed',
      'passed',
    ])
    expect(run.stderr).toContain('across 2 nodes')
  })

  test.runIf(canRun('PyTorch', 'torch'))(
    "a cluster hears each rank's check of its GPU, which follows its result at once",
    async () => {
      const project = pytestProject(undefined, {
        options: `backend: 'host', cluster: ${JSON.stringify(cluster)}`,
        test: 'testTimeout: 20_000, bail: 1',
      }).write(
        'test_a.py',
        `import pytest, torch
@pytest.mark.parametrize("index", range(200))
def test_a(index): torch.cuda._initialized, torch.cuda.synchronize = True, lambda: None`,
      )
      const run = await project.run()
      expect(run.tests.filter(({ state }) => state === 'passed')).toHaveLength(200)
    },
  )

  test("no retry on fresh ranks hides what another file's import causes under isolate: false", async () => {
    const project = pytestProject(undefined, { test: 'isolate: false, maxWorkers: 1, retry: 1' })
      // Vitest runs the larger file first.
      .write(
        'test_a.py',
        `import os\nos.environ["SPOILT"] = "1"\ndef test_a(): pass\n${'#'.repeat(99)}`,
      )
      .write('test_b.py', 'import os\ndef test_b():\n  if "SPOILT" in os.environ: os.abort()')
    expect((await project.run()).states).toEqual({ test_a: 'passed', test_b: 'failed' })
  })

  test('related refuses, and does not pass', async () => {
    const { status, stderr } = await pytestProject('pytest-features').vitest([
      'related',
      '--run',
      '--pool=nccl',
      'helpers.py',
    ]).done
    expect(stderr).toContain('cannot tell what a pytest file imports')
    expect(status).toBe(1)
  })

  test('watch mode reruns the files that import an edited module, also after a syntax error', async ({
    onTestFinished,
  }) => {
    const project = pytestProject(undefined)
      .write('word.py', 'WORD = "one"')
      .write('test_a.py', 'from word import WORD\ndef test_a(): print("a says", WORD)')
      .write('test_b.py', 'def test_b(): print("b says")')
    const { child, printed, done } = project.vitest(['watch', '--pool=nccl'])
    onTestFinished(() => child.kill() && done)
    const runs = (count) =>
      printed(
        new RegExp(
          `(?:Waiting for file changes|Watching for file changes)${'[^]*for file changes'.repeat(count - 1)}`,
        ),
      )
    await runs(1)
    project.write('word.py', 'WORD = "two')
    expect((await runs(2)).stderr).toMatch(/SyntaxError.*❯ <module> word.py:1/s)
    project.write('word.py', 'WORD = "two"')
    const { stdout } = await runs(3)
    expect(stdout).toContain('a says two')
    expect(stdout.match(/rank 0\] b says/g)).toHaveLength(1)
    project.write('conftest.py', 'print("from conftest")')
    await printed(/b says[^]*a says two[^]*b says/)
  })

  test('bytecode that plain pytest cached is never run', async () => {
    const project = pytestProject(undefined)
      .write('word.py', 'WORD = 1')
      .write('test_a.py', 'from word import WORD\ndef test_a(): assert (WORD, 1) == (1, 1)')
    const { PYTHONDONTWRITEBYTECODE: _, PYTHONPYCACHEPREFIX: __, ...env } = process.env
    spawnSync(python, ['-m', 'pytest'], {
      cwd: project.root,
      env: { ...env, PYTEST_DISABLE_PLUGIN_AUTOLOAD: '1' },
    })
    expect(readdirSync(project.path('__pycache__'))).toHaveLength(2)
    for (const [file, before, after] of [
      ['word.py', '1', '2'],
      ['test_a.py', 'WORD, 1', 'WORD, 3'],
    ]) {
      const { atime, mtime } = statSync(project.path(file))
      utimesSync(
        project.write(file, project.read(file).replace(before, after)).path(file),
        atime,
        mtime,
      )
    }
    const run = await project.run([], { PYTHONPYCACHEPREFIX: '' })
    expect(run.test('test_a').messages[0]).toContain('assert (2, 3) == (1, 1)')
  })
})

describe.runIf(hasPytest)('timeouts', () => {
  const SLEEPS = 'import time, pytest\ndef test_a(): time.sleep(600)\n'
  test.for([
    ['testTimeout', { test: 'testTimeout: 300' }, [], '', 300],
    [
      "a testTimeout that is Vitest's default",
      { test: 'testTimeout: 5000' },
      [],
      'timeout = 9',
      5000,
    ],
    ['--testTimeout', {}, ['--testTimeout', '310'], 'timeout = 9', 310],
    ["pytest-timeout's ini key, without that plugin", {}, [], 'timeout = 0.32', 320],
    [
      "pytest-timeout's ini key, with it",
      { pytest: "args: '-p pytest_timeout'" },
      [],
      'timeout = 0.33',
      330,
    ],
  ])('%s is enforced', async ([, config, args, ini, timeoutMs], { skip }) => {
    skip(Boolean(config.pytest) && spawnSync(python, ['-c', 'import pytest_timeout']).status !== 0)
    const run = await pytestProject(undefined, config)
      .write('pytest.ini', `[pytest]\n${ini as string}`)
      .write('test_a.py', SLEEPS)
      .run(args)
    expect(run.test('test_a').messages).toEqual([
      expect.stringContaining(`[ranks 0-1] Test timed out in ${Number(timeoutMs)}ms.`),
    ])
  })

  test("a slow import does not count, and Vitest's default does not apply", async () => {
    const source =
      'import time, pytest\ntime.sleep(1)\n@pytest.mark.timeout(0.8)\ndef test_a(): pass\ndef test_b(): time.sleep(5.5)'
    expect((await pytestProject(undefined).write('test_a.py', source).run()).states).toEqual({
      test_a: 'passed',
      test_b: 'passed',
    })
  })
})

describe.runIf(hasPytest)('debugging', () => {
  const SOURCE = 'import os\ndef test_a():\n    secret = 6 * 7\n    STOP\n'
  test.for([
    ['breakpoint()', 'breakpoint()', '', 0],
    ['--pdb', 'assert os.environ["RANK"] == "0"', "args: ['--pdb']", 1],
  ])("%s works on debugRank's terminal", async ([, stop, pytest, status]) => {
    const project = pytestProject(undefined, { pytest, options: 'debugRank: 1' }).write(
      'test_a.py',
      SOURCE.replace('STOP', stop),
    )
    const { child, printed, done } = project.vitest(['run', '--pool=nccl'], {}, { stdin: 'pipe' })
    await printed(/\(Pdb\)/)
    child.stdin.write('p secret, os.environ["RANK"]\n')
    await printed(/\(42, '1'\)/)
    child.stdin.end('c\n')
    expect((await done).status).toBe(status)
  })

  test('a breakpoint with no debugRank fails with the cure', async () => {
    const run = await pytestProject(undefined)
      .write('test_a.py', SOURCE.replace('STOP', 'breakpoint()'))
      .run()
    expect(run.test('test_a').messages[0]).toContain('Set debugRank')
  })

  test('wrap wraps Python', async () => {
    const project = pytestProject(undefined, {
      options: `wrap: ['sh', '-c', 'echo "$1" > wrapped; "$@"', 'sh']`,
    })
    const run = await project.write('test_a.py', 'def test_a(): pass').run()
    expect([run.status, existsSync(project.path('wrapped')) && project.read('wrapped')]).toEqual([
      0,
      `${python}\n`,
    ])
  })
})
