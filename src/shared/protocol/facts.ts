import type { Per } from '../options/types.ts'
import type { LostCheck } from './lost-checks.ts'
import type { GivenVariables, ProgramLibrary, TorchFacts } from './programs.ts'

export type BackendType = 'nccl' | 'host'

/** How ranks came to share a GPU. `'none'` when each has its own, or there is no GPU. */
export type SharingInEffect = 'none' | 'network' | 'p2p'

export interface DeviceFacts {
  kind: 'cuda' | 'host'
  ordinal: number
  name: string
  memoryBytes: number
  uuid?: string
  /** For a MIG instance, the GPU that it is a part of. */
  cardUuid?: string
  /** Its compute mode is `EXCLUSIVE_PROCESS`. */
  isExclusive?: boolean
  computeCapability?: string
  /** The newest CUDA that the driver supports. */
  cudaVersion?: string
  driverVersion?: string
  fabric?: Fabric
}

/** NVML's view of multi-node NVLink. */
export interface Fabric {
  state: 'unknown' | 'unsupported' | 'not started' | 'in progress' | 'complete'
  /** These three are present once it is complete. `status` is an `nvmlReturn_t`. */
  status?: number
  clusterUuid?: string
  cliqueId?: number
}

export const CAPABILITY_NAMES = [
  'deviceApi',
  'multimem',
  'gin',
  'railedGin',
  'hostRma',
  'mnnvl',
] as const

/** What a release cannot tell is `'unknown'`, not `false`. */
export type Capabilities = Readonly<Record<(typeof CAPABILITY_NAMES)[number], boolean | 'unknown'>>

/** What one member has seen of a communicator. */
export interface CommunicatorInfo {
  type: BackendType
  capabilities: Capabilities
  /** The links that it has used so far. */
  transports: string[]
}

export interface LibraryFacts {
  /** The real path of the file that was loaded. */
  path: string
  version: string
  /** Other copies that the search could have found. */
  passedOver: string[]
}

/** What a rank found when it started its backend. */
export interface RankFacts {
  rank: number
  host: string
  device: DeviceFacts
  library: LibraryFacts
  env: Record<string, string>
}

/** A project's value on each axis of its matrix. */
export type Variant = Readonly<Record<string, string | number | boolean | undefined>>

export interface AxisFacts {
  name: string
  /** A list of one option's values, a list of one variable's, or named sets of options. */
  kind: 'option' | 'variable' | 'named'
  value: string
  /** The options and variables that it sets. */
  sets: string[]
}

/** What ran a pytest file. */
export interface PytestFacts {
  per: Per
  /** The interpreter's path and release. Empty until it has started, as `version` is. */
  python: string
  pythonVersion: string
  version: string
  /** On every rank, its process came from a fork server. */
  isForked?: boolean
  torch: TorchFacts | null
  libraries: ProgramLibrary[]
  transports: string[]
}

/** When one set of ranks was started, and how long that took. */
export interface WorldStart {
  at: string
  /** Until they had imported their first file. */
  importMs?: number
  /** For the backend and its first group, with any wait for the GPUs. */
  backendMs?: number
}

/** One set of rank processes. */
/** Of the worlds that ran cases side by side. */
export interface WorkersFacts {
  count: number
  /** There were too few GPUs for each to lease its own. */
  sharesGpus: boolean
}

export interface WorldFacts {
  /** It differs for each set of processes. */
  id: string
  size: number
  backend: BackendType
  /** Why `backend: 'auto'` chose the host backend. */
  fallbackReason: string | undefined
  sharing: SharingInEffect
  start: WorldStart
  /** How many sets of ranks had been replaced in this file before this one. */
  restarts: number
  /** The variables that are the user's doing, and not the pool's. */
  variables: GivenVariables
  /** In a cluster, the host of each node that it uses. */
  nodes: string[]
  /** The GPUs that it leased for programs. */
  gpus: DeviceFacts[]
  /** How many its programs saw in their place, if any did. */
  virtualGpus?: number
  workers?: WorkersFacts | undefined
  /** Empty unless a test has needed the backend. */
  ranks: RankFacts[]
  warnings: string[]
  lostChecks: LostCheck[]
  /** The `seed` option in effect, once a hash seed or a schedule may have come from it. */
  seed?: number
  /** For each case whose forks imported a module that `preload` could have, how long that took. */
  slowImports: { module: string; durationMs: number }[]
  pytest?: PytestFacts & { hasUsedNccl: boolean }
}

export interface BackendInfo {
  readonly type: BackendType
  /** NCCL's release, or this package's on the host backend. */
  readonly version: string
  /** The real path of libnccl, or of the addon on the host backend. */
  readonly library: string
  readonly sharing: SharingInEffect
  readonly capabilities: Capabilities
}

/** NCCL tells GPUs apart by their bus, so to it the MIG instances of one card are one GPU. */
export function cardOf({ cardUuid, uuid }: DeviceFacts): string | undefined {
  return cardUuid ?? uuid
}

/** The pool itself gives each rank or node its own, so a difference in one is no news. */
export function isPerRankVariable(name: string): boolean {
  return ['CUDA_VISIBLE_DEVICES', 'NCCL_HOSTID', 'NCCL_RAS_ADDR'].includes(name)
}

export function versionFromCode(code: number): string {
  // Before 2.9 the minor number had one digit.
  const scale = code < 10_000 ? 1000 : 10_000
  return `${Math.floor(code / scale)}.${Math.floor((code % scale) / 100)}.${code % 100}`
}

export function codeFromVersion(version: string): number {
  const [major = 0, minor = 0, patch = 0] = version.split('.').map(Number)
  return major * 10_000 + minor * 100 + patch
}

/** Negative when `left` is the older. Missing parts count as 0. */
export function compareVersions(left: string, right: string): number {
  const [a, b] = [left.split('.'), right.split('.')]
  for (let part = 0; part < Math.max(a.length, b.length); part++) {
    const difference = Number(a[part] ?? 0) - Number(b[part] ?? 0)
    if (difference !== 0) return difference
  }
  return 0
}

/** The backend that the ranks have really used so far. */
export function backendInUse({ backend, ranks, pytest }: WorldFacts): BackendType | undefined {
  const isInUse = pytest ? backend === 'host' || pytest.hasUsedNccl : ranks.length > 0
  return isInUse ? backend : undefined
}
