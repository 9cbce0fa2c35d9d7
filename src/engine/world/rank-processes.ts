import type { RankProcess, Stream } from '../../shared/process/process-tree.ts'
import { Link } from '../../shared/protocol/link.ts'
import type { ParentMethods, RankMethods } from '../../shared/protocol/messages/methods.ts'
import type { PythonDeath } from '../../shared/protocol/messages/pytest.ts'
import type { Ending } from '../../shared/protocol/programs.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'
import { range } from '../../shared/ranks.ts'
import { AwakeTimer, totalSuspendedMs, withinAwake } from '../awake-time.ts'
import { mergeFaults } from '../verdicts/error-merge.ts'
import { RanksLostError } from './ranks-lost.ts'
import type { WorldPlan } from './world-plan.ts'

/** How long a rank has to show that its event loop still turns. */
export const PING_TIMEOUT_MS = 1000

/** A process that SIGKILL has not ended by then is stuck in the kernel. */
const KILL_TIMEOUT_MS = 20_000

export type RankLink = Link<ParentMethods, RankMethods>

export interface RankProcessEvents {
  handlersFor(rank: number): ParentMethods
  onLines(rank: number, stream: Stream, text: string): void
  /** The ranks cannot go on, but are still alive. The listener must soon call `markLost`. */
  onDoomed(): void
  /** These ranks have not answered a request in time. */
  onOverdue(ranks: number[], label: string, timeoutMs: number): void
}

export interface RankRequest<T> {
  ranks: readonly number[]
  /** Follows "in", as in "in the start of the backend". */
  label: string
  /** It is part of a call that the user's code made, such as `newGroup()`. */
  isPartOfCall?: boolean
  timeoutMs?: number
  ask(link: RankLink, rank: number): Promise<T>
}

/**
 * A world's processes, and the parent's calls to them. They start together and are killed
 * together. Once they are lost, every wait on them rejects.
 */
export class RankProcesses {
  readonly ranks: number[]
  /** How each rank ended that did so by itself and unasked. */
  readonly deaths = new Map<number, Ending>()
  /** More is known of those among them that were a rank's Python. */
  readonly pythonDeaths = new Map<number, PythonDeath>()
  /** What each rank has been asked to do, and has not yet done. */
  readonly requests = new Map<number, Pick<RankRequest<unknown>, 'label' | 'isPartOfCall'>>()
  lostAt: number | undefined
  readonly #plan: WorldPlan
  readonly #events: RankProcessEvents
  readonly #links: RankLink[]
  readonly #processes: RankProcess[]
  readonly #waits = new Set<(error: RanksLostError) => void>()
  /** Faults that end the world, found before it is marked lost. */
  readonly #fatalFaults: Fault[] = []
  #lostError: RanksLostError | undefined
  #isLeaving = false

  constructor(plan: WorldPlan, events: RankProcessEvents) {
    this.#plan = plan
    this.#events = events
    this.ranks = range(plan.processes.length)
    this.#links = this.ranks.map((rank) => {
      let toldMs = totalSuspendedMs()
      const post = (message: unknown): void => {
        // Ranks that are about to be killed must not react to a peer's death.
        if (this.lostError) return
        // The rank must set its clock back before any reply lets its test end.
        const untoldMs = totalSuspendedMs() - toldMs
        toldMs += untoldMs
        if (untoldMs > 0) this.link(rank).tell('parentWasSuspended', untoldMs)
        this.#processes[rank]?.send(message)
      }
      return new Link(post, events.handlersFor(rank))
    })
    this.#processes = plan.processes.map(({ host, spec }, rank) => {
      const spawned = host.spawn(spec, {
        onMessage: (message) => this.link(rank).receive(message),
        onLines: (stream, text) => events.onLines(rank, stream, text),
      })
      void spawned.ended.then((ending) => this.#onEnded(rank, ending))
      return spawned
    })
  }

  processOf(rank: number): RankProcess | undefined {
    return this.#processes[rank]
  }

  get lostError(): RanksLostError | undefined {
    return this.#lostError
  }

  link(rank: number): RankLink {
    const link = this.#links[rank]
    if (!link) throw new RangeError(`There is no rank ${rank}.`)
    return link
  }

  /** A rank has died or could not start. The others may be about to meet the same failure. */
  get isDoomed(): boolean {
    return !this.lostError && this.deaths.size + this.#fatalFaults.length > 0
  }

  /** Throws if the ranks are lost, or about to be. */
  checkAlive(): void {
    if (this.isDoomed) this.markLost()
    if (this.lostError) throw this.lostError
  }

  /** A rank is of no use without its Python. */
  onPythonDied(rank: number, death: PythonDeath): void {
    if (this.lostError) return
    this.pythonDeaths.set(rank, death)
    this.#onEnded(rank, death.ending)
  }

  /** For a failure to start, which fresh ranks would meet too. Rejects once the ranks are lost. */
  failToStart(faults: Fault[]): Promise<never> {
    this.#fatalFaults.push(...faults)
    this.#events.onDoomed()
    return this.guard(new Promise(() => {}))
  }

  /** Kills the ranks at once. Only the first error counts. */
  markLost(error = new RanksLostError()): void {
    this.lostAt ??= Date.now()
    this.#lostError ??=
      this.#fatalFaults.length > 0
        ? new RanksLostError([...mergeFaults(this.#fatalFaults), ...error.faults], {
            isFinal: true,
          })
        : error
    for (const reject of this.#waits) reject(this.#lostError)
    this.#waits.clear()
    for (const each of this.#processes) each.kill()
  }

  /** Resolves when all are gone, to the ranks that SIGKILL could not end. */
  async killAll(): Promise<number[]> {
    this.markLost()
    const patienceMs = Math.max(...this.#plan.processes.map(({ host }) => host.patienceMs))
    const unkillable = this.#processes.map(async (each, rank) => {
      if (await withinAwake(KILL_TIMEOUT_MS + patienceMs, each.ended)) return []
      each.abandon()
      return [rank]
    })
    return (await Promise.all(unkillable)).flat()
  }

  async drainOutput(): Promise<void> {
    await this.guard(Promise.all(this.#processes.map((each) => each.drainOutput())))
  }

  /** Rejects if the ranks are lost before `work` settles. */
  guard<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.lostError) reject(this.lostError)
      else this.#waits.add(reject)
      void work.then(resolve, reject).then(() => this.#waits.delete(reject))
    })
  }

  /** Asks them, since a rank that held a GPU takes a while to die and is reported only then. */
  isResponsive(): Promise<boolean> {
    const answers = this.guard(Promise.all(this.#links.map((link) => link.ask('ping'))))
    return withinAwake(PING_TIMEOUT_MS, answers).then(Boolean, () => false)
  }

  /** Asks several ranks at once, under a deadline. */
  async askAll<T>({
    ranks,
    label,
    isPartOfCall,
    timeoutMs = this.#plan.startTimeoutMs,
    ...request
  }: RankRequest<T>): Promise<T[]> {
    const pending = new Set(ranks)
    const timer = this.#plan.isDebugging
      ? undefined
      : new AwakeTimer(timeoutMs, () => this.#events.onOverdue([...pending], label, timeoutMs))
    const carryOut = async (rank: number): Promise<T> => {
      this.requests.set(rank, { label, isPartOfCall })
      const result = await request.ask(this.link(rank), rank)
      pending.delete(rank)
      if (!this.lostError && !this.deaths.has(rank) && this.requests.get(rank)?.label === label)
        this.requests.delete(rank)
      return result
    }
    try {
      return await this.guard(Promise.all(ranks.map(carryOut)))
    } finally {
      timer?.clear()
    }
  }

  /** Lets the ranks exit by themselves, so that profilers and wrappers can write their results. */
  async askToExit(): Promise<void> {
    this.#isLeaving = true
    await this.askAll({
      ranks: this.ranks,
      label: 'its exit',
      ask: async (link, rank) => {
        link.tell('exit')
        await this.#processes[rank]?.ended
      },
    })
    this.checkAlive()
  }

  #onEnded(rank: number, ending: Ending): void {
    const hasLeftAsAsked = this.#isLeaving && ending.how === 'exit' && ending.status === 0
    if (ending.how !== 'killed' && !hasLeftAsAsked) this.deaths.set(rank, ending)
    if (hasLeftAsAsked) this.requests.delete(rank)
    if (ending.how === 'unrunnable' || ending.how === 'lost')
      this.markLost(new RanksLostError([], { isFinal: ending.how === 'unrunnable' }))
    else if (this.isDoomed) this.#events.onDoomed()
  }
}
