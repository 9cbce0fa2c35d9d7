import type { DeviceFacts } from '../protocol/facts.ts'
import { messageOf } from '../text.ts'
import { type QuerySetting, runQuery } from './run-query.ts'
import type { GpuInventory } from './tasks.ts'

const inventories = new Map<string, Promise<GpuInventory>>()
const descriptions = new Map<string, Promise<DeviceFacts[]>>()

function keyOf({ env }: QuerySetting): string {
  return JSON.stringify(
    Object.entries(env)
      .filter(([name]) => /^(CUDA|LD|NVIDIA)_/.test(name))
      .sort(([left], [right]) => (left < right ? -1 : 1)),
  )
}

/** The same GPUs, with what NVML adds if it answers. */
export function describeGpus(addonPath: string, setting: QuerySetting): Promise<DeviceFacts[]> {
  const key = keyOf(setting)
  const described =
    descriptions.get(key) ??
    runQuery('describeGpus', { addonPath }, setting).catch(
      async () => (await findGpus(addonPath, setting)).gpus,
    )
  descriptions.set(key, described)
  return described
}

/** The GPUs that a process with these variables would see, according to the driver. */
export function findGpus(addonPath: string, setting: QuerySetting): Promise<GpuInventory> {
  const key = keyOf(setting)
  const inventory =
    inventories.get(key) ??
    runQuery('listGpus', { addonPath }, setting).catch(
      (error: unknown): GpuInventory => ({
        gpus: [],
        absence: `the CUDA driver was asked for its GPUs, and ${messageOf(error)}`,
        isBroken: true,
      }),
    )
  inventories.set(key, inventory)
  return inventory
}
