// The parent's time, less the spells in which it could not run, as between Ctrl-Z and `fg`. Ranks
// wait for the parent meanwhile, so those spells must count against no deadline.

const TICK_MS = 250
const SHORTEST_SUSPENSION_MS = 1000
const LONGEST_DELAY_MS = 2 ** 31 - 1

let lastSeenAt: number | undefined
let suspendedMs = 0

/** SIGSTOP cannot be caught, so a suspension shows only afterwards, as a gap between two readings. */
export function awakeNow(): number {
  const now = performance.now()
  if (lastSeenAt === undefined) setInterval(awakeNow, TICK_MS).unref()
  else if (now - lastSeenAt > SHORTEST_SUSPENSION_MS) suspendedMs += now - lastSeenAt
  lastSeenAt = now
  return now - suspendedMs
}

export function totalSuspendedMs(): number {
  awakeNow()
  return suspendedMs
}

/** Like `setTimeout`, on that clock. */
export class AwakeTimer {
  readonly dueAt: number
  readonly #fire: () => void
  #timer: NodeJS.Timeout | undefined

  constructor(delayMs: number, fire: () => void) {
    this.dueAt = awakeNow() + delayMs
    this.#fire = fire
    this.#arm(delayMs)
  }

  clear(): void {
    clearTimeout(this.#timer)
    this.#timer = undefined
  }

  #arm(delayMs: number): void {
    const check = (): void => {
      if (!this.#timer) return
      const leftMs = this.dueAt - awakeNow()
      if (leftMs > 1) this.#arm(leftMs)
      else this.#fire()
    }
    // If this process was the slow one, the awaited message is already in its pipe. Read it first.
    this.#timer = setTimeout(() => setImmediate(check), Math.min(delayMs, LONGEST_DELAY_MS))
  }
}

/** Resolves to `undefined` if `work` takes longer than this. */
export function withinAwake<T>(timeoutMs: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = new AwakeTimer(timeoutMs, () => resolve(undefined))
    void work.then(resolve, reject).then(() => timer.clear())
  })
}
