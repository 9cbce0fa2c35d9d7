import { beforeAll, describe, expect, test } from 'vitest'
import { ENV, run, suite } from '../support/plugin.ts'
import { backend } from '../support/project.ts'
import { bareProject, canRun, python } from '../support/python.ts'

const hasPyTorch = canRun('PyTorch', 'torch', 'pytest')

/** Runs pytest once, for all the tests of the suite that calls this. */
function runOnce(...args) {
  const shared = {}
  beforeAll(async () => {
    Object.assign(shared, await run(bareProject('pytest-values'), args, {}, { flags: [] }))
  }, 400_000)
  return shared
}

describe.runIf(hasPyTorch)('a buffer in flight', () => {
  const shared = runOnce('test_buffers.py', '--nccl-ranks=2', '--nccl-sanitize')

  test.for([
    [
      'test_wrong_write_before_the_wait',
      '[ranks 0-1] div_ at test_buffers.py:19 wrote to the output of the asynchronous all_reduce at test_buffers.py:18',
    ],
    [
      'test_wrong_read_with_no_wait_on_one_rank',
      '[rank 1] sum at test_buffers.py:33 read the output of the asynchronous all_reduce at test_buffers.py:30',
    ],
    ['test_wrong_write_through_a_view', '[ranks 0-1] zero_ at test_buffers.py:39 wrote to'],
    [
      'test_wrong_write_to_what_is_sent',
      '[rank 0] zero_ at test_buffers.py:67 wrote to the input of the asynchronous send',
    ],
    ['test_wrong_read_by_index', '[ranks 0-1] index at test_buffers.py:112 read the output'],
    [
      'test_wrong_second_call_on_another_group',
      '[ranks 0-1] all_reduce at test_buffers.py:125 wrote to the output of the asynchronous all_reduce at test_buffers.py:124',
    ],
  ])('fails %s with both lines', ([name, message]) => {
    const { errors, reproduce } = shared.tests[name]
    expect(errors).toMatchObject([
      { name: 'BufferInFlightError', message: expect.stringContaining(message) },
    ])
    expect(reproduce).toContain('VITEST_NCCL_SANITIZE=true')
  })

  test("fails a group's second call only on Gloo, since NCCL runs them in order", () => {
    expect(shared.states.test_second_call_of_the_group).toBe(backend === 'nccl' ? 'pass' : 'fail')
  })

  test('fails no correct case, and loses no check', () => {
    const others = Object.entries(shared.states).filter(([name]) => !/wrong|second_call/.test(name))
    expect(others.filter(([, state]) => state !== 'pass')).toEqual([])
    expect(others).toHaveLength(12)
    expect(shared.report.lostChecks?.filter(({ code }) => code === 'hookLost') ?? []).toEqual([])
  })

  test('is not looked for by default', async () => {
    const { status } = await run(bareProject('pytest-values'), ['-k', 'before_the_wait'])
    expect(status).toBe(0)
  })

  test("fails a launched program's children", async () => {
    const project = suite({
      'a.py': `import torch, torch.distributed as dist
def work(rank):
    dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/store", rank=rank, world_size=2)
    x = torch.ones(4)
    call = dist.all_reduce(x, async_op=True)
    if rank == 1: x.mul_(2)
    call.wait()
torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")`,
    })
    const { status, stderr } = await project.cli(
      ['launch', '--sanitize', '--', python, 'a.py'],
      ENV,
    )
    expect(stderr).toMatch(/rank 1.* mul_ at a.py:8 wrote to the output/)
    expect(status).toBe(1)
  })
})

describe.runIf(hasPyTorch)('training', () => {
  const shared = runOnce('test_training.py', '--nccl-ranks=3', '--nccl-sanitize')

  test('a failure names the rank that first put a NaN into a call', () => {
    expect(shared.tests.test_sample_is_nan.errors[0].message).toContain(
      'Rank 2 was the first to put a NaN into a call: all_reduce at test_training.py:26, in its call number 3 at that line.',
    )
  })

  test('a NaN fails no test, and nor does a drift', () => {
    const failed = Object.keys(shared.states).filter((name) => shared.states[name] !== 'pass')
    expect(failed).toEqual(['test_sample_is_nan'])
  })

  test('only replicas that drift get a warning, with the parameter and the step', () => {
    expect(shared.report.warnings.filter((each) => each.includes('drifted'))).toEqual([
      expect.stringMatching(
        /DDP's parameter weight differs between ranks \d and \d after step 1 of the optimizer, at test_training.py:27/,
      ),
      expect.stringMatching(/DTensor parameter number 0, of shape \[2\], differs .* step 1 /),
    ])
  })
})

test.runIf(hasPyTorch)('wrong values have the summary suggest both modes, once', async () => {
  const project = suite({
    'test_a.py': `import torch
@pytest.mark.parametrize("n", [1, 2])
def test_a(n): torch.testing.assert_close(torch.ones(2), torch.zeros(2))`,
  })
  const { stdout, stderr } = await run(project)
  expect((stdout + stderr).match(/--nccl-races 4 .* --nccl-sanitize/g)).toHaveLength(1)
})
