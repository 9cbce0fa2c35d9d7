import { describe, expect, test } from 'vitest'
import { hasBrowser, openReport } from '../support/browser.ts'
import { bareProject, canRun, PYTHON_ENV } from '../support/python.ts'

describe.runIf(hasBrowser && canRun('PyTorch', 'torch', 'pytest'))('a pytest run', () => {
  test("shows the user's frames, and where the ranks' calls part", async () => {
    const project = bareProject().write(
      'test_a.py',
      `import torch
import torch.distributed as dist

def test_layer(world):
    torch.nn.Sequential(torch.nn.Linear(2, 2))(torch.ones(3))

def test_dtype(world):
    dist.barrier()
    dist.all_reduce(torch.ones(2, dtype=[torch.int32, torch.float32][world.rank()]))
`,
    )
    await project.cli(['pytest', '--nproc-per-node=2'], {
      ...PYTHON_ENV,
      VITEST_NCCL_BACKEND: 'host',
    })
    const { open, texts } = await openReport(project)
    await open('test_layer')
    expect(await texts('.frames > *:not(details), .frames summary')).toEqual([
      expect.stringMatching(/^at torch\/nn\/modules\/linear.py:\d+ in forward$/),
      expect.stringMatching(/^\d+ frames of libraries$/),
      'at test_a.py:5 in test_layer',
    ])
    await open('test_dtype')
    expect(await texts('.parting + tr td')).toEqual(
      ['int32', 'float32'].map((dtype) =>
        expect.stringMatching(`^2 all_reduce\\(2 × ${dtype}.*world · test_a.py:9`),
      ),
    )
  })
})
