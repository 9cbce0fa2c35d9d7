import { AsyncLocalStorage } from 'node:async_hooks'
import { BODY, type Phase } from '../../shared/protocol/calls.ts'
import { PeerFailedError } from '../../shared/protocol/errors.ts'
import { type CallSite, captureCallSite, pointAt } from './call-site.ts'
import type { Delays } from './delays.ts'
import type { Owner } from './owner.ts'
import { Tracker } from './tracker.ts'

/** The time between two sync points: one test attempt, or a suite's beforeAll or afterAll hooks. */
export interface ActiveRound {
  /** Owns what is made by code whose origin is unknown. */
  owner: Owner
  phase: Phase
  /** A call was released because a peer failed. What this rank throws from now on is an effect. */
  onReleased(): void
  /** Skips the test, or in a strict lane fails it. Each reason starts with "requires". */
  unmet(reasons: string[], options?: { optional?: boolean | undefined; site?: CallSite }): never
}

interface Caller {
  owner: Owner
  /** Set when the caller may act during this round alone. */
  round?: ActiveRound
}

/** Who is calling, and the one queue that orders everything that a rank asks of its backend. */
export class Activity {
  /** Those of the running attempt, if this rank is late in it. */
  delays: Delays | undefined
  readonly tracker = new Tracker()
  /** None while the ranks wait at a sync point. */
  round: ActiveRound | undefined

  /** The name of the kernel that the native thread is running. */
  kernel: string | undefined

  readonly #callers = new AsyncLocalStorage<Caller>()
  #tail: Promise<unknown> = Promise.resolve()

  /** Everything that `body` starts, however late, is known to be this caller's. */
  runAs<T>(caller: Caller, body: () => T): T {
    return this.#callers.run(caller, body)
  }

  get phase(): Phase {
    return this.round?.phase ?? BODY
  }

  /** The owner of the running code. Throws if that code has outlived its test or hook. */
  owner(): Owner {
    const caller = this.#callers.getStore() ?? this.round
    const isInTime = caller && 'round' in caller ? caller.round === this.round : true
    if (this.round && caller?.owner.isAlive && isInTime) return caller.owner
    throw new TypeError(
      `This call comes from ${caller ? `code that ${caller.owner.label} left running after its end` : 'outside any test or hook'}. ` +
        'Await everything that uses a group, a buffer or the device.',
    )
  }

  /** Runs `job` after everything queued before it. */
  enqueue<T>(job: () => Promise<T>): Promise<T> {
    const result = this.#tail.then(job)
    this.#tail = result.catch(() => {})
    return result
  }

  drained(): Promise<unknown> {
    return this.#tail
  }

  /**
   * A public asynchronous call. `start` checks its arguments and queues its work at once.
   * Any error is a rejection that points at the user's line, and counts even if not awaited.
   */
  perform<T>(start: (site: CallSite) => Promise<T>): Promise<T> {
    try {
      this.owner()
    } catch (error) {
      // Not tracked, or it would count against whichever test is running now.
      return Promise.reject(error as Error)
    }
    const site = captureCallSite()
    const work = new Promise<T>((resolve) => resolve(start(site)))
    return this.tracker.track(
      work.catch((error: unknown) => {
        if (error instanceof PeerFailedError) this.round?.onReleased()
        throw pointAt(error, site)
      }),
    )
  }
}
