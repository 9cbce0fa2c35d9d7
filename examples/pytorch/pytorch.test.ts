// Existing PyTorch programs, unchanged, as the world's ranks.
import { spawnSync } from 'node:child_process'
import { describe } from 'vitest'
import { expect, test } from 'vitest-pool-nccl/fixtures'

const cwd = import.meta.dirname
const hasPyTorch =
  spawnSync('python3', [
    '-c',
    'import importlib.util as u; assert u.find_spec("torch") and u.find_spec("pytest")',
  ]).status === 0

describe.runIf(hasPyTorch)('with PyTorch and pytest in python3', () => {
  // With TORCH_DISTRIBUTED_DEBUG=DETAIL this fails, and names the class that took its place.
  test('a single-rank subgroup is ProcessGroupNCCL', async ({ launch, requires }) => {
    await requires({ backend: 'nccl' })
    const result = await launch(['python3', 'subgroup.py'], { cwd })
    // From PyTorch 2.15, "nccl" makes another class unless a variable says otherwise.
    const [major = 0, minor = 0] = result.torch?.version.split('.').map(Number) ?? []
    const isSecond =
      (process.env.TORCH_DIST_USE_NCCL2 ?? (major > 2 || minor >= 15 ? '1' : '0')) === '1'
    expect(result.group({ ranks: [0] })).toBeBackedBy(
      `torch.distributed.distributed_c10d.ProcessGroupNCCL${isSecond ? '2' : ''}`,
    )
  })

  test('DistributedDataParallel finds the slope', async ({ launch }) => {
    const { stdout } = await launch(['python3', 'train.py'], { cwd })
    expect(stdout).toContain('slope 3.00')
  })

  test('a pytest file shows as its own cases', async ({ launch }) => {
    const pytest = ['python3', '-m', 'pytest', '-q', '-p', 'no:cacheprovider', '--junitxml={junit}']
    const { cases } = await launch([...pytest, 'test_collectives.py'], { cwd, junit: true })
    expect(cases).toHaveLength(3)
  })
})
