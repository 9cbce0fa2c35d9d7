// Messages about a rank's start and end, its deadlines, and the sync points between tests.

import type { Binaries } from '../../addon/binaries.ts'
import type { Phase } from '../calls.ts'
import type { Variant } from '../facts.ts'
import type { DebuggerPlace } from '../programs.ts'
import type { Schedule } from '../schedule.ts'
import type { Outcome, TaskShape } from '../verdicts.ts'
import type { BackendActivity } from './backend.ts'
import type { SharedSnapshot } from './vitest.ts'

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
  binaries: Binaries
  /** Where the other nodes reach this one, in a cluster. */
  address: string | undefined
  checkCalls: boolean
  isDebugging: boolean
  debugger: DebuggerPlace
  variant: Variant
  /** The lane, if it is a strict one. */
  strictLane: string | undefined
}

export type HookName = 'beforeAll' | 'afterAll' | 'beforeEach' | 'afterEach'

/** What a rank is doing, and how long the parent should wait for it. */
export interface Step {
  /** Follows "in", as in "in the test". */
  label: string
  /** `'start'` means `startTimeout`. */
  limit: { timeoutMs: number; remainingMs: number } | 'start' | 'none'
  hook?: HookName
  isTestBody?: boolean
}

export interface Expiry extends BackendActivity {
  timeoutMs: number
  /** Anything but the test's body. */
  isHook: boolean
  /** It fell due while the rank's thread was blocked, so the parent was not asked first. */
  wasBlocked: boolean
  phase: Phase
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
  /** It follows an attempt that passed, to look for a race. It may have no delays. */
  isTrial?: boolean
  schedule?: Schedule | undefined
}

/** What the ranks do next. */
export interface SyncReply {
  /** The verdict on what they just did. They go into a suite only on `'pass'`. */
  state: 'pass' | 'fail' | 'skip'
  attempt?: Attempt
  /** The reply to the start of the next test, which saves the ranks a sync. */
  entered?: { id: string; state: SyncReply['state']; attempt: Attempt | undefined }
  /** For rank 0 to write. */
  snapshots?: SharedSnapshot[]
}

export interface ParentLifecycleMethods {
  /** A rank's first message. Its wrappers and its node hide the pid from the parent. */
  hello(pid: number): void
  step(step: Step): void
  sync(arrival: Arrival): Promise<SyncReply>
  /** Said at once, so that peers are released and a crash cannot erase the errors. */
  failed(phase: Phase, outcome: Outcome): void
  /** A timeout is due. The reply comes after any `parentWasSuspended` that would put it off. */
  mayExpire(): void
  expired(expiry: Expiry): void
  needSharedDir(): string
}

export interface RankLifecycleMethods {
  ping(): BackendActivity
  /** The parent could not run for this long, which is not to count against any timeout. */
  parentWasSuspended(durationMs: number): void
  exit(): void
}
