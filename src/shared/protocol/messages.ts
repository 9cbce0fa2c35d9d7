// Everything that a rank and the parent say to each other.

import type { BackendFailure, Phase, Refusal, SentCall, SentLabel } from './calls.ts'
import type {
  BackendType,
  Capabilities,
  CommunicatorInfo,
  LibraryFacts,
  RankFacts,
  SharingInEffect,
  Variant,
  WorldFacts,
} from './facts.ts'
import type {
  LaunchGrant,
  LaunchOutcome,
  LoggedCalls,
  ProgramReport,
  RunningProgram,
} from './programs.ts'
import type { Outcome, TaskShape } from './verdicts.ts'

/** A rank's descriptors. The reaper takes number 5 for itself. */
export const FROM_PARENT_FD = 3
export const TO_PARENT_FD = 4
export const LIFELINE_FD = 5
export const CRASH_TRACE_FD = 6

/** A rank's one command-line argument, as JSON. */
export interface RankConfig {
  rank: number
  worldSize: number
  /** The folder of the running Vitest's own code. */
  vitestDist: string
  addonPath: string
  reaperPath: string
  libraryProbePath: string
  /** Where the other nodes reach this one, in a cluster. */
  address: string | undefined
  checkCalls: boolean
  isDebugging: boolean
  variant: Variant
  /** The lane, if it is a strict one. */
  strictLane: string | undefined
}

export type HookName = 'beforeAll' | 'afterAll' | 'beforeEach' | 'afterEach'

/** What a rank is doing, and how long the parent should wait for it. */
export interface Step {
  /** Follows "in", as in "in the test". */
  label: string
  /** `'start'` stands for `startTimeout`. */
  limit: { timeoutMs: number; remainingMs: number } | 'start' | 'none'
  hook?: HookName
}

export interface BackendActivity {
  /** The communicator on which the native thread is working. */
  busyOn: number | undefined
  /** The kernel that it is running. Nothing but SIGKILL ends one. */
  kernel?: string | undefined
}

export interface Expiry extends BackendActivity {
  label: string
  timeoutMs: number
  isHook: boolean
  phase: Phase
}

/** A snapshot that lives in a file which all ranks share. */
export interface SharedSnapshot {
  kind: 'inline' | 'file'
  /** `file:line:column`, or the file alone. */
  place: string
  content: string
  /** Vitest's own record of a pending write. */
  write?: unknown
}

/** The points at which ranks wait for each other. */
export type Arrival = { outcome: Outcome; id?: string } & (
  | { point: 'started' | 'finished' | 'stopped' }
  | { point: 'collected'; tasks: TaskShape[] }
  | { point: 'suiteEnter' | 'suiteReady' | 'suiteExit' | 'testEnter'; id: string }
  /** `next` is the test that this rank would enter now, and that it sees no reason to skip. */
  | { point: 'testExit'; id: string; next: string | undefined }
  | { point: 'snapshots'; snapshots: SharedSnapshot[] }
)

export interface Attempt {
  retry: number
  repeat: number
}

/** What the ranks do next. */
export interface SyncReply {
  /** The verdict on what they just did. They go into a suite only on `'pass'`. */
  state: 'pass' | 'fail' | 'skip'
  attempt?: Attempt
  /** The answer for the next test, which saves the ranks a meeting. */
  entered?: { id: string; state: SyncReply['state']; attempt: Attempt | undefined }
  /** For rank 0 to write. */
  snapshots?: SharedSnapshot[]
}

/** A group that a fixture stands for, and that is made anew whenever a test has ended it. */
export interface FixtureGroup {
  key: string
  name: string
  ranks: number[]
}

export interface SplitRequest {
  color: number | null
  key: number
  /** For a communicator that is lent to users' code. */
  isBlocking?: boolean
}

export interface Clearance {
  /** Every member's payload, in group order. */
  payloads?: unknown[]
  /** This rank's new communicator, if it is a member. */
  communicator?: number
  launch?: LaunchGrant
}

export type OrRefusal<T> = T | { refusal: Refusal }

export interface ParentMethods {
  vitest(message: unknown): void
  step(step: Step): void
  sync(arrival: Arrival): Promise<SyncReply>
  /** Said at once, so that peers are released and a crash cannot erase the errors. */
  failed(phase: Phase, outcome: Outcome): void
  expired(expiry: Expiry): void
  needDevice(): Promise<void>
  needGroup(group: FixtureGroup): Promise<void>
  needSharedDir(): string
  /** The world, and each rank's capabilities in its group if that has started. */
  survey(): { world: WorldFacts; capabilities: Capabilities[] }
  /** A group that the running test has made or looked at, even if it makes no call on it. */
  held(group: SentLabel): void
  communicatorInfo(communicator: number, info: CommunicatorInfo): void
  clear(call: SentCall, payload: unknown): Promise<OrRefusal<Clearance>>
  /** A call that goes to the backend without waiting to be cleared. */
  record(call: SentCall): void
  /** A call on a single-rank group, which has nobody to agree with. */
  recordAlone(call: SentCall, times: number): void
  /** The backend failed. The answer is a refusal if that was another rank's doing. */
  backendFailed(communicator: number): Promise<Refusal | undefined>
  /** This rank's copy has ended, or it runs none. Resolves when all have. */
  programEnded(report: ProgramReport | undefined): Promise<LaunchOutcome>
  release(communicator: number, isReusable: boolean): void
  abort(communicator: number, name: string, activity: BackendActivity): Promise<void>
}

export interface LibraryRequest {
  type: BackendType
  library: string | undefined
  /** The names in the user's `env`, which are reported along with NCCL's and CUDA's. */
  userVariables: string[]
  /** The variables that send NCCL's log to a file of the pool's. */
  logging: { NCCL_DEBUG: string; NCCL_DEBUG_SUBSYS: string; NCCL_DEBUG_FILE: string } | undefined
}

export type Done<T = void> = { value: T } | { failure: BackendFailure }

export interface RankMethods {
  vitest(message: unknown): void
  ping(): BackendActivity
  /** Before a rerun in watch mode, in which any import may have changed. */
  forgetModules(): void
  loadLibrary(request: LibraryRequest): Promise<Done<LibraryFacts>>
  /** The world now holds these GPUs, and this rank is to use `own`. */
  learnGpus(gpus: string[], own: string): void
  /** A test is sure to need it soon. */
  prepareGpu(): void
  startDevice(): Promise<Done<RankFacts>>
  learnSharing(sharing: SharingInEffect): void
  makeUniqueId(): Promise<Done<Uint8Array>>
  connect(communicator: number, ranks: number[], uniqueId: Uint8Array): Promise<Done>
  split(parent: number, child: number, ranks: number[], request: SplitRequest): Promise<Done>
  assignFixtureGroup(group: FixtureGroup, communicator: number): void
  /** With a refusal it is an abort, and calls in flight end with that refusal. */
  close(communicators: number[], refusal: Refusal | undefined): Promise<void>
  /** Looks into a copy that is still running. All are examined before any is stopped. */
  examineProgram(): Promise<RunningProgram | undefined>
  stopProgram(): Promise<void>
  readProgramCalls(): LoggedCalls[]
  exit(): void
}
