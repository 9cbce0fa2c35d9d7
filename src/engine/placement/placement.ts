// Decides a world's size, its backend, and where each rank runs.

import { FIELDS } from '../../shared/options/fields.ts'
import { MAX_WORLD_SIZE, type Settings, type WorldSize } from '../../shared/options/types.ts'
import type { GpuInventory } from '../../shared/machine/tasks.ts'
import type { BackendType } from '../../shared/protocol/facts.ts'
import { groupBy } from '../../shared/ranks.ts'
import { messageOf } from '../../shared/text.ts'
import { END_EXCLUSIVE_MODE } from './gpu-assignment.ts'
import type { Host } from './host.ts'
import {
  assignSlots,
  type Machine,
  ownerOfGpus,
  placeOnMachines,
  type RankSlot,
  spreadEvenly,
} from './slots.ts'

export interface Placement {
  slots: RankSlot[]
  backend: BackendType
  fallbackReason: string | undefined
  /** Why the backend cannot start. It matters only once a test needs the backend. */
  obstacle: string | undefined
  /** Why the ranks cannot each open their GPU. A program may not need to. */
  exclusion?: string | undefined
  /** None unless the ranks are on GPUs. */
  machines: Machine[]
}

export interface GpuSurvey extends GpuInventory {
  host: Host
  /** The host's CUDA_VISIBLE_DEVICES. */
  filter: string | undefined
}

function describeLack({ host, absence, isBroken, filter }: GpuSurvey, isAuto: boolean): string {
  const cure = isBroken
    ? "See whether nvidia-smi works. backend: 'auto' does not hide a broken driver; backend: 'host' runs without one."
    : isAuto
      ? "Other nodes have GPUs, so backend: 'auto' does not fall back. Leave this node out, or set backend: 'host'."
      : "It needs an NVIDIA GPU and its driver. To run without them, set backend: 'host', or 'auto' to use NCCL wherever there is a GPU (or set VITEST_NCCL_BACKEND)."
  const filtered = filter === undefined ? '' : ` CUDA_VISIBLE_DEVICES is '${filter}'.`
  return `NCCL cannot run ${host.isRemote ? `on ${host.name}` : 'here'}: ${absence}.${filtered}\n${cure}`
}

function describeExclusion(machines: Machine[], surveys: GpuSurvey[]): string | undefined {
  for (const { host, assignment } of machines) {
    if (surveys.some((survey) => survey.host === host && survey.hasMps)) continue
    const { candidates, ordinals } = assignment
    for (const sharers of groupBy(ordinals, (ordinal) => ordinal)) {
      const gpu = candidates[sharers[0]]
      if (sharers.length > 1 && gpu?.isExclusive)
        return `${sharers.length} ranks cannot share ${gpu.uuid}${host.isRemote ? ` on ${host.name}` : ''}: its compute mode is EXCLUSIVE_PROCESS, which admits one process.\nLower worldSize to the number of GPUs. ${END_EXCLUSIVE_MODE}`
    }
  }
  return undefined
}

/** `surveys` is empty where the GPUs do not matter. */
export function choosePlacement(
  { backend, sharing }: Settings,
  wanted: WorldSize,
  hosts: Host[],
  surveys: GpuSurvey[],
): Placement {
  const gpusOf = new Map(surveys.map(({ host, gpus }) => [host, gpus]))
  const own = hosts.map((host) =>
    ownerOfGpus(host, gpusOf) === host ? (gpusOf.get(host)?.length ?? 0) : 0,
  )
  const size = wanted === 'gpus' ? Number(FIELDS.worldSize.fallback) : wanted
  const slots = assignSlots(
    hosts,
    wanted === 'gpus' && own.some(Boolean) ? own : spreadEvenly(size, hosts.length),
  )
  if (slots.length > MAX_WORLD_SIZE)
    throw new RangeError(
      `worldSize: 'gpus' gives ${slots.length} ranks, and the limit is ${MAX_WORLD_SIZE}.`,
    )

  const placement = { slots, fallbackReason: undefined, obstacle: undefined, machines: [] }
  if (backend === 'host' || surveys.length === 0) return { ...placement, backend: 'host' }
  const used = surveys.filter(({ host }) => slots.some((slot) => slot.host === host))
  const lacking = used.filter(({ gpus }) => gpus.length === 0)
  const worst = lacking.find(({ isBroken }) => isBroken) ?? lacking[0]
  if (worst && backend === 'auto' && !worst.isBroken && lacking.length === used.length)
    return { ...placement, backend: 'host', fallbackReason: worst.absence }
  if (worst)
    return { ...placement, backend: 'nccl', obstacle: describeLack(worst, backend === 'auto') }
  try {
    const machines = placeOnMachines(slots, gpusOf, sharing)
    return {
      ...placement,
      backend: 'nccl',
      machines,
      exclusion: describeExclusion(machines, surveys),
    }
  } catch (error) {
    return { ...placement, backend: 'nccl', obstacle: messageOf(error) }
  }
}
