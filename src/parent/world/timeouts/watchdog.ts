import type { Step } from '../../../shared/protocol/messages/lifecycle.ts'
import type { WorldPlan } from '../world-plan.ts'

/** A rank that can still run its timers reports its own timeout. This is its time to do so. */
const SLACK_MS = 250
const LONGEST_DELAY_MS = 2 ** 31 - 1

export interface WatchdogEvents {
  /** A rank that waits for another is not late: the other has a deadline too. */
  isWaiting(rank: number): boolean
  onOverdue(rank: number, step: Step, timeoutMs: number): void
}

/** Each rank's current step and its deadline. They live here, since a stuck rank runs no timers. */
export class Watchdog {
  readonly #plan: WorldPlan
  readonly #events: WatchdogEvents
  readonly #steps: (Step | undefined)[] = []
  readonly #timers: (NodeJS.Timeout | undefined)[] = []
  #isStopped: boolean

  constructor(plan: WorldPlan, events: WatchdogEvents) {
    this.#plan = plan
    this.#events = events
    this.#isStopped = plan.isDebugging
  }

  stepOf(rank: number): Step | undefined {
    return this.#steps[rank]
  }

  /** With no step, the rank is waiting for the parent. */
  watch(rank: number, step: Step | undefined): void {
    clearTimeout(this.#timers[rank])
    this.#steps[rank] = step
    if (!step || step.limit === 'none') return
    const { startTimeoutMs } = this.#plan
    if (step.limit === 'start') this.#arm(rank, step, startTimeoutMs, startTimeoutMs)
    else this.#arm(rank, step, step.limit.timeoutMs, step.limit.remainingMs + SLACK_MS)
  }

  stop(): void {
    this.#isStopped = true
    for (const timer of this.#timers) clearTimeout(timer)
  }

  #arm(rank: number, step: Step, timeoutMs: number, delayMs: number): void {
    if (this.#isStopped) return
    const check = (): void => {
      if (this.#isStopped || this.#steps[rank] !== step) return
      if (this.#events.isWaiting(rank)) this.#arm(rank, step, timeoutMs, timeoutMs + SLACK_MS)
      else this.#events.onOverdue(rank, step, timeoutMs)
    }
    // If this process was the slow one, the rank's news is already in the pipe. Read it first.
    this.#timers[rank] = setTimeout(() => setImmediate(check), Math.min(delayMs, LONGEST_DELAY_MS))
  }
}
