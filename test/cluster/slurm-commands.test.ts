// pytest and launch in a job of test/cluster/with-slurm, with no config.

import { join } from 'node:path'
import { expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { repository } from '../support/native.ts'
import { ENV, suite } from '../support/plugin.ts'
import { python } from '../support/python.ts'
import { whenStuck } from '../support/stuck-runs.ts'

const CLI = [process.execPath, join(repository, 'dist/src/frontends/cli/main.js')]
const PYTEST = [python, '-m', 'pytest', '-p', 'pytest_nccl']
const SUITE = `import socket, torch, torch.distributed as dist
def test_nodes(world):
    hosts = [None] * 4
    dist.all_gather_object(hosts, socket.gethostname())
    assert hosts == ["alpha", "alpha", "beta", "beta"]
def test_crash(world):
    if RANK == 3: os.abort()
    dist.barrier()
def test_after(world):
    dist.barrier()`

const inJob = (project, words, env = {}) =>
  project.start(['--nodes=2', ...words], { ...ENV, ...env }, { program: 'salloc' }).done

test('pytest spreads its ranks over the nodes, and goes on after a crash on one', async () => {
  const project = suite({ 'test_a.py': SUITE })
  const { status, stdout } = await inJob(project, [
    ...PYTEST,
    '--nccl-ranks=4',
    '--nccl-cluster=slurm',
  ])
  expect(stdout).toMatch(/\[rank 3\] .*SIGABRT in the test, on node beta/)
  expect(stdout).toMatch(/1 failed, 2 passed/)
  expect(status).toBe(1)
  const { worlds, tests } = readReport(project.path('.vitest-nccl'))
  expect(worlds[0].nodes).toEqual(['alpha', 'beta'])
  expect(tests[1].reproduce).toContain(' --nccl-cluster=slurm ')
})

test('status names the node of each rank', async () => {
  const project = suite({
    'test_a.py': `import torch, torch.distributed as dist
def test_a(world):
    while RANK == 1 and not os.path.exists("go"): time.sleep(0.01)
    dist.all_reduce(torch.ones(4))`,
  })
  const done = inJob(project, [...PYTEST, '--nccl-ranks=2', '--nccl-cluster=slurm'])
  const { ranks } = await whenStuck(project).finally(() => project.write('go', ''))
  expect(ranks.map(({ node }) => node)).toEqual(['alpha', 'beta'])
  expect(ranks[1].stack[0]).toBe('test_a.py:5 in test_a')
  expect((await done).status).toBe(0)
})

test('repro runs on this machine outside a job, though the ini file names the cluster', async () => {
  const project = suite({
    'test_a.py': 'def test_a(): assert RANK == 0',
    'pytest.ini': '[pytest]\nnccl_ranks = 2\nnccl_cluster = slurm',
  })
  await inJob(project, PYTEST)
  const { stdout } = await project.cli(['repro', '.vitest-nccl/report.json'], ENV)
  expect(stdout).toMatch(/cluster +slurm +none +not taken: this is no Slurm job/)
  expect(stdout).toContain('Reproduced 1 of 1 failure.')
})

test('an MPI world spans the nodes', async () => {
  const project = suite({
    'test_a.py':
      'from mpi4py import MPI\ndef test_a(): assert MPI.COMM_WORLD.allgather(os.uname()[1]) == ["alpha", "beta"]',
  })
  const flags = ['--nccl-ranks=2', '--nccl-mpi', '--nccl-cluster=slurm']
  const { status, stdout } = await inJob(project, [...PYTEST, ...flags])
  expect(status, stdout).toBe(0)
})

test.for([
  [['--nproc-per-node=2'], ['0 of 2 on alpha', '1 of 2 on beta']],
  [
    ['--nnodes=2', '--nproc-per-node=2'],
    ['0 of 4 on alpha', '1 of 4 on alpha', '2 of 4 on beta', '3 of 4 on beta'],
  ],
])('launch %j runs %j', async ([flags, lines]) => {
  const program = ['sh', '-c', 'echo "is $RANK of $WORLD_SIZE on $(hostname)"']
  const { status, stdout } = await inJob(suite({}), [
    ...CLI,
    'launch',
    '--cluster=slurm',
    ...flags,
    '--',
    ...program,
  ])
  expect(stdout.match(/(?<=is ).*/g).sort()).toEqual(lines)
  expect(status).toBe(0)
})

test('outside a job, pytest names the cure', async () => {
  const project = suite({ 'test_a.py': 'def test_a(): pass' })
  const { status, stdout } = await project.cli(
    ['pytest', '--nccl-ranks=2', '--nccl-cluster=slurm'],
    ENV,
  )
  expect(stdout).toContain('Run this under salloc or sbatch.')
  expect(status).toBe(1)
})
