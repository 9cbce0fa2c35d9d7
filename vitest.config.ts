import { availableParallelism } from 'node:os'
import { defineConfig } from 'vitest/config'
import { nccl } from 'vitest-pool-nccl'
import { cluster, TEST_CLUSTER } from './test/support/cluster.ts'

/** These start Vitest many times over, and would take `npm test` past five minutes on 2 cores. */
const SLOW = [
  'agreement',
  'cluster',
  'doctor',
  'launch-command',
  'races',
  'reproduction',
  'several-gpus',
  'status',
  'virtual-gpus',
  'vitest-features',
].map((name) => `test/e2e/${name}.test.ts`)

const HAS_GPU = process.env.VITEST_NCCL_BACKEND === 'nccl'
/** These files time the GPU's streams or measure its memory, so they run last, one at a time. */
const ALONE = HAS_GPU ? ['test/gpu/races.test.ts', 'test/e2e/leftovers.test.ts'] : []

function onGpu(name: string, files: { include: string[]; exclude?: string[] }, more = {}) {
  const { test } = endToEnd(name, HAS_GPU ? files : { include: [] })
  return { test: { ...test, testTimeout: 300_000, ...more } }
}

function endToEnd(name: string, files: { include: string[]; exclude?: string[] }) {
  const setupFiles = ['test/support/cleanup.ts']
  return { test: { name, ...files, setupFiles, testTimeout: 120_000, hookTimeout: 180_000 } }
}

export default defineConfig({
  test: {
    // A small GPU has room for the ranks of one file.
    maxWorkers: HAS_GPU ? 1 : Math.min(availableParallelism(), 4),
    projects: [
      { test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: 60_000 } },
      ...[1, 2, 4].map((worldSize) => ({
        plugins: [nccl({ worldSize, backend: 'auto', cluster: TEST_CLUSTER && cluster })],
        test: {
          name: `conformance-${worldSize}`,
          pool: 'nccl',
          include: ['test/conformance/*.test.ts'],
          testTimeout: 120_000,
        },
      })),
      endToEnd('e2e', { include: ['test/e2e/*.test.ts'], exclude: [...SLOW, ...ALONE] }),
      endToEnd('e2e-slow', { include: SLOW }),
      endToEnd('e2e-pytest', { include: ['test/pytest/*.test.ts'] }),
      onGpu('gpu', { include: ['test/gpu/*.test.ts'], exclude: ALONE }),
      onGpu(
        'gpu-alone',
        { include: ALONE },
        { fileParallelism: false, sequence: { groupOrder: 1 } },
      ),
      {
        test: {
          name: 'browser',
          setupFiles: ['test/support/cleanup.ts'],
          include: ['test/browser/*.test.ts'],
          testTimeout: 120_000,
          hookTimeout: 120_000,
        },
      },
      {
        test: {
          name: 'package',
          include: ['test/package/*.test.ts'],
          testTimeout: 240_000,
          hookTimeout: 240_000,
        },
      },
    ],
  },
})
