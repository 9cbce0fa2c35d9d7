import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { buildOnNccl, repository } from '../support/native.ts'
import { bareProject, canRun, has, PYTHON_ENV, python } from '../support/python.ts'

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
      "needs NCCL 2.30.3 or later and sharing: 'p2p'",
    ],
  ])('%s gets its cause and its cure', async ([code, cure]) => {
    const program = [python, '-c', `import torch, torch.cuda.nccl; ${code}`]
    const run = await bareProject().cli(['launch', '--gpus=2', ...program])
    expect(run).toMatchObject({ status: 1, stderr: expect.stringContaining(cure) })
  })
})

test('a program can make its calls on device 1, through the runtime, the driver and NVML', async () => {
  const program = buildOnNccl('device-calls.cc', '-lcuda', '-lnvidia-ml', '-pthread', '-ldl')
  const { stdout } = await bareProject().cli(['launch', '--gpus=2', program])
  expect(stdout.match(/: right$/gm), stdout).toHaveLength(12)
})

describe.runIf(canRun('PyTorch', 'torch'))('frameworks on virtual GPUs', () => {
  async function check(name, flag, env = {}) {
    const args = ['launch', flag, python, 'frameworks.py', name]
    const { status, stdout, stderr } = await bareProject('virtual-gpus').cli(args, env)
    expect(status, stdout + stderr).toBe(0)
  }

  test.for(['runtime_through_ctypes', 'green_context', 'cuda_ipc'])('%s', (name) =>
    check(name, '--gpus=2'),
  )

  test.runIf(has('pynvml'))('nvml', () => check('nvml', '--gpus=2'))

  test('symmetric memory', () => check('symmetric_memory', '--nproc-per-node=2'))

  test('expandable_segments', () =>
    check('expandable_segments', '--gpus=2', {
      PYTORCH_CUDA_ALLOC_CONF: 'expandable_segments:True',
    }))

  test.runIf(has('jax'))('JAX with a process for each device', () =>
    check('jax_sum', '--nproc-per-node=2', { XLA_PYTHON_CLIENT_PREALLOCATE: 'false' }),
  )

  const { FIXED_NCCL } = process.env
  test.runIf(FIXED_NCCL).for(['comm_init_all', 'all_to_all_in_one_process', 'data_parallel'])(
    "%s by 'p2p'",
    (name) =>
      check(name, '--gpus=2', { VITEST_NCCL_LIBRARY: FIXED_NCCL, VITEST_NCCL_SHARING: 'p2p' }),
  )
})
