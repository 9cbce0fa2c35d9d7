import { defineConfig } from 'vitest/config'
import { nccl } from 'vitest-pool-nccl'
import FaultLatencyReporter from './fault-latency-reporter.ts'

/** An interpreter that has PyTorch and pytest. */
const python = process.env.PYTORCH_PYTHON

export default defineConfig({
  plugins: [nccl({ worldSize: 2, backend: 'auto', python, pytest: { per: 'rank' } })],
  test: {
    pool: 'nccl',
    include: ['faults.ts', ...(python ? ['faults.py'] : [])],
    fileParallelism: false,
    reporters: [new FaultLatencyReporter()],
  },
})
