import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { repository } from '../support/native.ts'
import { bareProject, canRun, PYTHON_ENV, python } from '../support/python.ts'

const examples = () => bareProject(join(repository, 'examples'))

describe.runIf(canRun('PyTorch', 'torch', 'pytest'))('on one GPU', () => {
  test('the examples that start their own ranks pass', async () => {
    const project = examples()
    const files = ['pytest/test_spawn.py', 'pytest/test_torchrun.py']
    const run = await project.cli(['pytest', '--gpus=2', ...files], PYTHON_ENV)
    expect(run.stderr).toContain('3 of 3 executed cases ran on more than one rank')
    expect(run.status).toBe(0)
    expect(readReport(project.path('.vitest-nccl')).worlds[0]).toMatchObject({
      backend: 'nccl',
      virtualGpus: 2,
    })
  })

  test('launch runs a script that spawns its own ranks', async () => {
    const project = examples().write(
      'pytest/script.py',
      `import pathlib, test_spawn
if __name__ == "__main__":
    test_spawn.test_on_every_gpu(test_spawn.check_gradients, pathlib.Path.cwd())`,
    )
    const run = await project.cli(['launch', '--gpus=2', python, 'pytest/script.py'])
    expect(run).toMatchObject({ status: 0, stderr: expect.stringContaining('2 virtual GPUs on 1') })
    expect(readReport(project.path('.vitest-nccl')).tests[0].programs).toMatchObject([{ ranks: 2 }])
  })

  test.for([
    ['torch.empty(1 << 42, device="cuda:1")', 'They share the memory of the real one'],
    [
      'torch.cuda.nccl.all_reduce([torch.ones(1, device=f"cuda:{i}") for i in (0, 1)])',
      'NCCL refuses one process that drives several virtual GPUs',
    ],
  ])('%s gets its cause and its cure', async ([code, cure]) => {
    const program = [python, '-c', `import torch, torch.cuda.nccl; ${code}`]
    const run = await bareProject().cli(['launch', '--gpus=2', ...program])
    expect(run).toMatchObject({ status: 1, stderr: expect.stringContaining(cure) })
  })
})
