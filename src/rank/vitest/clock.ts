import { promiseHooks } from 'node:v8'
import { clearTimeout, setTimeout } from '../../shared/process/real-timers.ts'

const realNow = performance.now.bind(performance)

/** Vitest wraps a test or hook in at most this many promises of its own that follow it to its end. */
const WRAPPER_PROMISES = 2

/** A running timeout of a test or hook. */
export interface Limit {
  timeoutMs: number
  endsAt: number
  /** Settle when the timed code does, even after Vitest has stopped waiting for it. */
  promises: Promise<unknown>[]
}

interface Armed extends Limit {
  fire(): void
  stopTracking(): void
  timer?: NodeJS.Timeout
}

export interface ClockEvents {
  onChange(): void
  /** Resolves once the parent has had its chance to call `setBack`. */
  beforeExpiry(): Promise<void>
  onExpiry(limit: Limit, wasBlocked: boolean): void
}

/**
 * The clock that Vitest's timeouts run on. Vitest has no way to read or to stop them, so the rank
 * lends it `setTimeout` and `performance.now` while it takes its own copies of them. Of the
 * timers that it then sets, the timeouts are the ones that it unrefs.
 */
export class Clock {
  events: ClockEvents | undefined
  /** Each timeout that begins gets this much longer. */
  allowanceMs = 0

  readonly #limits = new Map<unknown, Armed>()
  #stops = 0
  #stoppedAt = 0
  #timeStopped = 0
  #timeInTimedWork = 0

  readonly now = (): number => (this.#stops > 0 ? this.#stoppedAt : realNow()) - this.#timeStopped

  get isStopped(): boolean {
    return this.#stops > 0
  }

  /** Of the running timeouts, the one that ends last. */
  get limit(): Limit | undefined {
    let last: Limit | undefined
    for (const limit of this.#limits.values()) if (!last || limit.endsAt > last.endsAt) last = limit
    return last
  }

  /** Puts this clock in the globals' place. Returns a function that puts them back. */
  install(): () => void {
    const original = { setTimeout: globalThis.setTimeout, clearTimeout: globalThis.clearTimeout }
    const { performance: target } = globalThis
    Object.assign(globalThis, { setTimeout: this.#setTimeout, clearTimeout: this.#clearTimeout })
    Object.defineProperty(target, 'now', { value: this.now, configurable: true })
    return () => {
      Object.assign(globalThis, original)
      Reflect.deleteProperty(target, 'now')
    }
  }

  /** Time used by the test, including work that has its own timeout, such as a launch. */
  get elapsed(): number {
    return this.now() + this.#timeInTimedWork
  }

  /** Stops it for work that counts in the test's duration, but has a timeout of its own. */
  stopForTimedWork(): () => void {
    const [restart, startedAt] = [this.stop(), realNow()]
    return () => {
      this.#timeInTimedWork += realNow() - startedAt
      restart()
    }
  }

  /** Gives every running timeout this much longer. */
  setBack(durationMs: number): void {
    this.#timeStopped += durationMs
    this.#timeInTimedWork += durationMs
    for (const [handle, limit] of this.#limits) this.#arm(handle, limit)
    if (this.#limits.size > 0) this.events?.onChange()
  }

  /** Returns a function that starts it again. */
  stop(): () => void {
    if (this.#stops++ === 0) {
      this.#stoppedAt = realNow()
      for (const limit of this.#limits.values()) clearTimeout(limit.timer)
      this.events?.onChange()
    }
    return () => {
      if (--this.#stops > 0) return
      this.#timeStopped += realNow() - this.#stoppedAt
      for (const [handle, limit] of this.#limits) this.#arm(handle, limit)
      this.events?.onChange()
    }
  }

  readonly #setTimeout = Object.assign(
    (
      callback: (...values: unknown[]) => void,
      delay?: number,
      ...values: unknown[]
    ): NodeJS.Timeout => {
      const handle = setTimeout(callback, delay, ...values)
      handle.unref = () => {
        Reflect.deleteProperty(handle, 'unref')
        // Before the runner exists, the caller is some other module that is being loaded.
        if (!this.events) return handle.unref()
        clearTimeout(handle)
        this.#adopt(handle, delay ?? 0, () => callback(...values))
        return handle
      }
      return handle
    },
    setTimeout,
  )

  readonly #clearTimeout = (handle: NodeJS.Timeout | undefined): void => {
    const limit = this.#limits.get(handle)
    if (!limit) return clearTimeout(handle)
    // Code that never yields ends before its timer can fire.
    this.#end(handle, limit, this.now() >= limit.endsAt, true)
  }

  #adopt(handle: unknown, timeoutMs: number, fire: () => void): void {
    const limit: Armed = {
      timeoutMs,
      endsAt: this.now() + timeoutMs,
      promises: [],
      fire,
      stopTracking: () => {},
    }
    this.#limits.set(handle, limit)
    this.#arm(handle, limit)
    if (this.allowanceMs > 0) this.setBack(this.allowanceMs)
    this.events?.onChange()
    const stop = promiseHooks.onInit((promise) => {
      if (limit.promises.push(promise) === WRAPPER_PROMISES) limit.stopTracking()
    })
    limit.stopTracking = () => void stop()
  }

  #arm(handle: unknown, limit: Armed): void {
    if (this.isStopped) return
    const expire = async (): Promise<void> => {
      await this.events?.beforeExpiry()
      if (!this.#limits.has(handle) || limit.timer !== timer || this.isStopped) return
      this.#end(handle, limit, true, false)
      limit.fire()
    }
    clearTimeout(limit.timer)
    const timer = setTimeout(() => void expire(), Math.min(limit.endsAt - this.now(), 2 ** 31 - 1))
    limit.timer = timer
  }

  #end(handle: unknown, limit: Armed, hasExpired: boolean, wasBlocked: boolean): void {
    clearTimeout(limit.timer)
    limit.stopTracking()
    this.#limits.delete(handle)
    if (hasExpired) this.events?.onExpiry(limit, wasBlocked)
    this.events?.onChange()
  }
}
