import { setTimeout } from '../../shared/process/real-timers.ts'
import { DELAYS_AT_A_POINT, MOST_DELAY_MS, type Schedule } from '../../shared/protocol/schedule.ts'

/** Holds this rank up as one attempt's schedule says. */
export class Delays {
  readonly #schedule: Schedule
  readonly #counts = new Map<string, number>()
  #leftMs: number

  constructor(schedule: Schedule) {
    this.#schedule = schedule
    this.#leftMs = MOST_DELAY_MS / schedule.ranks.length
  }

  get points(): string[] {
    return [...this.#counts.keys()]
  }

  async pause(point: string): Promise<void> {
    const { delayMs, points } = this.#schedule
    const count = this.#counts.get(point) ?? 0
    if (points?.includes(point) === false || count >= DELAYS_AT_A_POINT || this.#leftMs < delayMs)
      return
    this.#counts.set(point, count + 1)
    this.#leftMs -= delayMs
    await new Promise((resolve) => setTimeout(resolve, delayMs))
  }
}
