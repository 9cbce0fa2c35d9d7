import { expect, test } from 'vitest'
import { withLimitExplained } from '../../../../src/engine/judge/limits.ts'
import { verdictOf } from '../../../../src/engine/verdicts/verdict.ts'

function explain(message, file, hasVirtualGpus = true) {
  const error = {
    name: 'Error',
    message,
    stack: `Error: ${message}\n    at /site-packages/${file}:1:1`,
  }
  const verdict = verdictOf({ kind: 'error', ranks: [1], error })
  return withLimitExplained(verdict, { gpus: [], hasVirtualGpus }).errors[0].message
}

test.for([
  ['cudaErrorInvalidDevice: invalid device ordinal', 'cupy/cuda/device.py', 'Code with a static'],
  ['NCCL Error 5: invalid usage', 'torch/nn/parallel/comm.py', 'One process that drives'],
  [
    'stream_executor::gpu::ContextMap<CUctx_st*, stream_executor::gpu::CudaContext>::GetAnyContext(void*)',
    'jax/_src/array.py',
    'They share one CUDA context',
  ],
])('%s in %s gets the limit that causes it', ([message, file, hint]) => {
  expect(explain(message, file)).toContain(`It ran on virtual GPUs. ${hint}`)
  expect(explain(message, file, false)).not.toContain('virtual GPUs')
})

test.for([
  ['the sum on device 1 is wrong', 'jax/_src/test_util.py'],
  ['Number of devices 2 must be >= the product of mesh_shape (4,)', 'jax/_src/mesh_utils.py'],
  ['NVMLError_InvalidArgument: Invalid Argument', 'pynvml.py'],
  ['NCCL Error 4: invalid argument', 'torch/distributed/distributed_c10d.py'],
])('%s in %s gets no hint', ([message, file]) => {
  expect(explain(message, file)).not.toContain('virtual GPUs')
})
