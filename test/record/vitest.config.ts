import { availableParallelism } from 'node:os'

export default {
  test: {
    setupFiles: ['../support/cleanup.ts'],
    testTimeout: 300_000,
    maxConcurrency: Math.ceil(availableParallelism() / 3),
  },
}
