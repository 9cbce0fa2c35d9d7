// Wrong programs that a backend lets pass, and right ones whose calls are hard to pair.
import { execFileSync, spawnSync } from 'node:child_process'
import { join } from 'node:path'
import getPort from 'get-port'
import { beforeAll, describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { repository } from '../support/native.ts'
import { backend } from '../support/project.ts'
import { bareProject, canRun, has, PYTHON_ENV, pytestProject, python } from '../support/python.ts'

const hasPyTorch = canRun('PyTorch', 'torch', 'pytest')

async function launch(ranks, command) {
  const project = bareProject('watched')
  const run = await project.cli(['launch', `--nproc-per-node=${ranks}`, ...command], PYTHON_ENV)
  const report = readReport(project.path('.vitest-nccl'))
  // PyTorch 2.4 never shows a reduction.
  const lost = (report.lostChecks ?? []).filter(({ code }) => code !== 'reductionUnseen')
  return { ...run, report, lost, errors: report.tests[0].errors.map(({ message }) => message) }
}

describe.runIf(hasPyTorch)('the cases of a pytest file', () => {
  let run
  let report
  beforeAll(async () => {
    const project = pytestProject('watched')
    run = await project.run(['test_calls'])
    report = readReport(project.path('.vitest-nccl'))
  })

  test('fail if a tensor is channels_last on one rank alone', () => {
    const { messages, output } = run.test('test_wrong_layout')
    expect(output).toContain('sums are wrong')
    expect(messages[0]).toMatch(/^\[rank 1\] the memory layout gives wrong values in call 1/)
    expect(messages[0]).toMatch(
      /rank 1 +all_reduce\(24 × float32.*channels_last\) +test_calls.py:\d+\n +\^ layout/,
    )
  })

  test.for(['test_same_layout', 'test_bytes'])('%s passes', (name) => {
    expect(run.test(name)).toMatchObject({ state: 'passed', messages: [] })
  })

  test('fail if floats are broadcast into integers', () => {
    expect(run.test('test_wrong_dtype_of_the_same_size').messages[0]).toContain('^ dtype')
  })

  test("may skip in the pool's own words", () => {
    expect(report.notRun).toEqual([])
    expect(run.stderr).toContain('1 test skipped: not run: needs InfiniBand')
  })

  test('say so if this PyTorch does not show their reductions', () => {
    const isHidden = backend === 'host' && report.worlds[0].pytest.torch.version.startsWith('2.4.')
    expect((report.lostChecks ?? []).map(({ code }) => code)).toEqual(
      isHidden ? ['reductionUnseen'] : [],
    )
  })
})

describe.runIf(hasPyTorch)("a receive that a module's fixture posts", () => {
  test('may get its send in the teardown, on the same ranks', async () => {
    const run = await pytestProject('watched').run(['test_posted.py'])
    expect(run.tests.map(({ state, meta }) => [state, meta.nccl.afterRestart])).toEqual(
      Array(2).fill(['passed', undefined]),
    )
    expect(run.status).toBe(0)
  })

  test('fails the file, and no case, if the processes end without its send', async () => {
    const run = await pytestProject('watched').run(['test_posted.py'], { NEVER_SENT: '1' })
    expect(Object.values(run.states)).toEqual(['passed', 'passed'])
    expect(run.suite('test_posted.py').messages[0]).toMatch(
      /^\[rank 1\] rank 1 finished without making the call that rank 0 made\n +rank 0 +recv\(2 × float32, from 1\)/,
    )
  })
})

describe.runIf(hasPyTorch)('a launched program', () => {
  test('fails if it all-reduces a strided view', async () => {
    const { errors, stdout } = await launch(2, [python, 'program.py', 'wrong_strides'])
    expect(stdout).not.toContain('sums [0.0, 4.0, 8.0, 12.0]')
    expect(errors[0]).toMatch(/^\[ranks 0-1\] the memory layout .* not dense.*strides \[2\]/s)
  })

  test.for([
    ['first_rank_leaves', 3],
    ['world_made_again', 2],
    ['splits_spelled_out', 3],
    ['mesh_after_group', 4],
  ])('passes as %s, with all its calls checked', async ([name, ranks]) => {
    const { errors, lost } = await launch(ranks, [python, 'program.py', name])
    expect(errors).toEqual([])
    expect(lost).toEqual([])
  })

  test('passes if a call completed that has no partner, and says that it was not checked', async () => {
    const { errors, lost } = await launch(2, [python, 'program.py', 'call_past_the_hook'])
    expect(errors).toEqual([])
    expect(lost).toEqual([
      { code: 'groupsUnknown', message: expect.stringContaining("on 'world' were not checked") },
    ])
  })

  test('passes if its group is reconfigured from 3 ranks to 2', async ({ skip }) => {
    const check = spawnSync(python, ['-c', 'from torch.distributed import _reconfigure'])
    skip(check.status !== 0, 'This PyTorch cannot reconfigure a group')
    const { errors, lost } = await launch(3, [python, 'program.py', 'reconfigured'])
    expect(errors).toEqual([])
    expect(lost).toEqual([
      { code: 'groupsUnknown', message: expect.stringContaining('reconfigured') },
    ])
  })

  test('is watched though a script replaces PYTHONPATH', async () => {
    const { errors } = await launch(2, [
      'env',
      'PYTHONPATH=.',
      python,
      'program.py',
      'wrong_strides',
    ])
    expect(errors[0]).toContain('memory layout')
  })

  test('says that it was not watched under python -I', async () => {
    const { status, lost, stderr } = await launch(2, [python, '-I', 'program.py', 'wrong_strides'])
    expect(status).toBe(0)
    expect(lost.map(({ code }) => code)).toEqual(['pythonNotProbed'])
    expect(stderr).toContain("Warning: A Python imported PyTorch without the pool's probe")
  })

  test('fails for calls that differ while it fills the disk of outputDir', ({ skip }) => {
    const project = bareProject('watched')
    const mount = 'mkdir -p small && mount -t tmpfs -o size=2m tmpfs small && exec "$@"'
    const inNamespace = (...command) =>
      spawnSync('unshare', ['-rm', 'sh', '-c', mount, 'sh', ...command], {
        cwd: project.root,
        encoding: 'utf8',
        env: {
          PATH: process.env.PATH,
          ...PYTHON_ENV,
          VITEST_NCCL_OUTPUT_DIR: project.path('small'),
        },
      })
    skip(
      backend !== 'host' || inNamespace('true').status !== 0,
      'It needs Gloo, and a mount namespace',
    )
    const cli = join(repository, 'dist/src/frontends/cli/main.js')
    const command = [python, 'program.py', 'wrong_dtype_on_a_full_disk']
    const { status, stderr } = inNamespace(
      process.execPath,
      cli,
      'launch',
      '--nproc-per-node=2',
      ...command,
    )
    expect(stderr).toMatch(/ranks disagree on call 3 .*\^ dtype/s)
    expect(status).toBe(1)
  })

  test('says that it did not see a child whose environment was cleared', async () => {
    const project = bareProject('watched')
    const run = `env RANK=$0 LOCAL_RANK=0 WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=$1 GLOO_SOCKET_IFNAME=lo "$2" program.py call_past_the_hook`
    const script = `sh -c '${run}' 0 "$0" "$1" & env -i sh -c '${run}' 1 "$0" "$1"; wait`
    const port = `${await getPort()}`
    expect(
      (
        await project.cli(
          [
            'launch',
            'sh',
            '-c',
            script,
            port,
            execFileSync(python, ['-c', 'import sys; print(sys.executable, end="")']).toString(),
          ],
          PYTHON_ENV,
        )
      ).status,
    ).toBe(0)
    expect(readReport(project.path('.vitest-nccl')).lostChecks).toContainEqual({
      code: 'ranksUnseen',
      message: expect.stringContaining('did not see rank 1'),
    })
  })
})

describe.runIf(hasPyTorch && has('mpi4py'))(
  'a suite that uses MPI, on ranks that no mpiexec started',
  () => {
    test('fails, with the cure', async () => {
      const run = await pytestProject('watched').run(['test_mpi'])
      expect(run.status).toBe(1)
      expect(run.suite('test_mpi.py').messages).toEqual([
        expect.stringMatching(/MPI_COMM_WORLD had one member and not 2.*pass --nccl-mpi/),
      ])
    })

    test('passes if only an installed package looks for MPI, and says so', async () => {
      const project = pytestProject(undefined)
        .write('site-packages/looks.py', 'from mpi4py import MPI')
        .write('test_a.py', 'import looks\ndef test_a():\n    pass')
      const run = await project.run([], { PYTHONPATH: project.path('site-packages') })
      expect(run.status).toBe(0)
      expect(readReport(project.path('.vitest-nccl')).lostChecks).toMatchObject([
        { code: 'mpiAlone' },
      ])
    })
  },
)
