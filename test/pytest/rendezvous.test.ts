import { describe, expect, test } from 'vitest'
import { canRun, pytestProject } from '../support/python.ts'

describe.runIf(canRun('PyTorch', 'torch', 'pytest'))(
  "a rank that is early for rank 0's store",
  () => {
    test('connects once it listens', async () => {
      // With its clock stopped, only the open port can end rank 1's wait.
      const project = pytestProject().write(
        'test_a.py',
        `import os, pathlib, time
import torch.distributed as dist
from _vitest_nccl.probe import store

def test_a():
    is_waiting = pathlib.Path("is-waiting")
    store._now = lambda: 0
    store._sleep = lambda seconds: (is_waiting.touch(), time.sleep(seconds))
    while os.environ["RANK"] == "0" and not is_waiting.exists():
        time.sleep(0.01)
    dist.init_process_group("gloo")
    dist.barrier()
    dist.destroy_process_group()`,
      )
      expect((await project.run()).states).toEqual({ test_a: 'passed' })
    })
  },
)
