import type { DType } from '../../shared/protocol/calls.ts'
import type { BackendInfo } from '../../shared/protocol/facts.ts'

interface Arrays {
  int8: Int8Array
  uint8: Uint8Array
  int32: Int32Array
  uint32: Uint32Array
  int64: BigInt64Array
  uint64: BigUint64Array
  float16: Float32Array
  float32: Float32Array
  float64: Float64Array
  bfloat16: Float32Array
  float8e4m3: Float32Array
  float8e5m2: Float32Array
}

export type ArrayOf<T extends DType> = Arrays[T]
export type ElementOf<T extends DType> = ArrayOf<T>[number]
export type Scalar = number | bigint
export type Values = ArrayLike<Scalar>

type NativeDType = Exclude<DType, 'float16' | 'bfloat16' | 'float8e4m3' | 'float8e5m2'>
type DTypeOf<V> = { [T in NativeDType]: V extends Arrays[T] ? T : never }[NativeDType]
type ImpliedDType<V> = [DTypeOf<V>] extends [never] ? 'float32' : DTypeOf<V>

/** Memory on a rank's device. It is freed with the test, suite or file fixture that made it. */
export interface DeviceBuffer<T extends DType = DType> {
  readonly dtype: T
  /** In elements. */
  readonly length: number
  readonly address: bigint
  /** A view of the same memory. Negative positions count from the end. */
  slice(start?: number, end?: number): DeviceBuffer<T>
  /** Copies `values` at once, and queues the upload. */
  write(values: Values): void
  read(): Promise<ArrayOf<T>>
  toArray(): Promise<ElementOf<T>[]>
  free(): void
}

/** A buffer, a scalar such as `{ int32: 7 }`, or the bytes of a struct. */
export type KernelArgument = DeviceBuffer | { [T in DType]: Record<T, Scalar> }[DType] | Uint8Array

export interface LaunchShape {
  /** Blocks, along one to three axes. */
  grid: number | readonly number[]
  /** Threads in each block, along one to three axes. */
  block: number | readonly number[]
  /** Dynamic shared memory. */
  sharedBytes?: number
}

export interface Kernel {
  readonly name: string
  /** Runs in order with this rank's calls and copies, and resolves when the kernel has ended. */
  launch(shape: LaunchShape, ...args: KernelArgument[]): Promise<void>
}

/** Device code. It is unloaded with the test, suite or file fixture that made it. */
export interface DeviceModule {
  kernel(name: string): Kernel
}

/** This rank's GPU, or host memory on the host backend. */
export interface Device {
  readonly kind: 'cuda' | 'host'
  /** Among the devices in this rank's `CUDA_VISIBLE_DEVICES`. */
  readonly ordinal: number
  readonly name: string
  /** The `CUstream` that orders this rank's work. 0 on the host backend. */
  readonly stream: bigint
  synchronize(): Promise<void>
  from<V extends Values>(values: V): DeviceBuffer<ImpliedDType<V>>
  from<T extends DType>(values: Values, dtype: T): DeviceBuffer<T>
  full<T extends DType = 'float32'>(length: number, value: Scalar, dtype?: T): DeviceBuffer<T>
  /** `symmetric` allocates with `ncclMemAlloc`. */
  zeros<T extends DType = 'float32'>(
    length: number,
    dtype?: T,
    options?: { symmetric?: boolean },
  ): DeviceBuffer<T>
  /** Memory that you own. Nothing can check the address. */
  wrap<T extends DType = 'float32'>(memory: {
    address: bigint
    length: number
    dtype?: T
  }): DeviceBuffer<T>
  /** Compiles CUDA C++ for this GPU with NVRTC. `flags` are NVRTC's own. */
  compile(source: string, options?: { flags?: readonly string[] }): Promise<DeviceModule>
  /** Loads a PTX, cubin or fatbin file. */
  load(path: string | URL): Promise<DeviceModule>
}

export type ReduceOp = 'sum' | 'prod' | 'min' | 'max' | 'avg' | { preMulSum: Scalar }

/** An `ncclWindow_t`. It lasts as long as its buffer, and the test, suite or fixture that made it. */
export interface DeviceWindow {
  readonly handle: bigint
}

export interface DeviceCommOptions {
  /** The NCCL release whose headers the caller stands for. The default is the loaded one. */
  builtWith?: string
  /** Asks for the loaded release's layout, for kernels compiled at run time. From 2.31. */
  useRuntimeVersion?: boolean
  /** Asks for GPU-initiated networking between all members. */
  gin?: boolean
}

/** An `ncclDevComm`, as NCCL really wrote it. */
export interface DeviceComm {
  readonly size: number
  readonly bytes: Uint8Array
}

/** The same on every member. Bandwidths are in GB/s, by the formulas of nccl-tests. */
export interface Measurement {
  readonly iterations: number
  readonly bytes: number
  /** For one call, averaged over the members. */
  readonly timeMs: number
  readonly algorithmBandwidth: number
  readonly busBandwidth: number
}

export interface Batch {
  send(x: DeviceBuffer, options: { to: number }): void
  recv(x: DeviceBuffer, options: { from: number }): void
}

/** Every rank number given to a method counts within the group, and every count is in elements. */
export interface ProcessGroup {
  readonly isMember: true
  readonly name: string
  readonly rank: number
  readonly size: number
  /** The members' world ranks, in group order. */
  readonly ranks: readonly number[]
  /** Read back from the live communicator and the loaded library. */
  readonly backend: BackendInfo
  toGroupRank(worldRank: number): number
  toWorldRank(groupRank: number): number

  allReduce<T extends DType>(
    x: DeviceBuffer<T>,
    options?: { op?: ReduceOp; out?: DeviceBuffer<T> },
  ): Promise<DeviceBuffer<T>>
  /** Off the root, nothing is written. */
  reduce<T extends DType>(
    x: DeviceBuffer<T>,
    options: { root: number; op?: ReduceOp; out?: DeviceBuffer<T> },
  ): Promise<DeviceBuffer<T>>
  broadcast<T extends DType>(
    x: DeviceBuffer<T>,
    options: { root: number },
  ): Promise<DeviceBuffer<T>>
  allGather<T extends DType>(
    x: DeviceBuffer<T>,
    options?: { out?: DeviceBuffer<T>; counts?: readonly number[] },
  ): Promise<DeviceBuffer<T>>
  reduceScatter<T extends DType>(
    x: DeviceBuffer<T>,
    options?: { op?: ReduceOp; out?: DeviceBuffer<T> },
  ): Promise<DeviceBuffer<T>>
  allToAll<T extends DType>(
    x: DeviceBuffer<T>,
    options?: {
      out?: DeviceBuffer<T>
      sendCounts?: readonly number[]
      recvCounts?: readonly number[]
    },
  ): Promise<DeviceBuffer<T>>
  /** Resolves to `undefined` off the root, where `out` is ignored. */
  gather<T extends DType>(
    x: DeviceBuffer<T>,
    options: { root: number; out?: DeviceBuffer<T> },
  ): Promise<DeviceBuffer<T> | undefined>
  /** Only the root needs `from`. */
  scatter<T extends DType>(
    into: DeviceBuffer<T>,
    options: { root: number; from?: DeviceBuffer<T> },
  ): Promise<DeviceBuffer<T>>
  /** Waits for its `recv`. To exchange data, use `batch`. */
  send<T extends DType>(x: DeviceBuffer<T>, options: { to: number }): Promise<DeviceBuffer<T>>
  recv<T extends DType>(x: DeviceBuffer<T>, options: { from: number }): Promise<DeviceBuffer<T>>
  /** The sends and receives that `build` lists, as one NCCL group. */
  batch(build: (batch: Batch) => void): Promise<void>
  barrier(): Promise<void>
  /** Every member's value, structurally cloned, in group order. */
  allGatherObject<T>(value: T): Promise<T[]>

  /** Every member calls it with the same list, which is sorted. The default is all members. */
  newGroup(
    ranks?: readonly number[],
    options?: { name?: string },
  ): Promise<ProcessGroup | NonMember>
  split(options: { color: number; key?: number; name?: string }): Promise<ProcessGroup>
  split(options: {
    color: number | null
    key?: number
    name?: string
  }): Promise<ProcessGroup | NonMember>
  /** This rank's group on each axis. The last axis varies fastest. */
  mesh<Axis extends string>(axes: Record<Axis, number>): Promise<Record<Axis, ProcessGroup>>

  /** The kinds of link that NCCL's log shows among the members, such as `NET/Socket`. All call it. */
  transports(): Promise<string[]>
  /** `x` must come from `device.zeros(…, { symmetric: true })`. All members call it. */
  registerWindow(x: DeviceBuffer): Promise<DeviceWindow>
  createDeviceComm(options?: DeviceCommOptions): Promise<DeviceComm>
  /**
   * Lends `use` a blocking `ncclComm_t` of these members, with the CUDA context current. All call it.
   * It resolves once `use` has, and `device.stream` is idle.
   */
  withCommunicator<T>(use: (communicator: bigint) => T): Promise<Awaited<T>>
  /** Times the one call that `makeCall` makes on this group. All call it. */
  measure(
    makeCall: () => unknown,
    options?: { iterations?: number; warmup?: number },
  ): Promise<Measurement>

  /** Ends this handle at once. Calls already made still run. Ending the world ends every group. */
  destroy(): Promise<void>
  /** Ends this handle at once, and rejects every member's unfinished calls on the group. */
  abort(): Promise<void>
}

/** What a rank gets for a group that it is not in. */
export interface NonMember {
  readonly isMember: false
  readonly name: string
  readonly rank: -1
  readonly size: -1
  readonly ranks: readonly number[]
  /** Does nothing, so that every rank can tidy up alike. */
  destroy(): Promise<void>
}
