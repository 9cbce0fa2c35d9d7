import type { Call, GroupLabel, NextCall, Refusal } from './calls.ts'
import type { CommunicatorInfo, WorldFacts } from './facts.ts'
import type { ProgramGroup, ProgramRecord } from './programs.ts'
import type { ReportedCall } from './reported-calls.ts'
import type { CauseKind, Origin, RankState, WhyNotRun } from './states.ts'

/** An error as Vitest serialises it. Tests can throw anything, so no field is trusted. */
export type RawError = Record<string, unknown>

export interface ErrorData extends RawError {
  name: string
  message: string
  stack?: string
  diff?: string
}

/** What one rank says of one round. */
export interface Outcome {
  state: RankState
  errors: RawError[]
  note?: string
  durationMs?: number
  assertions?: number
  meta?: Record<string, unknown>
  heap?: number
  /** The points at which a schedule held it up. */
  delayedAt?: string[] | undefined
  /** Why this process cannot serve another test. */
  restartReason?: string
}

export interface Cause {
  kind: CauseKind
  ranks: number[]
}

/** An error, with its kind and the ranks to blame for it. */
export interface Fault extends Cause {
  error: ErrorData
  origin?: Origin
  /** The lines of the pool's own that end its error's message. */
  evidence?: string[]
  /** For a mismatch or deadlock among calls that were not held back. */
  calls?: NextCall[]
}

export interface RankVerdict {
  rank: number
  state: RankState
  errors: ErrorData[]
  assertions: number
  durationMs: number
}

export interface CallRecord {
  call: Call
  /** Since the test began: when the call was made, and when it was cleared or refused. */
  madeMs: number
  decidedMs?: number
  state: ReportedCall['state']
  refusal?: Refusal | undefined
}

/** What the parent saw of a test, apart from how it ended. */
export interface Trace {
  world: WorldFacts
  /** For each rank: how many calls it made, and the last of them. */
  calls: { total: number; latest: CallRecord[] }[]
  /** With what each member had seen of the communicator by the end of the test. */
  groups: (GroupLabel & { infos: CommunicatorInfo[] })[]
  /** PyTorch's, in a pytest file. */
  programGroups?: ProgramGroup[] | undefined
}

export type Shortage = 'memory' | 'time'

/** What became of the search for a race in one test. */
export interface RaceFinding {
  /** How many schedules it ran under, without those that narrowed a failure. */
  schedules: number
  /** The schedule under which it failed. */
  failedUnder?: string
  /** It failed again under that schedule, and then passed with no delay. */
  isRace: boolean
}

export interface Verdict {
  state: 'pass' | 'fail' | 'skip'
  /** Each distinct error with the ranks to blame for it, culprit first. */
  failures: Fault[]
  /** The same, with the ranks written into each message. */
  errors: ErrorData[]
  note?: string
  /** It is a skip of the pool's, and not of the test's. */
  givenUp?: WhyNotRun
  cause?: Cause
  /** The parent found the failure, so `test.fails` does not absorb it. */
  isFault: boolean
  /** No further attempt may follow, whatever `retry` says. */
  forbidsRetry?: boolean
  ranks: RankVerdict[]
  durationMs: number
  meta: Record<string, unknown>
  heap?: number
  trace?: Trace
  /** The PYTHONHASHSEED of each rank, if any is a Python that has one. */
  hashSeeds?: (number | null)[] | undefined
  /** Those of every thread of the processes that had to be stopped, with nothing folded. */
  stacks?: string | undefined
  /** The points at which a schedule held its ranks up. */
  delayedAt?: string[] | undefined
  /** How many CUDA streams a schedule could slow, with the default one. */
  streamCount?: number | undefined
  race?: RaceFinding
  /** The worker that ran it, if there were several. */
  worker?: number
  /** What it had run out of beside other workers' cases, before this attempt had the machine alone. */
  ranAgainAlone?: Shortage | undefined
  /** A test's own launches, and those of the beforeAll hooks that ran just before it. */
  programs?: ProgramRecord[]
}

export interface RetryPolicy {
  count: number
  delay: number
  condition?: RegExp
  /** The test gave a condition that is no RegExp, and so cannot reach the parent. */
  isConditionIgnored?: boolean
}

/** Why a task has no part in this run, and the lanes in which it has. */
export interface LeftOut extends WhyNotRun {
  lanes: string[]
}

/** A collected test or suite, as far as the ranks must agree on it. */
export interface TaskShape {
  id: string
  /** The file has none. */
  parent?: string
  type: 'test' | 'suite'
  name: string
  mode: 'run' | 'skip' | 'todo'
  only: boolean
  fails: boolean
  shuffle: boolean
  retry: RetryPolicy
  repeats: number
  /** It measures time, so no schedule may delay it. */
  forbidsDelays?: boolean
  tags: string[]
  /** Set by the parent. */
  leftOut?: LeftOut
}

export interface JudgedAttempt {
  retry: number
  repeat: number
  verdict: Verdict
  startTime: number
}

export interface TaskResult {
  state: 'pass' | 'fail' | 'skip' | 'todo' | 'run'
  errors: ErrorData[]
  note?: string
  /** It is a skip of the pool's, and `note` says the same to people. */
  givenUp?: WhyNotRun | undefined
  startTime?: number
  durationMs?: number
  /** A test's attempts so far. None if it did not run. */
  attempts: JudgedAttempt[]
  /** The verdict that decides a test, or a suite's own failures. */
  verdicts: Verdict[]
}
