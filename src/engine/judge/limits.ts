// The cause and the cure, for errors that come from what virtual or exclusive GPUs cannot do.

import type { DeviceFacts } from '../../shared/protocol/facts.ts'
import type { Verdict } from '../../shared/protocol/verdicts.ts'
import { END_EXCLUSIVE_MODE } from '../placement/gpu-assignment.ts'
import { amend } from '../verdicts/verdict.ts'

/** Each has the words of the error itself, and where those are common, of the code that raised it. */
const LIMITS: [RegExp, string][] = [
  [
    /invalid device ordinal|cudaErrorInvalidDevice\b|CUDA_ERROR_INVALID_DEVICE\b|\berror:? 101\b/i,
    'Code with a static CUDA runtime, which is the default of nvcc and of CuPy, sees only the real GPUs. Link it with -cudart shared, or have it use device 0. If it asks for more devices than there are virtual ones, raise the number of GPUs.',
  ],
  [
    /Duplicate GPU detected|^(?=[\s\S]*(torch\/cuda\/nccl\.py|torch\/nn\/parallel\/(comm|data_parallel)\.py|ncclCommInitAll))[\s\S]*invalid (argument|usage)/,
    "One process that drives several of them, as DataParallel and ncclCommInitAll do, needs NCCL 2.30.3 or later and sharing: 'p2p'. Otherwise give each device a process.",
  ],
  [
    /stream_executor::gpu::ContextMap<.*>::GetAnyContext/,
    'They share one CUDA context, and XLA needs one for each device of a process. Give JAX a process for each device.',
  ],
  [
    /CUDA (error: )?out of memory|cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY|Cuda failure \d* ?'out of memory'/i,
    'They share the memory of the real one, though each reports all of it. Ask for fewer GPUs, or make the test smaller.',
  ],
]

const GPU_IS_TAKEN =
  /busy or unavailable|cudaErrorDevicesUnavailable|CUDA_ERROR_DEVICE_UNAVAILABLE|\berror:? 46\b/i

export interface GpusInUse {
  gpus: DeviceFacts[]
  hasVirtualGpus: boolean
}

/** For a verdict on a program. */
export function withLimitExplained(verdict: Verdict, { gpus, hasVirtualGpus }: GpusInUse): Verdict {
  const text = verdict.errors.map(({ stack, message }) => stack ?? message).join('\n')
  if (gpus.some(({ isExclusive }) => isExclusive) && GPU_IS_TAKEN.test(text))
    return amend(
      verdict,
      `The GPU's compute mode is EXCLUSIVE_PROCESS, which admits one process. Give each rank a GPU of its own. Ranks that have used world, solo or device hold theirs, so launch from a file that does not. ${END_EXCLUSIVE_MODE}`,
    )
  const cure = hasVirtualGpus && LIMITS.find(([pattern]) => pattern.test(text))?.[1]
  return cure ? amend(verdict, `It ran on virtual GPUs. ${cure}`) : verdict
}
