import type { Verdict } from '../../shared/protocol/verdicts.ts'
import { Supervisor } from './supervisor.ts'

/** Idle ranks look this often for another world that wants their GPUs. */
const LOOK_EVERY_MS = 250

/**
 * The supervisors of one project that keeps its ranks. Vitest starts as many workers as it has
 * cores for, and a worker whose ranks could get no GPU does better to wait for a set that has one.
 */
export class SupervisorPool {
  readonly #onFailure: (verdict: Verdict) => void
  readonly #all = new Set<Supervisor>()
  readonly #idle: Supervisor[] = []
  readonly #waiting: (() => void)[] = []
  /** How many sets of ranks fit on the GPUs at once. It is known once the first has been planned. */
  #capacity = 1
  #timer: NodeJS.Timeout | undefined
  #stopped: Promise<unknown> = Promise.resolve()

  /** `onFailure` hears what went wrong as idle ranks were stopped. */
  constructor(onFailure: (verdict: Verdict) => void) {
    this.#onFailure = onFailure
  }

  async borrow(): Promise<Supervisor> {
    while (this.#idle.length === 0 && this.#all.size >= this.#capacity)
      await new Promise<void>((resolve) => this.#waiting.push(resolve))
    const supervisor =
      this.#idle.pop() ??
      new Supervisor((capacity) => {
        this.#capacity = capacity
        this.#wake()
      })
    this.#all.add(supervisor)
    return supervisor
  }

  giveBack(supervisor: Supervisor): void {
    if (supervisor.isKilled) this.#all.delete(supervisor)
    else this.#idle.push(supervisor)
    this.#timer ??= setInterval(() => void this.#makeWay(), LOOK_EVERY_MS).unref()
    this.#wake()
  }

  /** Keeps the ranks for a rerun, for as long as nobody else wants their GPUs. */
  rest(): void {
    for (const supervisor of this.#idle) supervisor.isStale = true
  }

  /** Stops the ranks that are not in use, and waits for those that were already stopping. */
  async close(): Promise<void> {
    clearInterval(this.#timer)
    this.#timer = undefined
    const stopping = this.#idle.splice(0)
    for (const supervisor of stopping) this.#all.delete(supervisor)
    this.#wake()
    const stops = stopping.map(async (supervisor) => {
      for (const verdict of await supervisor.stop()) this.#onFailure(verdict)
    })
    this.#stopped = Promise.allSettled([this.#stopped, ...stops])
    await Promise.all([this.#stopped, ...stops])
  }

  async #makeWay(): Promise<void> {
    const wanted = await Promise.all(this.#idle.map((supervisor) => supervisor.isInTheWay()))
    if (wanted.includes(true)) await this.close()
  }

  #wake(): void {
    for (const resolve of this.#waiting.splice(0)) resolve()
  }
}
