import { awakeNow, AwakeTimer } from '../../../engine/awake-time.ts'
import type { WorldPlan } from '../../../engine/world/world-plan.ts'
import type { Step } from '../../../shared/protocol/messages/lifecycle.ts'

/** A rank that can still run its timers reports its own timeout. This is its time to do so. */
const SLACK_MS = 250

export interface StepTimerEvents {
  /** A rank that waits for another is not late: the other has a deadline too. */
  isWaiting(rank: number): boolean
  onOverdue(rank: number, step: Step, timeoutMs: number): void
}

/** Each rank's current step and its deadline. They live here, since a stuck rank runs no timers. */
export class StepTimers {
  readonly #plan: WorldPlan
  readonly #events: StepTimerEvents
  readonly #steps: (Step | undefined)[] = []
  readonly #deadlines = new Map<number, { timer: AwakeTimer; timeoutMs: number }>()
  #isStopped: boolean

  constructor(plan: WorldPlan, events: StepTimerEvents) {
    this.#plan = plan
    this.#events = events
    this.#isStopped = plan.isDebugging
  }

  stepOf(rank: number): Step | undefined {
    return this.#steps[rank]
  }

  /** When the first of the ranks' own timeouts can fire, by `awakeNow`. */
  get nextDeadline(): number {
    return Math.min(...Array.from(this.#deadlines.values(), ({ timer }) => timer.dueAt - SLACK_MS))
  }

  /** The rank's timer has fired, and it is about to report that itself. */
  expectExpiry(rank: number): void {
    const [step, deadline] = [this.#steps[rank], this.#deadlines.get(rank)]
    if (!step || !deadline || deadline.timer.dueAt > awakeNow() + SLACK_MS) return
    deadline.timer.clear()
    this.#arm(rank, step, deadline.timeoutMs, SLACK_MS)
  }

  /** With no step, the rank is waiting for the parent. */
  begin(rank: number, step: Step | undefined): void {
    this.#deadlines.get(rank)?.timer.clear()
    this.#deadlines.delete(rank)
    this.#steps[rank] = step
    if (!step || step.limit === 'none') return
    const { startTimeoutMs } = this.#plan
    if (step.limit === 'start') this.#arm(rank, step, startTimeoutMs, startTimeoutMs)
    else this.#arm(rank, step, step.limit.timeoutMs, step.limit.remainingMs + SLACK_MS)
  }

  stop(): void {
    this.#isStopped = true
    for (const { timer } of this.#deadlines.values()) timer.clear()
  }

  #arm(rank: number, step: Step, timeoutMs: number, delayMs: number): void {
    if (this.#isStopped) return
    const check = (): void => {
      if (this.#events.isWaiting(rank)) this.#arm(rank, step, timeoutMs, timeoutMs + SLACK_MS)
      else this.#events.onOverdue(rank, step, timeoutMs)
    }
    this.#deadlines.set(rank, { timer: new AwakeTimer(delayMs, check), timeoutMs })
  }
}
