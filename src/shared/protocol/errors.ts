import { nameRanks } from '../ranks.ts'
import { deadlockCulprits, describeDeadlock, describeMismatch } from './call-text.ts'
import type {
  BackendFailure,
  Deadlock,
  Mismatch,
  MismatchField,
  NextCall,
  Refusal,
  Wait,
} from './calls.ts'
import type { LaunchFailure, ProgramGroup, ProgramRecord } from './programs.ts'
import type { CauseKind, Origin } from './states.ts'

/** An error travels to the parent with all its fields. */
const OUTPUT_IN_ERRORS = 1 << 16

const BRAND = Symbol.for('vitest-pool-nccl.error')

abstract class PoolError extends Error {
  abstract readonly code: string

  constructor(message: string) {
    super(message)
    this.name = new.target.name
    Object.defineProperty(this, BRAND, { value: new.target.name })
  }

  // Vite may evaluate a second copy of this module for a test file's imports.
  static override [Symbol.hasInstance](value: unknown): boolean {
    return value instanceof Error && Reflect.get(value, BRAND) === this.name
  }
}

/** NCCL, or the host backend in its place, failed or refused a call. */
export class NcclError extends PoolError {
  readonly code: string
  /** The function that failed, such as `ncclAllReduce`. */
  readonly call: string | undefined
  /** An `ncclResult_t`, or on the host backend an `errno`. */
  readonly result: number | undefined
  /** NCCL's latest warning. It is usually the cause, but may be older. */
  readonly warning: string | undefined
  /** For `ERR_NCCL_VERSION`: the release that the caller was built with, and the loaded one. */
  declare readonly versions?: { builtWith: string; runtime: string }
  /** For `ERR_NCCL_CAPABILITY`: what was needed, and what the communicator reported. */
  declare readonly capability?: { name: string; observed: boolean | 'unknown' }

  constructor(
    message: string,
    facts: Partial<
      Pick<NcclError, 'code' | 'call' | 'result' | 'warning' | 'versions' | 'capability'>
    > = {},
  ) {
    super(facts.warning ? `${message}\nNCCL's last warning: ${facts.warning}` : message)
    this.code = facts.code ?? 'ERR_NCCL'
    this.call = facts.call
    this.result = facts.result
    this.warning = facts.warning || undefined
    if (facts.versions) this.versions = facts.versions
    if (facts.capability) this.capability = facts.capability
  }
}

/** The CUDA driver failed a call. */
export class CudaError extends PoolError {
  readonly code = 'ERR_CUDA'
  readonly call: string
  /** A `CUresult`, or from the compiler an `nvrtcResult`. */
  readonly result: number
  /** The compiler's, if it refused some code. */
  declare readonly log?: string

  constructor({ message, call, result, warning: log }: Omit<BackendFailure, 'origin'>) {
    super(`${call} failed: ${message}${log && `\n${log}`}`)
    if (log) this.log = log
    this.call = call
    this.result = result
  }
}

/** The members of a group made different calls. */
export class CallMismatchError extends PoolError {
  readonly code = 'ERR_CALL_MISMATCH'
  readonly field: MismatchField
  readonly calls: NextCall[]
  readonly culprits: number[]

  constructor(mismatch: Mismatch) {
    super(describeMismatch(mismatch))
    this.field = mismatch.field
    this.calls = mismatch.calls
    this.culprits = mismatch.culprits
  }
}

/** Ranks wait in calls that can never be matched. */
export class DeadlockError extends PoolError {
  readonly code = 'ERR_DEADLOCK'
  readonly waits: Wait[]
  readonly absent: Deadlock['absent']
  /** The ranks of each cycle. None, if a rank is absent. */
  readonly cycles: number[][]
  readonly culprits: number[]

  constructor(deadlock: Deadlock) {
    super(describeDeadlock(deadlock))
    this.waits = deadlock.waits
    this.absent = deadlock.absent
    this.cycles = deadlock.cycles ?? []
    this.culprits = deadlockCulprits(deadlock)
  }
}

/** A call was released because a rank that it needs has failed. It is never reported. */
export class PeerFailedError extends PoolError {
  readonly code = 'ERR_PEER_FAILED'
  readonly culprits: number[]

  constructor(culprits: number[]) {
    const reason = culprits.length > 0 ? `${nameRanks(culprits)} failed` : 'the run was cancelled'
    super(`The call was not completed, because ${reason}.`)
    this.culprits = culprits
  }
}

/** A launched program failed. Every rank gets the same message. */
export class ProgramError extends PoolError {
  readonly code = 'ERR_PROGRAM'
  readonly kind: CauseKind
  readonly culprits: number[]
  /** Of the program on the first culprit. */
  readonly exitCode: number | null
  readonly signal: string | null
  readonly timedOut: boolean
  /** The end of what the program wrote on this rank. */
  readonly stdout: string
  readonly stderr: string
  readonly groups: ProgramGroup[]
  /** The exception and its line, or the signal: what tells this failure's cause from another's. */
  readonly origin: Origin

  constructor(
    { kind, culprits, message, origin }: LaunchFailure,
    { copies, timedOut, groups }: ProgramRecord,
    output: { stdout: string; stderr: string },
  ) {
    super(message)
    // A program that starts its own ranks runs on fewer ranks than it has.
    const culprit =
      copies.find(({ rank }) => rank === culprits[0]) ??
      copies.find(({ state }) => state === 'fail')
    this.kind = kind
    this.culprits = culprits
    this.exitCode = culprit?.exitCode ?? null
    this.signal = culprit?.signal ?? null
    this.timedOut = timedOut
    this.stdout = output.stdout.slice(-OUTPUT_IN_ERRORS)
    this.stderr = output.stderr.slice(-OUTPUT_IN_ERRORS)
    this.groups = groups
    this.origin = origin
  }
}

/** In a strict lane, what a test requires was not there. */
export class RequirementError extends PoolError {
  readonly code = 'ERR_REQUIREMENT'
  readonly unmet: string[]

  constructor(unmet: string[], lane: string) {
    super(
      `It ${unmet.join('; ')}.\nLane ${lane} is strict, so that is a failure. Run the lane where this is met, or pass { optional: true }.`,
    )
    this.unmet = unmet
  }
}

export function errorFromFailure(failure: BackendFailure): Error {
  const { origin, message, call, result, warning } = failure
  switch (origin) {
    case 'cuda':
      return new CudaError(failure)
    case 'nccl':
      return new NcclError(`${call} failed: ${message} (result ${result})`, {
        call,
        result,
        warning,
      })
    case 'host':
      return new NcclError(`The host backend's ${call} failed: ${message}`, {
        code: 'ERR_HOST_BACKEND',
        call,
        result,
      })
    case 'loader':
      return new NcclError(message, { code: 'ERR_NCCL_UNSUPPORTED', call })
    case 'aborted':
      return new NcclError(`The call was stopped: ${message}.`, { code: 'ERR_GROUP_ABORTED' })
    case 'memory':
    case 'usage':
      return new RangeError(message)
  }
}

export function errorFromRefusal(refusal: Refusal): Error {
  switch (refusal.type) {
    case 'mismatch':
      return new CallMismatchError(refusal.mismatch)
    case 'deadlock':
      return new DeadlockError(refusal.deadlock)
    case 'peerFailed':
      return new PeerFailedError(refusal.culprits)
    case 'aborted':
      return new NcclError(`Group '${refusal.group}' was aborted by rank ${refusal.rank}.`, {
        code: 'ERR_GROUP_ABORTED',
      })
    case 'backend':
      return errorFromFailure(refusal.failure)
    case 'limit':
      return new RangeError(refusal.message)
  }
}
