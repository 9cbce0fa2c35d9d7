// Users' programs under `launch`.

import type { PythonError, PythonStacks } from './python.ts'
import type { CauseKind, Origin, RankState } from './states.ts'

export type Ending =
  | { how: 'exit'; status: number }
  | { how: 'signal'; signal: string }
  | { how: 'unrunnable'; reason: string }
  | { how: 'killed' }
  /** A node of the cluster is gone, and with it every rank on any node. */
  | { how: 'lost'; reason: string; wasOnThatNode: boolean }

/** What each rank tells the parent as it calls `launch`. */
export interface LaunchRequest {
  command: string[]
  per: 'rank' | 'node'
  timeoutMs: number
  graceMs: number
  usesOwnLibrary: boolean
  hasCases: boolean
}

/** A rank's part in a launch. */
export interface LaunchGrant {
  /** The rank that runs the program for this one: itself, or with `per: 'node'` its node's first. */
  runningRank: number
  variables: Record<string, string | undefined>
  /** For the program's logs, and what the probes record. */
  folder: string
  /** The libnccl that it must load. */
  library: string | undefined
  rasPort: number | undefined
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
  /** Milliseconds from its start to the first sign of a failure, or to its end. */
  failedAtMs: number
  traceback: string[]
  lastOutput: string[]
  library: ProgramLibrary | undefined
  transports: string[]
  torch: TorchFacts | undefined
  groups: ProgramGroup[]
  /** Why they could not be read, if they were asked for and could not. */
  cases: JunitCase[] | string
}

/** A program that was still running when the parent had it examined. */
export interface RunningProgram {
  rank: number
  /** Of each Python process. */
  stacks: PythonStacks[]
  /** Those that are being handled in an except or finally block. */
  exceptions?: PythonError[]
  /** None of its processes was computing. */
  isAsleep?: boolean
  ras: string[] | undefined
}

/** One process's calls, from NCCL's log. */
export interface LoggedCalls {
  /** The rank that ran the program. */
  rank: number
  /** In the first communicator that the process joined. */
  ncclRank: number
  last: string[]
  communicators: {
    /** The same in every member's log. */
    id: string
    size: number
    /** How many collectives came before those listed. */
    skipped: number
    collectives: string[]
  }[]
}

export interface LaunchFailure {
  kind: CauseKind
  culprits: number[]
  message: string
  origin: Origin
  /** The launch rejects even under `reject: false`. */
  isFatal: boolean
}

/** A finished launch, as the report keeps it. */
export interface ProgramRecord {
  command: string[]
  hasCases: boolean
  timedOut: boolean
  copies: { rank: number; state: RankState; exitCode: number | null; signal: string | null }[]
  libraries: ProgramLibrary[]
  transports: string[]
  torch: TorchFacts | null
  groups: ProgramGroup[]
  cases: ProgramCase[]
}

export interface LaunchOutcome {
  record: ProgramRecord
  failure: LaunchFailure | undefined
}
