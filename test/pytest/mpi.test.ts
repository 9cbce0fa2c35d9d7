// --nccl-mpi. MPI_PYTHONS can name several interpreters, each with the mpi4py of another MPI.

import { readdirSync } from 'node:fs'
import { beforeAll, describe, expect, test } from 'vitest'
import { ENV, run, start, suite } from '../support/plugin.ts'
import { descendantsOf, isAlive } from '../support/processes.ts'
import { bareProject, has, pytestProject, python } from '../support/python.ts'

const pythons = process.env.MPI_PYTHONS?.split(':') ?? (has('mpi4py', 'pytest') ? [python] : [])
const MPI_ENV = { OMPI_ALLOW_RUN_AS_ROOT: '1', OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: '1' }
const OF_MPI = /^(ompi|vader_segment|sm_segment|mpich|pmix|prte)/
const WORLD = 'from mpi4py import MPI\ndef test_a(): assert MPI.COMM_WORLD.size == 2'

describe.for(pythons)('an mpi4py suite on %s', (program) => {
  const how = { program, flags: ['--nccl-ranks=2', '--nccl-mpi'] }
  let project
  let result
  beforeAll(async () => {
    project = bareProject('pytest-mpi').write('tmp/.keep', '')
    const env = { ...MPI_ENV, VITEST_NCCL_GRACE: '300', TMPDIR: project.path('tmp') }
    result = await run(project, ['test_mpi.py', '--nccl-timeout=20'], env, how)
  })
  const messageOf = (name) => result.tests[name].errors[0].message

  test.for(['test_world', 'test_gets_no_stale_message', 'test_world_afterwards'])(
    '%s passes',
    (name) => expect(result.states[name], result.stdout).toBe('pass'),
  )

  test.for([
    ['test_fails_alike', { kind: 'assertion', ranks: [0, 1] }],
    ['test_fails_while_peer_waits', { kind: 'assertion', ranks: [1] }],
    ['test_crashes', { kind: 'crash', ranks: [1] }],
    ['test_hangs', { kind: 'timeout', ranks: [1] }],
    ['test_returns_early', { kind: 'timeout', ranks: [1] }],
    ['test_aborts', { kind: 'crash', ranks: [1] }],
  ])('%s has the cause %j', ([name, cause]) => {
    expect(result.tests[name].cause, messageOf(name)).toEqual(cause)
  })

  test('keeps ranks that have failed alike', () => {
    expect(messageOf('test_fails_alike')).not.toContain('killed')
  })

  test("shows the call of MPI's in which a peer waits", () => {
    expect(messageOf('test_fails_while_peer_waits')).toMatch(
      /Python stack of rank 0, innermost first:\n +MPI\w*\n +test_mpi.py:\d+ in test_fails_while/,
    )
    expect(messageOf('test_hangs')).toMatch(/rank 0 +inside MPI/)
  })

  test('shows the line and the code of an MPI_Abort', () => {
    expect(messageOf('test_aborts')).toMatch(
      /in test_aborts\n.*MPI_Abort was called with the error code 7/s,
    )
  })

  test("leaves none of MPI's files", () => {
    expect(readdirSync(project.path('tmp')).filter((name) => OF_MPI.test(name))).toEqual([])
  })

  test('repro makes an MPI world again', async () => {
    expect(result.tests.test_fails_alike.reproduce).toContain(' --nccl-mpi ')
    const words = ['repro', '.vitest-nccl/report.json', '--test=fails_alike']
    const { stdout } = await project.cli(words, { ...ENV, ...MPI_ENV, VITEST_NCCL_PYTHON: program })
    expect(stdout).toContain('assert 2 == 3')
  })

  test('leaves no process when pytest is killed', async () => {
    const waiting = suite({
      'test_a.py': `${WORLD}\ndef test_b(): print("waits"); MPI.COMM_WORLD.recv()`,
    })
    const { child, printed, done } = start(waiting, ['-s'], MPI_ENV, how)
    await printed(/waits/)
    const family = descendantsOf(child.pid)
    child.kill('SIGKILL')
    await done
    await expect.poll(() => family.filter(isAlive), { timeout: 20_000 }).toEqual([])
  })

  test.for([
    ['no-such-mpiexec', /no-such-mpiexec could not be run: .*\nName your MPI's launcher with/],
    [
      'sh -c "echo no slots >&2; exit 3"',
      /sh exited with status 3, and had started 0 of 2 ranks. Its last output:\n +no slots/,
    ],
    [
      `sh -c 'shift; PMI_ID=0 "$@" & PMI_ID=1 "$@"'`,
      /had one member and not 2, so sh belongs to another MPI than the suite loads/,
    ],
  ])('explains the launcher %s', async ([launcher, message]) => {
    const env = { ...MPI_ENV, VITEST_NCCL_MPIEXEC: launcher }
    const { status, stdout } = await run(suite({ 'test_a.py': WORLD }), [], env, how)
    expect(stdout).toMatch(message)
    expect(status).not.toBe(0)
  })

  test('runs under Vitest with pytest.mpi', async () => {
    const own = pytestProject(undefined, { pytest: 'mpi: true' }).write('test_a.py', WORLD)
    const { states } = await own.run([], { ...MPI_ENV, VITEST_NCCL_PYTHON: program })
    expect(states).toEqual({ test_a: 'passed' })
  })
})

test.runIf(pythons.length === 0)('mpi4py is not here', ({ skip }) =>
  skip('MPI_PYTHONS can name an interpreter that has it'),
)
