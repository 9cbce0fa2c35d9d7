import { spawnSync } from 'node:child_process'
import { copyFileSync, existsSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { readJunitFile } from '../../src/shared/parsers/junit.ts'
import { repository } from '../support/native.ts'
import { backend } from '../support/project.ts'
import { bareProject, canRun, PYTHON_ENV, python } from '../support/python.ts'

const has = (module) => spawnSync(python, ['-c', `import ${module}`]).status === 0

function suite() {
  return bareProject(undefined)
    .write('pytest.ini', '[pytest]\ntestpaths = tests\nmarkers = slow')
    .write(
      'lib.py',
      'def half(rank):\n    if rank:\n        return 1\n    return 0\n\ndef unused():\n    return 2\n',
    )
    .write(
      'tests/conftest.py',
      'collect_ignore = ["test_ignored.py"]\ndef pytest_addoption(parser): parser.addoption("--data")',
    )
    .write('tests/test_ignored.py', 'def test_ignored(): assert 0')
    .write(
      'tests/test_a.py',
      'import os, pytest, lib\n@pytest.mark.slow\ndef test_ring(): lib.half(int(os.environ["RANK"]))\nclass TestTree:\n    @pytest.mark.parametrize("n", [1, 2])\n    def test_n(self, n): pass',
    )
    .write(
      'tests/sub [1]/b_test.py',
      'import os, pytest\ndef test_fails(): assert os.environ["RANK"] == "0"\ndef test_skips(): pytest.skip("no")',
    )
}

async function pytest(project, args, env) {
  const ended = await project.cli(['pytest', '--nproc-per-node', '2', ...args], {
    ...PYTHON_ENV,
    ...env,
  })
  const report = readReport(project.path('.vitest-nccl'))
  return {
    ...ended,
    report,
    ran: report.tests.map(({ nodeId, state }) => `${nodeId.replace(/.*\//, '')} ${state}`),
  }
}

describe.runIf(canRun('pytest', 'pytest'))('vitest-nccl pytest', () => {
  const TREE = ['test_a.py::TestTree::test_n[1] pass', 'test_a.py::TestTree::test_n[2] pass']

  test('loads conftest.py in each rank, and nowhere else', async () => {
    const project = suite().write('conftest.py', 'with open("loads", "a") as f: f.write("+")')
    const { ran } = await pytest(project, ['--data=x', 'tests/test_a.py::test_ring'])
    expect(ran).toEqual(['test_a.py::test_ring pass'])
    expect(project.read('loads')).toBe('++')
  })

  test("finds files by pytest's rules, merges JUnit, and writes nothing else", async () => {
    const project = suite()
    const before = readdirSync(project.root, { recursive: true })
    const { status, ran } = await pytest(project, ['--junitxml', 'out/j.xml'])
    expect(ran.toSorted()).toEqual([
      'b_test.py::test_fails fail',
      'b_test.py::test_skips skip',
      ...TREE,
      'test_a.py::test_ring pass',
    ])
    expect(status).toBe(1)
    expect(readJunitFile(project.path('out/j.xml'))).toEqual(
      expect.arrayContaining([
        expect.objectContaining({
          suite: expect.stringMatching(/tests.test_a.TestTree$/),
          name: 'test_n[2]',
          state: 'pass',
        }),
        expect.objectContaining({
          name: expect.stringMatching(/test_fails$/),
          state: 'fail',
          message: expect.stringContaining('[rank 1]'),
        }),
      ]),
    )
    const made = readdirSync(project.root, { recursive: true }).filter(
      (name) => !before.includes(name),
    )
    expect(made.filter((name) => !/^(\.vitest-nccl|\.pytest_cache|out|leases)/.test(name))).toEqual(
      [],
    )
  })

  test.for([
    [['tests', '-k', 'ring'], ['test_a.py::test_ring pass']],
    [['-m', 'not slow', 'tests/test_a.py'], TREE],
    [
      ['tests/test_a.py::TestTree::test_n[2]', 'tests/test_a.py::test_ring'],
      [TREE[1], 'test_a.py::test_ring pass'],
    ],
    [['--data', 'tests/test_a.py', 'tests/test_a.py', '-qk', 'Tree'], TREE],
    [['--', 'tests/test_a.py::TestTree'], TREE],
  ])('%j selects as in pytest', async ([args, expected]) => {
    expect(await pytest(suite(), args)).toMatchObject({ status: 0, ran: expected })
  })

  test.for([
    [['-k', 'nothing'], 5, /No case passed/],
    [['-k', 'skips'], 5, /No case passed/],
    [['tests/missing.py'], 4, /not found: tests\/missing.py/],
    [['tests/test_a.py::missing'], 4, /not found: .*test_a.py::missing/],
    [['--nonsense'], 4, /unrecognized arguments: --nonsense/],
  ])('%j exits with %i, and leaves no earlier JUnit file', async ([args, expected, message]) => {
    const project = suite().write('j.xml', '<testsuite><testcase name="old"/></testsuite>')
    const { status, stderr, report } = await pytest(project, [...args, '--junitxml=j.xml'])
    expect(stderr).toMatch(message)
    expect(status).toBe(expected)
    expect(report.status).toBe('failed')
    expect(existsSync(project.path('j.xml')) ? project.read('j.xml') : '').not.toContain('"old"')
  })

  test('--timeout and --retry are ours', async () => {
    const project = suite().write('test_slow.py', 'import time\ndef test_slow(): time.sleep(600)')
    const { report } = await pytest(project, ['test_slow.py', '--timeout', '0.2', '--retry=1'])
    expect(report.tests).toMatchObject([
      {
        attempts: 2,
        cause: { kind: 'timeout' },
        reproduce: expect.stringContaining('--timeout=0.2'),
      },
    ])
  })

  test('--watch reruns', async ({ onTestFinished }) => {
    const project = suite()
    const main = join(repository, 'dist/src/frontends/cli/main.js')
    const { child, printed, done } = project.start(
      [main, 'pytest', '--nproc-per-node=2', '--watch', '-s', '-k', 'ring'],
      PYTHON_ENV,
    )
    onTestFinished(() => child.kill() && done)
    await printed(/Waiting for file changes/)
    project.write('lib.py', 'def half(rank): print("edited", rank)')
    await printed(/edited 1/)
    project.write('tests/new/below/test_new.py', 'def test_ring_too(): print("in a new folder")')
    await printed(/in a new folder/)
  })

  test.runIf(has('xdist'))("xdist's -n runs each case once on every rank", async () => {
    const { ran, stderr } = await pytest(suite(), ['-p', 'xdist.plugin', '-n', '2', '-k', 'Tree'])
    expect(ran).toEqual(TREE)
    expect(stderr).not.toContain('Warning')
  })

  test.runIf(has('pytest_cov'))(
    '--cov is merged over the ranks, and its threshold counts',
    async () => {
      const args = [
        '-p',
        'pytest_cov.plugin',
        '--cov',
        'lib',
        '--cov-report',
        'term-missing',
        'tests/test_a.py',
      ]
      const passed = await pytest(suite(), [...args, '--cov-fail-under=80'])
      expect(passed.stdout).toMatch(/lib.py +6 +1 +83% +7\n/)
      expect(passed.status).toBe(0)
      expect(await pytest(suite(), [...args, '--cov-fail-under=90'])).toMatchObject({
        status: 1,
        report: { status: 'failed' },
      })
    },
  )

  test("repro takes the interpreter and pytest's arguments only with --trust", async () => {
    const project = suite().write(
      'tests/test_data.py',
      'def test_data(request): assert not request.config.getoption("data")',
    )
    await pytest(project, ['tests/test_data.py', '--data', 'x'])
    const repro = (...args) =>
      project.cli(['repro', '.vitest-nccl/report.json', ...args], PYTHON_ENV)
    expect((await repro()).stdout).toMatch(
      /pytest's arguments +--data x +none +not taken.*Reproduced 0 of 1/s,
    )
    expect((await repro('--trust')).stdout).toContain('Reproduced 1 of 1')
  })

  test('the doctor names the Python that would be used', async () => {
    const { stdout } = await suite().cli(['doctor'], PYTHON_ENV)
    const nccl = backend === 'nccl' ? 'loads NCCL 2' : '(has no NCCL|loads NCCL 2)'
    expect(stdout).toMatch(
      new RegExp(
        `Python: 3\\.\\d+.*, with pytest \\d.* and (no PyTorch|PyTorch 2.*, which ${nccl})`,
      ),
    )
  })
})

describe.runIf(canRun('PyTorch', 'torch', 'pytest'))('with PyTorch', () => {
  test('-k goes by ids that come from the group which a conftest.py makes', async () => {
    const project = suite()
      .write('conftest.py', 'import torch.distributed as dist\ndist.init_process_group("gloo")')
      .write(
        'tests/test_ids.py',
        'import pytest, torch.distributed as dist\n@pytest.mark.parametrize("name", [dist.get_backend()])\ndef test_id(name): assert 0',
      )
    expect(await pytest(project, ['-k', 'gloo or ring'])).toMatchObject({
      status: 1,
      ran: ['test_a.py::test_ring pass', 'test_ids.py::test_id[gloo] fail'],
    })
  })

  test('twenty failures on a wrapped group are one cause, and bisect finds the variable', {
    timeout: 400_000,
  }, async () => {
    const project = bareProject(join(repository, 'examples/pytest'))
    expect((await pytest(project, ['test_subgroup_backend.py'])).status).toBe(0)
    copyFileSync(project.path('.vitest-nccl/report.json'), project.path('good.json'))
    const { stderr } = await pytest(project, ['test_subgroup_backend.py'], {
      TORCH_DISTRIBUTED_DEBUG: 'DETAIL',
      NCCL_BUFFSIZE: '4194304',
    })
    expect(stderr).toMatch(
      /20 failures, with 1 cause:\n {2}20 × error: TypeError: \[ranks 0-1\] Backend is not .*\n(.*\n)? +Group 'solo' is \S+_ProcessGroupWrapper, wrapping/,
    )
    const reports = ['good.json', '.vitest-nccl/report.json']
    expect((await project.cli(['diff', ...reports])).stdout).toMatch(
      /backend of group .*_ProcessGroupWrapper/,
    )
    const { stdout, status } = await project.cli(
      ['bisect', ...reports, '--runs=1', '--json'],
      PYTHON_ENV,
    )
    expect(status).toBe(0)
    expect(stdout).toContain('variable TORCH_DISTRIBUTED_DEBUG')
    expect(stdout).not.toContain('NCCL_BUFFSIZE')
  })
})
