// Users' programs under `launch`.

import type { Per } from '../options/types.ts'
import type { PythonFrame } from './python.ts'
import type { RankCalls } from './reported-calls.ts'
import type { Schedule } from './schedule.ts'
import type { CauseKind, Origin, RankState } from './states.ts'

export type Ending =
  | { how: 'exit'; status: number }
  /** `isOutOfMemory`: the kernel counted a kill for lack of memory meanwhile. */
  | { how: 'signal'; signal: string; isOutOfMemory?: boolean }
  | { how: 'unrunnable'; reason: string }
  /** It sent what is not in the protocol, and was killed for that. */
  | { how: 'unreadable'; reason: string }
  | { how: 'killed' }
  /** A node of the cluster is gone, and with it every rank on any node. */
  | { how: 'lost'; reason: string; wasOnThatNode: boolean }

export interface Crash {
  /** As native/process/crash_handler.cc writes it. */
  trace: string
  stack: PythonFrame[]
}

/** What each rank tells the parent as it calls `launch`. */
export interface LaunchRequest {
  env: Record<string, string | undefined>
  command: string[]
  per: Per
  timeoutMs: number
  graceMs: number
  usesOwnLibrary: boolean
  hasCases: boolean
  /** Without them, the pool's options of these names hold. */
  checkCalls: boolean | undefined
  virtualGpus: boolean | undefined
  /** With `per: 'node'`: torchrun's variables count the nodes. Otherwise they are not set. */
  hasNodeVariables: boolean
}

/** Where the rank is that has the terminal, under `debugRank`. */
export type DebuggerPlace = 'here' | 'elsewhere' | null

export const JUNIT_PLACEHOLDER = '{junit}'

/** The CUDA_DEVICE_ORDER in which CUDA counts GPUs as nvidia-smi and NVML do. */
export const BY_BUS = 'PCI_BUS_ID'

/** A rank's part in a launch. */
export interface LaunchGrant {
  /** The rank that runs the program for this one: itself, or with `per: 'node'` its node's first. */
  runningRank: number
  variables: Record<string, string | undefined>
  /** Variables that give way to the user's. */
  defaults: Record<string, string>
  hasVirtualGpus: boolean
  /** The leased GPUs, counted along the bus. Without them the program inherits its rank's UUIDs. */
  gpuNumbers: number[] | undefined
  watchesCalls: boolean
  sanitizes: boolean
  /** Nothing, unless the run looks for races. With `null` there is no delay yet. */
  schedule: Schedule | null | undefined
  /** For the program's logs, and what the probes record. */
  folder: string
  /** The libnccl that it must load. */
  library: string | undefined
  rasPort: number | undefined
  /** The program is one of several ranks, which meet in a store on MASTER_PORT. */
  sharesStore: boolean
}

export interface ProgramLibrary {
  /** The real path. Empty if NCCL is linked into the program itself. */
  path: string
  version: string
}

export interface TorchFacts {
  version: string
  builtWithNccl: string | null
}

/** A line in the file where a program's processes say what PyTorch and which groups they have. */
export type TorchRecord = TorchFacts | GroupRecord

export interface GroupRecord {
  pid: number
  name: string
  madeBy: string
  isWorld: boolean
  ranks: number[]
  /** The backend's class, and those inside it. */
  classes: string[]
}

/** One of a PyTorch program's process groups. */
export interface ProgramGroup {
  readonly name: string
  /** The members' ranks in the program's world, in group order. */
  readonly ranks: readonly number[]
  readonly backend: {
    /** The fully qualified name of the outermost class. */
    readonly type: string
    /** The classes inside it, from the outside in. */
    readonly wraps: readonly string[]
  }
}

export interface JunitCase {
  suite: string
  name: string
  state: 'pass' | 'fail' | 'skip'
  durationMs: number
  message: string
  detail: string
}

/** A case of the program's own test framework, merged over the ranks. */
export interface ProgramCase extends Pick<JunitCase, 'suite' | 'name' | 'state' | 'durationMs'> {
  ranks: { rank: number; state: RankState; message: string; detail: string }[]
}

export interface ProgramReport {
  rank: number
  ending: Ending
  /** The parent had it stopped. */
  wasStopped: boolean
  crash: Crash | undefined
  traceback: string[]
  lastOutput: string[]
  library: ProgramLibrary | undefined
  transports: string[]
  torch: TorchFacts | undefined
  groups: GroupRecord[]
  /** Why they could not be read, if they were asked for and could not. */
  cases: JunitCase[] | string
}

export interface LaunchFailure {
  kind: CauseKind
  culprits: number[]
  message: string
  origin: Origin
  /** The launch rejects even under `reject: false`. */
  isFatal: boolean
}

/** A list has each rank's value, where they differ. */
export type GivenVariables = Record<string, string | (string | null)[]>

/** A finished launch, as the report keeps it. */
export interface ProgramRecord {
  command: string[]
  hasCases: boolean
  timedOut: boolean
  copies: { rank: number; state: RankState; exitCode: number | null; signal: string | null }[]
  libraries: ProgramLibrary[]
  transports: string[]
  torch: TorchFacts | null
  /** The most ranks that any of its groups or communicators had, or that it started itself. */
  ranks?: number
  /** Those of NCCL, CUDA and PyTorch that the launch's `env` gave the ranks differently. */
  variables?: GivenVariables
  /** The PYTHONHASHSEED of each rank, if any is a Python that has one. */
  hashSeeds?: (number | null)[]
  /** The points at which a schedule held its ranks up. */
  delayedAt?: string[]
  /** How many CUDA streams a schedule could slow, with the default one. */
  streamCount?: number
  /** Those of its ranks, if it failed. */
  calls?: RankCalls[]
  /** Every thread of every process, if the launch was stopped while they ran. */
  stacks?: string
  /** What went wrong in a launch that passed all the same. */
  notes?: string[]
  groups: ProgramGroup[]
  cases: ProgramCase[]
}

export interface LaunchOutcome {
  record: ProgramRecord
  failure: LaunchFailure | undefined
}
