// stored/ has two reports of PyTorch's own suite on one H200, cut to a few cases, with the paths and the GPU's UUID replaced.
import { join } from 'node:path'
import { beforeAll, describe, expect, test } from 'vitest'
import { hasBrowser, openReport } from '../support/browser.ts'
import { Project } from '../support/project.ts'
import { bareProject, canRun, PYTHON_ENV } from '../support/python.ts'

describe.runIf(hasBrowser)('reports from a GPU', () => {
  let project
  beforeAll(async () => {
    project = new Project()
    const stored = ['nccl-2.28.9-network.json', 'nccl-2.32.3-p2p.json'].map((name) =>
      join(import.meta.dirname, 'stored', name),
    )
    await project.cli(['report', ...stored, '--out', '.vitest-nccl'])
  })

  test('say at the top, and in each test, that the GPUs were virtual', async () => {
    const { texts } = await openReport(project)
    expect(await texts('header .caveat')).toEqual([
      expect.stringMatching(/^Virtual GPUs 2 virtual GPUs on 1 × NVIDIA H200/),
    ])
    expect(await texts('.open .tag')).toEqual(['Virtual GPUs'])
  })

  test("have each world's device, library and transport", async () => {
    const { page } = await openReport(project)
    const factsOf = async (id) =>
      Object.fromEntries(
        await page
          .locator(`#world-${id} tbody tr`)
          .evaluateAll((rows) =>
            rows.map(({ cells }) => [...cells].map((cell) => cell.textContent)),
          ),
      )
    const card = {
      Device: 'NVIDIA H200',
      Driver: expect.stringMatching(/^580\./),
      CUDA: '13.0',
      Fabric: 'unsupported',
    }
    expect([await factsOf(0), await factsOf(1)]).toMatchObject([
      { ...card, Library: expect.stringMatching(/^2\.28\.9 \(\/venv\//), Transports: 'NET/Socket' },
      {
        ...card,
        Library: expect.stringMatching(/^2\.32\.3 \(\/opt\/nccl-2\.32\.3\//),
        Transports: 'P2P/CUMEM',
      },
    ])
  })

  test("show PyTorch's frames and call sites by their paths in the package", async () => {
    const { texts } = await openReport(project)
    const places = [
      ...(await texts('.open .frames div')),
      ...(await texts('.open .calls td small')),
    ]
    expect(
      places.filter((text) =>
        text.includes('torch/testing/_internal/distributed/distributed_test.py:'),
      ),
    ).not.toEqual([])
    expect(places.filter((text) => text.includes('site-packages'))).toEqual([])
  })
})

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
