import type { BackendFailure } from '../protocol/calls.ts'
import type { BackendType, DeviceFacts } from '../protocol/facts.ts'

/** In the order of `Kind` in native/core/operation.h. */
export const OPERATION_KINDS = [
  'allReduce',
  'reduce',
  'broadcast',
  'allGather',
  'reduceScatter',
  'allToAll',
  'gather',
  'scatter',
  'send',
  'recv',
] as const

/** A byte in an allocation. */
export interface Place {
  id: number
  offset: number
}

export interface Operation {
  kind: number
  dtype: number
  reduction: number
  /** Elements. Where data is divided among ranks, one rank's share. */
  count: number
  /** The root, or the other end of a transfer. */
  peer: number
  input: Place | undefined
  output: Place | undefined
  factor: Uint8Array | undefined
}

export interface CommunicatorFacts {
  type: BackendType
  rank: number
  size: number
  /** The host backend's. NCCL's are in its log. */
  transport?: string
  /** These are absent where the loaded release cannot tell. */
  deviceApi?: boolean
  multimem?: boolean
  hostRma?: boolean
  ginType?: number
  railedGinType?: number
}

export interface DeviceCommAnswer {
  /** An `ncclResult_t`. */
  result: number
  warning: string
  /** The refusal has left the communicator in error. */
  isDamaged: boolean
  written: Uint8Array
}

export interface NvmlFacts {
  driverVersion?: string
  fabric?: { state: number; status: number; clusterUuid: string; cliqueId: number }
}

export interface KernelFacts {
  mostThreads: number
  /** Drivers before CUDA 12.4 cannot tell. */
  parameters?: { offset: number; bytes: number }[]
}

export interface KernelLaunch {
  name: string
  grid: number[]
  block: number[]
  sharedBytes: number
  arguments: Uint8Array
}

/** A rank's backend. What returns a promise runs on its one native thread, in order. */
export interface Engine {
  start(): Promise<{ device: DeviceFacts; stream: bigint }>
  allocate(bytes: number, isSymmetric: boolean): { id: number; address: bigint }
  /** Gives an id to memory that someone else owns. */
  adopt(address: bigint, bytes: number): number
  release(id: number): Promise<void>
  write(to: Place, bytes: Uint8Array): Promise<void>
  fill(to: Place, count: number, element: Uint8Array): Promise<void>
  read(from: Place, bytes: number): Promise<ArrayBuffer>
  holds(place: Place, bytes: Uint8Array): Promise<boolean>
  synchronize(): Promise<void>
  makeUniqueId(): Promise<Uint8Array>
  connect(id: number, uniqueId: Uint8Array, size: number, rank: number): Promise<CommunicatorFacts>
  /** A colour of -1 takes part and joins nothing. */
  split(
    parent: number,
    child: number,
    color: number,
    key: number,
    isBlocking?: boolean,
  ): Promise<CommunicatorFacts | undefined>
  /** One collective, or any number of sends and receives as one group. */
  run(communicator: number, operations: Operation[]): Promise<void>
  /** Runs them `times` times back to back, and resolves to the seconds that it took. */
  time(communicator: number, operations: Operation[], times: number): Promise<number>
  /** Resolves to the `ncclComm_t`. */
  lend(communicator: number): Promise<bigint>
  /** Makes the CUDA context current on the JavaScript thread. */
  makeCurrent(): void
  /** `libraries` are loaded in order, and the last is NVRTC. `result` is an `nvrtcResult`. */
  compile(
    libraries: string[],
    source: string,
    options: string[],
  ): Promise<{ result: number; log: string; cubin: Uint8Array }>
  loadModule(image: Uint8Array): Promise<{ id: number; kernels: string[] }>
  describeKernel(module: number, name: string): KernelFacts | undefined
  /** Resolves when the kernel has ended. */
  launchKernel(module: number, launch: KernelLaunch): Promise<void>
  unloadModule(module: number): Promise<void>
  /** Resolves to 0 where NCCL succeeds without making a window. */
  registerWindow(communicator: number, memory: Place, bytes: number): Promise<bigint>
  releaseWindow(communicator: number, handle: bigint): Promise<void>
  createDeviceComm(
    communicator: number,
    builtWith: number,
    useRuntimeVersion: boolean,
    gin: boolean,
  ): Promise<DeviceCommAnswer>
  checkHealth(communicator: number): Promise<void>
  /** Ends the communicator's current and future waits, at once. */
  interrupt(communicator: number): void
  /** Destroys the communicator, or aborts it if it failed or was interrupted. */
  close(communicator: number): Promise<void>
}

export interface Addon {
  Engine: {
    new (type: 'nccl', library: string, gpuUuid: string): Engine
    /** With an address of this machine, its ranks talk over TCP. */
    new (type: 'host', address?: string): Engine
  }
  /** Loads a libnccl into this process, for good. */
  inspectLibrary(name: string): { path: string; versionCode: number }
  /** Loads and initialises the CUDA driver, but makes no context. */
  listGpus(): DeviceFacts[]
  askNvml(gpuUuid: string): NvmlFacts
  /** Starts to make the GPU's context, in the background. */
  prepareGpu(gpuUuid: string): void
  reportCrashesTo(descriptor: number): void
  dieWithParent(): void
  /** `flock` without waiting. The lock lasts until the descriptor is closed. */
  tryLock(descriptor: number, isExclusive: boolean): boolean
  /** At exit, skips the handlers of libraries loaded so far. CUDA's race with NCCL's threads. */
  skipLibraryTeardown(): void
  /** Frees the disk under a part of a file that someone is still writing. */
  punchHole(path: string, offset: number, length: number): void
  /** The descriptor of a file that has no path, and takes no room on any disk. */
  openMemoryFile(name: string): number
  signalThread: (pid: number, thread: number, signal: number) => void
}

/** Any error from the addon, as plain data. */
export function toFailure(error: unknown): BackendFailure {
  const {
    origin = 'usage',
    message = String(error),
    call = '',
    result = 0,
    warning = '',
  } = error as Partial<BackendFailure>
  // NCCL's advice to turn its log on is out of place: the warning is right here.
  return {
    origin,
    message: message.replace(/ \(run with NCCL_DEBUG.*\)$/, ''),
    call,
    result,
    warning: warning.trim(),
  }
}
