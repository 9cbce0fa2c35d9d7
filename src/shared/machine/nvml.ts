import type { Addon } from '../addon/types.ts'
import type { DeviceFacts, Fabric } from '../protocol/facts.ts'

const FABRIC_STATES = ['unsupported', 'not started', 'in progress', 'complete'] as const

/** Adds the driver's version and the fabric's state. It loads NVML, so only a rank or a query may call it. */
export function addManagementFacts(addon: Addon, device: DeviceFacts): DeviceFacts {
  if (!device.uuid) return device
  const { driverVersion = 'unknown', fabric: found } = addon.askNvml(device.uuid)
  const state = FABRIC_STATES[found?.state ?? -1] ?? 'unknown'
  const fabric: Fabric = state === 'complete' ? { ...found, state } : { state }
  return { ...device, driverVersion, fabric }
}
