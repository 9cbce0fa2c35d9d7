import type { DeviceFacts } from '../../shared/protocol/facts.ts'

/** The GPUs that a world has leased on a rank's machine. */
export interface ProgramGpus {
  uuids: string[]
  /** The same, counted along the bus. None if numbers cannot name them. */
  numbers: number[] | undefined
}

/** Many programs parse CUDA_VISIBLE_DEVICES as integers. Only a UUID is sure to name a MIG instance. */
export function numberGpus(uuids: string[], byBus: DeviceFacts[]): ProgramGpus['numbers'] {
  const numbers = uuids.map((uuid) => byBus.findIndex((gpu) => gpu.uuid === uuid && !gpu.cardUuid))
  return numbers.length === 0 || numbers.includes(-1) ? undefined : numbers
}
