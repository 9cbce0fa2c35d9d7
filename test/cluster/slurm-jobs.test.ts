// Under test/cluster/with-slurm, whose nodes have 4 dummy GPUs each. Each test makes a job of its own.
import { spawnSync } from 'node:child_process'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { repository } from '../support/native.ts'
import { Project } from '../support/project.ts'

const SOURCE = `import { test } from 'vitest-pool-nccl/fixtures'
const { SLURMD_NODENAME, CUDA_VISIBLE_DEVICES, SLURM_CPUS_ON_NODE } = process.env
test('a', () => console.log('has', SLURMD_NODENAME, CUDA_VISIBLE_DEVICES, SLURM_CPUS_ON_NODE))`

function runInJob(flags, cluster = 'slurm') {
  const project = new Project(undefined, { options: JSON.stringify({ cluster }) })
  const vitest = [process.execPath, join(repository, 'node_modules/vitest/vitest.mjs')]
  const { status, stdout, stderr } = spawnSync(
    'salloc',
    ['--nodes=2', ...flags.split(' '), ...vitest, 'run', '--pool=nccl', '--reporter=default'],
    { cwd: project.write('a.test.ts', SOURCE).root, encoding: 'utf8' },
  )
  expect(status, stderr).toBe(0)
  return { shares: stdout.match(/(?<=has ).*/g).sort(), warnings: stderr.match(/Warning: .*/g) }
}

test.for([
  ['--ntasks-per-node=4 --gpus-per-task=1', 4],
  ['--ntasks-per-node=4 --cpus-per-task=2 --gpus-per-node=4', 8],
  ['--gpus=8 --ntasks-per-gpu=1', 4],
  ['--ntasks-per-node=4 --gres=gpu:4 --gpu-bind=single:1', 4],
])('with %s each agent has all that the job holds on its node', ([flags, cores]) => {
  expect(runInJob(flags)).toEqual({
    shares: ['alpha', 'beta'].map((node) => `${node} 0,1,2,3 ${Number(cores)}`),
    warnings: null,
  })
})

test.for([
  ['that is uneven', '--gpus=6', 'slurm', 2],
  [
    "under the user's own srun",
    '--ntasks-per-node=4 --gpus-per-task=1',
    { nodes: 2, launcher: 'srun --ntasks=2 --ntasks-per-node=1' },
    1,
  ],
])('a job %s says which GPUs go untested', ([, flags, cluster, seen]) => {
  expect(runInJob(flags, cluster).warnings).toContainEqual(
    expect.stringContaining(`holds 4 GPUs on alpha, and the agent there sees ${Number(seen)}`),
  )
})
