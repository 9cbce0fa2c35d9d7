// The children of multiprocessing's forkserver.

import { describe, expect, test } from 'vitest'
import { run } from '../support/plugin.ts'
import { bareProject, canRun } from '../support/python.ts'

const runCases = (filter, env) =>
  run(bareProject('pytest-forks'), ['test_forkserver.py', '-k', filter], env, {
    flags: ['--nccl-gpus=2'],
  })

describe.runIf(canRun('PyTorch', 'torch', 'pytest'))('forkserver', () => {
  test.for([
    ['true', '1'],
    ['false', '0'],
  ])('with fork: %s, its children behave as under plain pytest', async ([fork, isPreloaded]) => {
    const env = { VITEST_NCCL_FORK: fork, EXPECTS_PRELOADED: isPreloaded }
    const { status, stdout, stderr } = await runCases('not variable', env)
    expect(status, stdout).toBe(0)
    expect(stderr).not.toContain('Warning')
  })

  test('the run says so if a child sets a variable that the import would have read', async () => {
    const { report } = await runCases('variable', {})
    expect(report.lostChecks).toMatchObject([
      {
        message: expect.stringMatching(/imported before it started .*OMP_NUM_THREADS may be read/),
      },
    ])
  })
})
