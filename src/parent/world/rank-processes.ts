import pTimeout from 'p-timeout'
import type { Ending, Stream } from '../../shared/process/process-tree.ts'
import { Link } from '../../shared/protocol/link.ts'
import type { ParentMethods, RankMethods } from '../../shared/protocol/messages.ts'
import { range } from '../../shared/ranks.ts'
import { Gang } from './gang.ts'
import { RanksLostError } from './ranks-lost.ts'
import type { WorldPlan } from './world-plan.ts'

/** How long a rank has to show that its event loop still turns. */
export const PING_TIMEOUT_MS = 1000

export type RankLink = Link<ParentMethods, RankMethods>

export interface RankProcessEvents {
  handlersFor(rank: number): ParentMethods
  onLines(rank: number, stream: Stream, text: string): void
  /** These ranks have not carried out an order in time. */
  onOverdue(ranks: number[], label: string, timeoutMs: number): void
}

export interface RankRequest<T> {
  ranks: readonly number[]
  /** Follows "in", as in "in the start of the backend". */
  label: string
  timeoutMs?: number
  ask(link: RankLink, rank: number): Promise<T>
}

/** A gang that the parent can talk to, until it is lost. Every wait on it ends when it is. */
export class RankProcesses {
  readonly ranks: number[]
  readonly gang: Gang
  /** How each rank ended that did so by itself and unasked. */
  readonly deaths = new Map<number, Ending>()
  /** What each rank has been ordered to do, and has not yet done. */
  readonly requests = new Map<number, string>()

  readonly #plan: WorldPlan
  readonly #events: RankProcessEvents
  readonly #links: RankLink[]
  readonly #waits = new Set<(lostError: RanksLostError) => void>()
  #lostError: RanksLostError | undefined
  #isLeaving = false

  constructor(plan: WorldPlan, events: RankProcessEvents) {
    this.#plan = plan
    this.#events = events
    this.ranks = range(plan.processes.length)
    this.#links = this.ranks.map((rank) => {
      // Ranks that are about to be killed must not react to their own loss.
      const post = (message: unknown): void => {
        if (!this.lostError) this.gang.processes[rank]?.send(message)
      }
      return new Link(post, events.handlersFor(rank))
    })
    this.gang = new Gang(plan.processes, {
      onMessage: (rank, message) => this.link(rank).receive(message),
      onLines: (rank, stream, text) => events.onLines(rank, stream, text),
      onEnded: (rank, ending) => {
        if (
          ending.how === 'killed' ||
          (this.#isLeaving && ending.how === 'exit' && ending.status === 0)
        )
          return
        this.deaths.set(rank, ending)
        this.markLost(new RanksLostError([], { isFinal: ending.how === 'unrunnable' }))
      },
    })
  }

  get lostError(): RanksLostError | undefined {
    return this.#lostError
  }

  link(rank: number): RankLink {
    const link = this.#links[rank]
    if (!link) throw new RangeError(`There is no rank ${rank}.`)
    return link
  }

  /** Kills the ranks at once. Only the first loss counts. */
  markLost(lostError: RanksLostError): void {
    this.#lostError ??= lostError
    for (const reject of this.#waits) reject(this.#lostError)
    this.#waits.clear()
    for (const tree of this.gang.processes) tree.kill()
  }

  /** Rejects with the loss, if that comes first. */
  guard<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.lostError) reject(this.lostError)
      else this.#waits.add(reject)
      void work.then(resolve, reject).then(() => this.#waits.delete(reject))
    })
  }

  /** A rank that held a GPU is dying for a while before anyone is told. */
  isResponsive(): Promise<boolean> {
    const answers = this.guard(Promise.all(this.#links.map((link) => link.ask('ping'))))
    return pTimeout(answers, { milliseconds: PING_TIMEOUT_MS }).then(
      () => true,
      () => false,
    )
  }

  /** Asks several ranks at once, under a deadline. */
  async order<T>({
    ranks,
    label,
    timeoutMs = this.#plan.startTimeoutMs,
    ...order
  }: RankRequest<T>): Promise<T[]> {
    const pending = new Set(ranks)
    const timer = this.#plan.isDebugging
      ? undefined
      : setTimeout(() => this.#events.onOverdue([...pending], label, timeoutMs), timeoutMs)
    const carryOut = async (rank: number): Promise<T> => {
      this.requests.set(rank, label)
      const result = await order.ask(this.link(rank), rank)
      pending.delete(rank)
      if (!this.lostError && this.requests.get(rank) === label) this.requests.delete(rank)
      return result
    }
    try {
      return await this.guard(Promise.all(ranks.map(carryOut)))
    } finally {
      clearTimeout(timer)
    }
  }

  /** Lets the ranks exit by themselves, so that profilers and wrappers can write their results. */
  async askToExit(): Promise<void> {
    this.#isLeaving = true
    await this.order({
      ranks: this.ranks,
      label: 'its exit',
      ask: async (link, rank) => {
        link.tell('exit')
        await this.gang.processes[rank]?.ended
      },
    })
  }
}
