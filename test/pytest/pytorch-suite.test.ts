// Most of these cases disagree, time out or fail on purpose, so they are the test for false alarms.
import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { readJunitFile } from '../../src/shared/parsers/junit.ts'
import { backend } from '../support/project.ts'
import { bareProject, canRun, PYTHON_ENV, python } from '../support/python.ts'

const SAMPLE = [
  'test_all_reduce_sum_async',
  'test_all_reduce_sum_complex',
  'test_barrier_timeout_full_group',
  'test_barrier_timeout_global',
  'test_batch_isend_irecv_gloo_tags',
  'test_DistributedDataParallelCPU_grad_is_view',
  'test_ddp_model_diff_shape_across_ranks',
  'test_gather_checks',
  'test_monitored_barrier_failure_order',
  'test_monitored_barrier_gloo_rank_0_timeout',
  'test_monitored_barrier_gloo_subgroup',
  'test_scatter_checks',
  'test_send_recv_any_source_autograd_profiler',
  'test_sparse_all_reduce_sum',
]

test.runIf(backend === 'host' && canRun('PyTorch', 'torch', 'pytest'))(
  "a sample of PyTorch's own suite gets plain pytest's verdicts on Gloo",
  { timeout: 600_000 },
  async () => {
    const env = { ...PYTHON_ENV, BACKEND: 'gloo', WORLD_SIZE: '3', CUDA_VISIBLE_DEVICES: '' }
    const targets = SAMPLE.map((name) => `test_pytorch_suite.py::TestSuite::${name}`)
    const project = bareProject('pytest-children')
    const verdicts = (file) =>
      Object.fromEntries(readJunitFile(project.path(file)).map(({ name, state }) => [name, state]))

    await promisify(execFile)(python, ['-m', 'pytest', '--junitxml=plain.xml', ...targets], {
      cwd: project.root,
      env: { ...process.env, ...env },
    })
    const run = await project.cli(['pytest', '--gpus=3', '--junitxml=ours.xml', ...targets], env)
    expect(verdicts('ours.xml'), run.stderr).toEqual(verdicts('plain.xml'))
    expect(
      Object.values(verdicts('plain.xml')).filter((state) => state === 'pass').length,
    ).toBeGreaterThan(9)
    expect(run.status).toBe(0)
  },
)
