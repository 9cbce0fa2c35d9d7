import { availableParallelism, freemem } from 'node:os'
import { MAX_WORKERS } from '../../shared/options/types.ts'
import type { WorldPlan } from '../world/world-plan.ts'

const GIB = 2 ** 30
/** For a process that has imported PyTorch and started CUDA. */
const HOST_BYTES_FOR_A_RANK = 2 * GIB
const GPU_BYTES_FOR_A_RANK = 8 * GIB
/** NCCL's waiting kernels spin through their time slices, so more worlds on one GPU gain little. */
const MOST_SHARING = 8

export interface WorkerCount {
  count: number
  /** How many sets of GPUs they lease. If there are fewer than workers, those share. */
  sets: number
  /** Why there are fewer than were asked for. It follows "because". */
  limit?: string
}

export interface Capacity {
  cores: number
  freeBytes: number
}

type Placed = Pick<WorldPlan, 'size' | 'slots' | 'machines' | 'hasExclusiveGpu' | 'isDebugging'>

export function measureCapacity(): Capacity {
  // Node gives 0, or the largest number, where a container sets no limit.
  const freeBytes = Math.min(freemem(), process.constrainedMemory() || Infinity)
  return { cores: availableParallelism(), freeBytes }
}

function findLimit(plan: Placed, sets: number, mayShare: boolean): [number, string] | undefined {
  if (plan.isDebugging) return [1, 'debugRank is set']
  if (plan.slots.some(({ host }) => host.isRemote))
    return [1, "a cluster's worlds have no private ports"]
  if (plan.machines.length === 0) return undefined
  if (!mayShare) return [sets, "sharing is 'never', and there are GPUs for no more"]
  return plan.hasExclusiveGpu ? [sets, 'a GPU here admits only one process'] : undefined
}

/** `auto` shares GPUs only where there are too few for two worlds, since suites expect a GPU's whole memory. */
function chooseCount(
  { size, machines }: Placed,
  sets: number,
  { cores, freeBytes }: Capacity,
): number {
  const { candidates = [], count = 1 } = machines[0]?.assignment ?? {}
  const gpuBytes = Math.min(...candidates.map(({ memoryBytes }) => memoryBytes))
  const sharing = Math.min(MOST_SHARING, (gpuBytes * count) / size / GPU_BYTES_FOR_A_RANK)
  const byGpus = machines.length === 0 ? MAX_WORKERS : sets > 1 ? sets : sharing
  return Math.max(
    1,
    Math.floor(Math.min(byGpus, cores / size, freeBytes / size / HOST_BYTES_FOR_A_RANK)),
  )
}

/** How many worlds like this one run at once. */
export function countWorkers(
  wanted: number | 'auto',
  plan: Placed,
  mayShare: boolean,
  capacity: Capacity,
): WorkerCount {
  const assignment = plan.machines[0]?.assignment
  const sets = assignment
    ? Math.floor(assignment.candidates.length / assignment.count)
    : MAX_WORKERS
  const asked = wanted === 'auto' ? chooseCount(plan, sets, capacity) : wanted
  const [most = asked, limit] = findLimit(plan, sets, mayShare) ?? []
  return { count: Math.min(asked, most), sets, ...(wanted !== 'auto' && most < asked && { limit }) }
}
