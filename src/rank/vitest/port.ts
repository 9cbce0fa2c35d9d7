import type { Arrival } from '../../shared/protocol/messages/lifecycle.ts'
import type { RawError } from '../../shared/protocol/verdicts.ts'
import type { Rank } from '../rank.ts'
import { sync } from './driver.ts'

type Listener = (message: unknown) => void

interface Outgoing {
  __vitest_worker_response__?: true
  type?: string
  error?: RawError
  /** A birpc request's method, id and arguments. */
  m?: string
  i?: string
  a?: unknown[]
}

const POINTS: Record<string, 'started' | 'finished' | 'stopped'> = {
  started: 'started',
  testfileFinished: 'finished',
  stopped: 'stopped',
}

/** Carries Vitest's worker protocol over the rank's link, holding back what the parent says itself. */
export class VitestPort {
  readonly #listeners = new Set<Listener>()
  /** What arrived while Vitest was still being imported. */
  #early: unknown[] | undefined = []

  deliver(message: unknown): void {
    if (this.#early) this.#early.push(message)
    else for (const listener of this.#listeners) listener(message)
  }

  open(): void {
    const early = this.#early ?? []
    this.#early = undefined
    for (const message of early) this.deliver(message)
  }

  on(listener: Listener): void {
    this.#listeners.add(listener)
  }

  off(listener: Listener): void {
    this.#listeners.delete(listener)
  }

  post(rank: Rank, message: Outgoing): void {
    const point = message.__vitest_worker_response__ && POINTS[message.type ?? '']
    if (point) {
      const { error } = message
      const arrival: Arrival = {
        point,
        outcome: error ? { state: 'fail', errors: [error] } : { state: 'pass', errors: [] },
      }
      void sync(rank, arrival)
    } else if (this.#isRedundant(rank, message)) {
      if (message.i) this.deliver({ t: 's', i: message.i })
    } else {
      rank.parent.tell('vitest', message)
    }
  }

  #isRedundant({ config, activity }: Rank, { m: method, a: [first] = [] }: Outgoing): boolean {
    if (method === 'onUnhandledError') {
      const error = first as RawError | null | undefined
      return error?.code === 'ERR_PEER_FAILED' || activity.tracker.reclaim(error?.stack)
    }
    return (
      method === 'onTaskUpdate' ||
      method === 'onQueued' ||
      (method === 'onCollected' && config.rank > 0)
    )
  }
}
