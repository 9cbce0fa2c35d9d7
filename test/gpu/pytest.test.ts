// FIXED_NCCL names NCCL 2.32.3 or later, which PyTorch must not have brought itself.
import { realpathSync } from 'node:fs'
import { expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { canRun, pytestProject } from '../support/python.ts'

const { FIXED_NCCL } = process.env

test.runIf(FIXED_NCCL && canRun('PyTorch', 'torch', 'pytest'))(
  'the named library is the one that a pytest file calls',
  async () => {
    const project = pytestProject('pytest').write(
      'test_a.py',
      'def test_sum(total):\n    assert total(1) == 2\n',
    )
    const run = await project.run(['test_a.py'], { VITEST_NCCL_LIBRARY: FIXED_NCCL })
    expect(run.states).toEqual({ test_sum: 'passed' })
    expect(readReport(project.path('.vitest-nccl')).worlds[0].pytest.libraries).toEqual([
      {
        path: expect.stringContaining(realpathSync(FIXED_NCCL)),
        version: expect.stringMatching(/^2\.3\d/),
      },
    ])
  },
)

test.runIf(canRun('PyTorch', 'torch', 'pytest'))(
  "the watchdog's abort is blamed on the rank that kept the call waiting",
  async () => {
    const project = pytestProject('pytest').write(
      'test_a.py',
      `import datetime, time, torch, torch.distributed as dist
def test_waits(world, device, rank):
    group, x = dist.new_group(timeout=datetime.timedelta(seconds=3)), torch.ones(1, device=device)
    dist.all_reduce(x, group=group)
    time.sleep(1000 * rank)
    dist.all_reduce(x, group=group)
    x.item()`,
    )
    const run = await project.run(['test_a.py'], { TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC: '100' })
    expect(run.test('test_waits')).toMatchObject({
      ranks: ['blocked', 'fail'],
      messages: [expect.stringMatching(/^\[rank 1\] .*timeout of 3000ms.*test_a.py:5 /s)],
    })
  },
)
