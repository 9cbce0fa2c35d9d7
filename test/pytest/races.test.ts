import { beforeAll, describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { ENV, run, suite } from '../support/plugin.ts'
import { bareProject, canRun, python } from '../support/python.ts'

const hasPyTorch = canRun('PyTorch', 'torch', 'pytest')

describe.runIf(hasPyTorch)('--nccl-races', () => {
  const shared = {}
  beforeAll(async () => {
    Object.assign(
      shared,
      await run(bareProject('pytest-values'), ['test_races.py', '--nccl-races=2']),
    )
  }, 400_000)

  test('fails a case that lacks a barrier, and gives the delay that shows it', () => {
    const { race, errors, attempts, reproduce } = shared.tests.test_has_no_barrier
    expect(race).toMatchObject({ isRace: true, failedUnder: expect.stringMatching(/^rank 0 late/) })
    expect(errors[0].message).toContain(`fails with ${race.failedUnder}.`)
    expect(reproduce).toContain(`VITEST_NCCL_RACES='${race.failedUnder}'`)
    expect(attempts).toBe(1)
    expect(shared.stdout).toMatch(/This is a race.*2 failed, 2 passed/s)
  })

  test('passes its twin, though the delays are longer than its timeout', () => {
    expect(shared.tests.test_has_a_barrier).toMatchObject({
      state: 'pass',
      race: { schedules: 2, isRace: false },
    })
  })

  test('runs a case that is exempt once', () => {
    expect(shared.tests.test_is_exempt.state).toBe('pass')
    expect(shared.tests.test_is_exempt.race).toBeUndefined()
  })

  test('does not call it a race if the case fails with no delay too', () => {
    const { race, errors } = shared.tests.test_cannot_run_twice
    expect(race.isRace).toBe(false)
    expect(errors[0].message).toContain('flaky or cannot run twice')
  })

  test('replays one schedule', async () => {
    const args = ['test_races.py', '-k', 'barrier']
    const env = { VITEST_NCCL_RACES: 'rank 0 late by 400ms after test_races.py:20' }
    const { states } = await run(bareProject('pytest-values'), args, env)
    expect(states).toEqual({ test_has_no_barrier: 'fail', test_has_a_barrier: 'pass' })
  })
})

describe.runIf(hasPyTorch)('a search', () => {
  const CHILDREN = `import tempfile, torch, torch.distributed as dist
def work(rank, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    began = time.monotonic()
    for _ in range(3):
        dist.barrier()
        dist.barrier()
    if rank == 0 and time.monotonic() - began > 0.8: os.abort()
def test_a():
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(work, (folder,), 2, start_method="fork")
if __name__ == "__main__": test_a()`

  test("delays a case's children", async () => {
    const flags = ['--nccl-gpus=2', '--nccl-races=1']
    const { tests } = await run(suite({ 'test_a.py': CHILDREN }), [], {}, { flags })
    expect(tests.test_a.race.isRace).toBe(true)
  })

  test('goes on after a schedule has cost the ranks their lives', async () => {
    const project = suite({
      'test_a.py': `import torch.distributed as dist
def test_a(world):
    dist.barrier()
    began = time.monotonic()
    for _ in range(3):
        dist.barrier()
        dist.barrier()
    if RANK == 1 and time.monotonic() - began > 0.8: os.abort()
def test_b(world): pass`,
    })
    const { tests } = await run(project, ['--nccl-races=1'])
    expect(tests.test_a).toMatchObject({ cause: { kind: 'crash' }, race: { isRace: true } })
    expect(tests.test_b.state).toBe('pass')
  })

  test('says so if a program has no point at which to be delayed', async () => {
    const project = suite({})
    const words = ['launch', '--nproc-per-node=2', '--races=1', '--', python, '-c', '']
    const { status, stdout, stderr } = await project.cli(words, ENV)
    expect(stdout + stderr).toContain('1 test could not be checked for races')
    expect(status).toBe(0)
    expect(readReport(project.path('.vitest-nccl')).worlds[0].setup.races).toBe(1)
  })
})
