import { describe, expect, test } from 'vitest'
import { hasBrowser, openReport } from '../support/browser.ts'
import { ENV, run, suite } from '../support/plugin.ts'
import { bareProject, canRun, PYTHON_ENV, python } from '../support/python.ts'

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

describe.runIf(hasBrowser && canRun('PyTorch', 'torch', 'pytest'))('the page', () => {
  test("has a launched script's last calls, where they part, and a wrapper's variable", async () => {
    const project = suite({
      'train.py': `import torch, torch.distributed as dist
dist.init_process_group("gloo")
for step in range(40):
    if (RANK, step) != (2, 30): dist.all_reduce(torch.ones(4))
    dist.barrier()`,
    })
    const wrapper = `[ "$RANK" = 1 ] && export NCCL_ALGO=Tree; exec ${python} train.py`
    await project.cli(['launch', '--nproc-per-node=3', '--', 'sh', '-c', wrapper], {
      ...ENV,
      VITEST_NCCL_GRACE: '500',
    })
    const { texts } = await openReport(project)
    expect(await texts('.parting + tr td')).toEqual([
      expect.stringMatching(/^61 barrier.*train.py:7/),
      expect.stringMatching(/^61 all_reduce\(4 × float32.*train.py:6/),
    ])
    expect((await texts('.open .error')).join()).toMatch(
      /The ranks differ in NCCL_ALGO: .* on ranks 0,2; Tree on rank 1/,
    )
  })

  test('counts deselected cases and a pass on a retry, and has workers and schedules', async () => {
    const project = suite({
      'test_a.py': `class TestRing:
    @pytest.mark.parametrize("n", [4, 44])
    def test_sum(self, n): pass
@pytest.mark.slow
def test_slow(): pass
def test_flaky():
    if not os.path.exists(f"tried{RANK}"): open(f"tried{RANK}", "w"); assert False`,
    })
    await run(project, [
      '-m',
      'not slow',
      '--nccl-retry=1',
      '--nccl-workers=2',
      '--nccl-races=1',
      '--junitxml=out.xml',
    ])
    const { page, names, texts } = await openReport(project)
    expect(await texts('#not-run .title')).toEqual(["1 test deselected by -m 'not slow'"])
    expect(await texts('#doubts a')).toEqual([expect.stringMatching(/^1 test passed on a retry/)])
    expect(project.read('out.xml')).toMatch(
      /name="test_flaky".*<property name="nccl.attempts" value="2"/,
    )
    await page.getByLabel('Filter').fill('test_a.py::TestRing::test_sum[4]')
    await names().toEqual(['test_a.py > TestRing > test_sum[4]'])
    expect((await texts('.remarks')).join()).toMatch(/run by worker gw\d · It ran under 1 schedule/)
  })
})
