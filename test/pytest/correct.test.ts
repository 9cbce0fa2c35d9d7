import { describe, expect, test } from 'vitest'
import { backend } from '../support/project.ts'
import { canRun, pytestProject } from '../support/python.ts'

describe.runIf(canRun('PyTorch', 'torch', 'pytest'))('call checking', () => {
  test('raises no false alarm', { timeout: 400_000 }, async () => {
    const run = await pytestProject('pytest').run(['test_correct'])
    expect(
      [...run.tests, ...run.suites].flatMap(({ name, messages }) =>
        messages.map((each) => `${name}: ${each}`),
      ),
    ).toEqual([])
    expect(run.status).toBe(0)
    const skipped = run.tests.filter(
      ({ state, name }) => state !== 'passed' && name !== 'test_fsdp2',
    )
    expect(skipped.map(({ name }) => name)).toEqual(
      backend === 'nccl' ? [] : ['test_cuda_graph', 'test_uneven_all_gather'],
    )
    expect(run.test('test_fsdp2').state === 'passed' || run.stderr.includes('PyTorch 2.4.')).toBe(
      true,
    )
    // Only the two cases that disagree on purpose cost a restart.
    expect(run.tests.filter(({ meta }) => meta.nccl.afterRestart).map(({ name }) => name)).toEqual([
      'test_expects_a_timeout',
      'test_last',
    ])
    expect(run.stderr).toContain('test_expects_a_timeout passed, but only because a call raised')
    expect(run.stderr).not.toContain('not watched')
  })

  const MISMATCH = `import torch, torch.distributed as dist
def test_sum(total, rank):
    total(0, torch.int32 if rank else torch.float32)
`

  test.for([
    ['checkCalls is off', 'checkCalls: false', '', 'checkCalls is off, so no calls were watched'],
    [
      "PyTorch's private parts have moved",
      '',
      'import torch\ndel torch._C._dispatch_keyset_full_after\n',
      "PyTorch's calls were not watched, because this release has no torch._C._dispatch_keyset_full_after",
    ],
  ])('cases still run when %s, and the summary says so', async ([, options, before, said]) => {
    const run = await pytestProject('pytest', { options })
      .write('test_a.py', before + MISMATCH)
      .run(['test_a.py'])
    expect(run.states).toEqual({ test_sum: 'passed' })
    expect(run.stderr).toContain(said)
  })

  test("works on a suite's own group, made as it is imported, at three ranks", async () => {
    const project = pytestProject(undefined, { pytest: 'grace: 1000' }).write(
      'test_a.py',
      `# @nccl-world-size 3
import threading, time
import pytest, torch, torch.distributed as dist
dist.init_process_group("gloo")
rank = dist.get_rank()

def test_odd_root():
    dist.broadcast(torch.ones(1), 1 if rank == 2 else 0)

def test_waits_in_the_store():
    assert rank != 1, "never sets it"
    dist.distributed_c10d._get_default_store().wait(["key"])
    
@pytest.mark.timeout(1)
def test_threads():
    try:
        assert rank != 2, "being handled"
    finally:
        if rank == 2:
            worker = threading.Thread(target=lambda: time.sleep(600))
            worker.start()
            worker.join()
`,
    )
    const run = await project.run()
    expect(run.test('test_odd_root').messages[0]).toMatch(/^\[rank 2\] ranks disagree.*\^ root/s)
    expect(run.test('test_waits_in_the_store').ranks).toEqual(['blocked', 'fail', 'blocked'])
    const [hang] = run.test('test_threads').messages
    expect(hang).toMatch(
      /^\[rank 2\] Test timed out.*and in another thread:\n +test_a.py:20 in <lambda>/s,
    )
    if (!run.stderr.includes('Python 3.9.'))
      expect(hang).toContain('Still in flight on rank 2: AssertionError: being handled')
    const listed = await project.vitest(['list', '--pool=nccl']).done
    expect(listed.stdout).toContain('test_a.py > test_odd_root\n')
  })
})
