// Runs in a disposable process, since it loads libraries that can crash or hang.

import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { loadAddon } from '../addon/load.ts'
import { type CommunicatorFacts, type Engine, OPERATION_KINDS, toFailure } from '../addon/types.ts'
import { DTYPES, REDUCTIONS } from '../protocol/calls.ts'
import { errorFromFailure } from '../protocol/errors.ts'
import type { BackendType, DeviceFacts, LibraryFacts } from '../protocol/facts.ts'
import { loadLibrary } from './library.ts'
import { addManagementFacts } from './nvml.ts'

export interface GpuInventory {
  gpus: DeviceFacts[]
  /** Why there are none. */
  absence?: string
  /** There is a driver, and it fails for some other reason than having no GPU to show. */
  isBroken?: boolean
  /** Processes reach the GPUs through an MPS server, which shares even those in exclusive mode. */
  hasMps?: boolean
}

const CUDA_ERROR_STUB_LIBRARY = 34
const CUDA_ERROR_NO_DEVICE = 100

export function listGpus({ addonPath }: { addonPath: string }): GpuInventory {
  try {
    const gpus = loadAddon(addonPath).listGpus()
    if (gpus.length === 0) return { gpus, absence: 'the CUDA driver shows no GPU' }
    const pipes = process.env.CUDA_MPS_PIPE_DIRECTORY ?? '/tmp/nvidia-mps'
    return { gpus, hasMps: existsSync(join(pipes, 'control')) }
  } catch (error) {
    const { origin, call, result, message } = toFailure(error)
    if (call === 'dlopen') return { gpus: [], absence: `the CUDA driver did not load (${message})` }
    const isAbsent =
      origin === 'cuda' && [CUDA_ERROR_NO_DEVICE, CUDA_ERROR_STUB_LIBRARY].includes(result)
    return { gpus: [], absence: `the CUDA driver's ${call} gave ${message}`, isBroken: !isAbsent }
  }
}

export function describeGpus({ addonPath }: { addonPath: string }): DeviceFacts[] {
  const addon = loadAddon(addonPath)
  return addon.listGpus().map((gpu) => addManagementFacts(addon, gpu))
}

export function inspectLibrary({
  addonPath,
  library,
}: {
  addonPath: string
  library: string | undefined
}): LibraryFacts {
  return loadLibrary(loadAddon(addonPath), library)
}

export interface AllReduceTask {
  addonPath: string
  backend: BackendType
  library: string
  gpu: string
  address: string | undefined
  rank: number
  size: number
  /** Where the ranks find each other. */
  folder: string
}

async function shareUniqueId(engine: Engine, { rank, folder }: AllReduceTask): Promise<Uint8Array> {
  const path = join(folder, 'id')
  if (rank === 0) {
    writeFileSync(`${path}.partial`, await engine.makeUniqueId())
    renameSync(`${path}.partial`, path)
  }
  while (!existsSync(path)) await sleep(5)
  return readFileSync(path)
}

/** One rank's part in summing `rank + 1` over a new communicator. */
export async function allReduce(task: AllReduceTask): Promise<CommunicatorFacts> {
  const { addonPath, backend, library, gpu, address, rank, size, folder } = task
  const count = 1024
  try {
    const addon = loadAddon(addonPath)
    const engine =
      backend === 'nccl'
        ? new addon.Engine('nccl', library, gpu)
        : new addon.Engine('host', address)
    await engine.start()
    const facts = await engine.connect(1, await shareUniqueId(engine, task), size, rank)
    const { id } = engine.allocate(2 * count * 4, false)
    const [input, output] = [
      { id, offset: 0 },
      { id, offset: count * 4 },
    ]
    await engine.fill(input, count, new Uint8Array(Float32Array.of(rank + 1).buffer))
    await engine.fill(output, count, new Uint8Array(4))
    const numbers = {
      kind: OPERATION_KINDS.indexOf('allReduce'),
      dtype: DTYPES.indexOf('float32'),
      reduction: REDUCTIONS.indexOf('sum'),
    }
    await engine.run(1, [{ ...numbers, count, peer: 0, input, output, factor: undefined }])
    const expected = (size * (size + 1)) / 2
    const wrong = new Float32Array(await engine.read(output, count * 4)).find(
      (sum) => sum !== expected,
    )
    if (wrong !== undefined) throw new Error(`a sum is ${wrong}, and should be ${expected}`)

    // A rank that left now would break the links of a slower one.
    writeFileSync(join(folder, `done-${rank}`), '')
    for (let peer = 0; peer < size; peer++)
      while (!existsSync(join(folder, `done-${peer}`))) await sleep(5)
    return facts
  } catch (error) {
    throw errorFromFailure(toFailure(error))
  }
}
