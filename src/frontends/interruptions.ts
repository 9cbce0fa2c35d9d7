/** A terminal signals a whole group, and wrappers such as npx then pass the same signal on. */
const SAME_SIGNAL_MS = 250

export interface InterruptionEvents {
  onFirst(signal: NodeJS.Signals): void
  /** The user will not wait for the run to end by itself. */
  onSecond(signal: NodeJS.Signals): void
}

/** Tells a second request to stop from the echoes of the first. */
export class Interruptions {
  readonly #events: InterruptionEvents
  readonly #signals: readonly NodeJS.Signals[]
  /** By source, when it first asked. */
  readonly #firstAt = new Map<string, number>()
  readonly #listener = (signal: NodeJS.Signals): void => this.note('signal', signal)

  constructor(signals: readonly NodeJS.Signals[], events: InterruptionEvents) {
    this.#events = events
    this.#signals = signals
    for (const signal of signals) process.prependListener(signal, this.#listener)
  }

  /** Each source may report the same request, however much later than another. */
  note(source: string, signal: NodeJS.Signals): void {
    const [now, earlier] = [performance.now(), this.#firstAt.get(source)]
    if (earlier === undefined && this.#firstAt.set(source, now).size === 1)
      this.#events.onFirst(signal)
    else if (now - (earlier ?? now) > SAME_SIGNAL_MS) this.#events.onSecond(signal)
  }

  /** After a request to stop the listeners stay, or a further signal would kill the process as it writes the report. */
  close(): void {
    if (this.#firstAt.size > 0) return
    for (const signal of this.#signals) process.off(signal, this.#listener)
  }
}
