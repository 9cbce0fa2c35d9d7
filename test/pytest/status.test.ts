import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { repository } from '../support/native.ts'
import { ENV, start, suite } from '../support/plugin.ts'
import { backend } from '../support/project.ts'
import { canRun, python } from '../support/python.ts'
import { askOften, testStuckRuns } from '../support/stuck-runs.ts'

const RING = `import pathlib, torch, torch.distributed as dist
BACKEND, DEVICE = ${backend === 'nccl' ? '"nccl", "cuda"' : '"gloo", "cpu"'}
def join(rank):
    if DEVICE == "cuda": torch.cuda.set_device(rank)
    dist.init_process_group(BACKEND, init_method=f"file://{os.getcwd()}/store", rank=rank, world_size=2)
    # After this first call, a rank that waits in NCCL spins in a kernel.
    dist.barrier()
    if rank == 1: pathlib.Path("pid").write_text(str(os.getpid()))
def stuck(rank):
    join(rank)
    while rank == 1 and not os.path.exists("go"): time.sleep(0.01)
    # PyTorch 2.4 can hang as it destroys a group whose thread is the last to hold a tensor.
    dist.all_reduce(held := torch.ones(4, device=DEVICE))
    assert held.tolist() == [2] * 4
    dist.destroy_process_group()
def busy(rank):
    join(rank)
    total = torch.zeros(4, device=DEVICE)
    while not total[0]:
        dist.all_reduce(total.fill_(os.path.exists("go")))
    dist.destroy_process_group()
if __name__ == "__main__": globals()[sys.argv[1]](RANK)`

function underPytest(flag, body) {
  return (work, env) => {
    const test = `import torch, ring\ndef test_waits(): ${body.replace('WORK', `ring.${work}`)}`
    const project = suite({ 'ring.py': RING, 'test_a.py': test })
    return { project, ...start(project, [], env, { flags: [flag] }) }
  }
}

function launch(work, env) {
  const project = suite({ 'ring.py': RING })
  const cli = join(repository, 'dist/src/frontends/cli/main.js')
  const words = [cli, 'launch', '--nproc-per-node=2', '--', python, 'ring.py', work]
  return { project, ...project.start(words, { ...ENV, ...env }) }
}

const CHILDREN = 'torch.multiprocessing.start_processes(WORK, nprocs=2, start_method="fork")'

describe.runIf(canRun('PyTorch', 'torch', 'pytest')).each([
  ["pytest's ranks", underPytest('--nccl-ranks=2', 'WORK(RANK)'), 'test_a.py > test_waits'],
  ["a case's children", underPytest('--nccl-gpus=2', CHILDREN), 'test_a.py > test_waits'],
  ['a launched program', launch, 'ring.py stuck'],
])('%s', (_, begin, name) => {
  testStuckRuns({ begin: (env) => begin('stuck', env), name, line: 'ring.py:13 in stuck' })

  test('asking 100 times changes no verdict', async () => {
    expect(await askOften(begin('busy'))).toMatchObject({ status: 0 })
  })
})
