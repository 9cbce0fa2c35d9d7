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

function endToEnd(name: string, files: { include: string[]; exclude?: string[] }) {
  const setupFiles = ['test/support/cleanup.ts']
  return { test: { name, ...files, setupFiles, testTimeout: 120_000, hookTimeout: 180_000 } }
}

export default defineConfig({
  test: {
    maxWorkers: Math.min(availableParallelism(), 4),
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
      endToEnd('e2e', { include: ['test/e2e/*.test.ts'], exclude: SLOW }),
      endToEnd('e2e-slow', { include: SLOW }),
      endToEnd('e2e-pytest', { include: ['test/pytest/*.test.ts'] }),
      {
        test: {
          name: 'gpu',
          setupFiles: ['test/support/cleanup.ts'],
          include: process.env.VITEST_NCCL_BACKEND === 'nccl' ? ['test/gpu/*.test.ts'] : [],
          testTimeout: 300_000,
        },
      },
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
