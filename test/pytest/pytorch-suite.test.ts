// Most of these cases disagree, time out or fail on purpose, so they are the test for false alarms.
import { expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { readJunitFile } from '../../src/shared/parsers/junit.ts'
import { backend } from '../support/project.ts'
import { bareProject, canRun, PYTHON_ENV, python } from '../support/python.ts'

/** No retry excuses one of these. */
const ALARMS = ['CallMismatchError', 'DeadlockError']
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
    const env = {
      ...PYTHON_ENV,
      BACKEND: 'gloo',
      WORLD_SIZE: '3',
      CUDA_VISIBLE_DEVICES: '',
      DISTRIBUTED_TESTS_DEFAULT_TIMEOUT: '60',
    }
    const targets = SAMPLE.map((name) => `test_pytorch_suite.py::TestSuite::${name}`)
    const project = bareProject('pytest-children')
    const verdicts = (file) =>
      Object.fromEntries(readJunitFile(project.path(file)).map(({ name, state }) => [name, state]))

    // On a busy machine one of these cases now and then hangs by itself, so each run may repeat it.
    const runPlain = async (...args) => {
      await project.start(['-m', 'pytest', '--junitxml=plain.xml', ...args, ...targets], env, {
        program: python,
      }).done
      return verdicts('plain.xml')
    }
    const plain = await runPlain()
    if (Object.values(plain).includes('fail')) Object.assign(plain, await runPlain('--lf'))
    const run = await project.cli(
      ['pytest', '--gpus=3', '--retry=1', '--junitxml=ours.xml', ...targets],
      env,
    )
    const errors = readReport(project.path('.vitest-nccl')).tests.flatMap((each) => each.errors)
    expect(errors.filter(({ name }) => ALARMS.includes(name))).toEqual([])
    expect(verdicts('ours.xml'), run.stderr).toEqual(plain)
    expect(Object.values(plain).filter((state) => state === 'pass').length).toBeGreaterThan(9)
    expect(run.status).toBe(0)
  },
)
