// What a world stands on: its size, its backend, and where each rank runs.

import {
  type Machine,
  ownerOfGpus,
  placeOnMachines,
  type Seat,
  seatRanks,
  spreadEvenly,
} from './slots.ts'
import type { Site } from './host.ts'
import type { BackendType } from '../../shared/protocol/facts.ts'
import { messageOf } from '../../shared/text.ts'
import { FIELDS } from '../../shared/options/fields.ts'
import { MAX_WORLD_SIZE, type Settings, type WorldSize } from '../../shared/options/types.ts'
import type { GpuInventory } from '../../shared/probes/tasks.ts'

export interface Ground {
  seats: Seat[]
  backend: BackendType
  fallbackReason: string | undefined
  /** Why the backend cannot start. It matters only once a test needs the backend. */
  obstacle: string | undefined
  /** None unless the ranks are on GPUs. */
  machines: Machine[]
}

export interface Survey extends GpuInventory {
  site: Site
  /** Its CUDA_VISIBLE_DEVICES. */
  filter: string | undefined
}

function describeLack({ site, absence, isBroken, filter }: Survey, isAuto: boolean): string {
  const cure = isBroken
    ? "See whether nvidia-smi works. backend: 'auto' does not hide a broken driver; backend: 'host' runs without one."
    : isAuto
      ? "Other nodes have GPUs, so backend: 'auto' does not fall back. Leave this node out, or set backend: 'host'."
      : "It needs an NVIDIA GPU and its driver. To run without them, set backend: 'host', or 'auto' to use NCCL wherever there is a GPU (or set VITEST_NCCL_BACKEND)."
  const filtered = filter === undefined ? '' : ` CUDA_VISIBLE_DEVICES is '${filter}'.`
  return `NCCL cannot run ${site.isRemote ? `on ${site.name}` : 'here'}: ${absence}.${filtered}\n${cure}`
}

/** `surveys` is empty where the GPUs do not matter. */
export function chooseGround(
  { backend, sharing }: Settings,
  wanted: WorldSize,
  sites: Site[],
  surveys: Survey[],
): Ground {
  const gpusOf = new Map(surveys.map(({ site, gpus }) => [site, gpus]))
  const own = sites.map((site) =>
    ownerOfGpus(site, gpusOf) === site ? (gpusOf.get(site)?.length ?? 0) : 0,
  )
  const size = wanted === 'gpus' ? Number(FIELDS.worldSize.fallback) : wanted
  const seats = seatRanks(
    sites,
    wanted === 'gpus' && own.some(Boolean) ? own : spreadEvenly(size, sites.length),
  )
  if (seats.length > MAX_WORLD_SIZE)
    throw new RangeError(
      `worldSize: 'gpus' gives ${seats.length} ranks, and the limit is ${MAX_WORLD_SIZE}.`,
    )

  const ground = { seats, fallbackReason: undefined, obstacle: undefined, machines: [] }
  if (backend === 'host' || surveys.length === 0) return { ...ground, backend: 'host' }
  const used = surveys.filter(({ site }) => seats.some((seat) => seat.site === site))
  const lacking = used.filter(({ gpus }) => gpus.length === 0)
  const worst = lacking.find(({ isBroken }) => isBroken) ?? lacking[0]
  if (worst && backend === 'auto' && !worst.isBroken && lacking.length === used.length)
    return { ...ground, backend: 'host', fallbackReason: worst.absence }
  if (worst)
    return { ...ground, backend: 'nccl', obstacle: describeLack(worst, backend === 'auto') }
  try {
    return { ...ground, backend: 'nccl', machines: placeOnMachines(seats, gpusOf, sharing) }
  } catch (error) {
    return { ...ground, backend: 'nccl', obstacle: messageOf(error) }
  }
}
