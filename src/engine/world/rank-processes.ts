import type { ProcessSpec, RankProcess, Stream } from '../../shared/process/process-tree.ts'
import { Link, type Methods } from '../../shared/protocol/link.ts'
import type { Ending } from '../../shared/protocol/programs.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'
import { range } from '../../shared/ranks.ts'
import { AwakeTimer, withinAwake } from '../awake-time.ts'
import { type Death, explainDeaths } from '../verdicts/deaths.ts'
import { mergeFaults } from '../verdicts/error-merge.ts'
import { blameLostNode, blameUnkillable, RanksLostError, setupFault } from './ranks-lost.ts'
import type { WorldPlan } from './world-plan.ts'

/** A process that SIGKILL has not ended by then is stuck in the kernel. */
const KILL_TIMEOUT_MS = 20_000

export type RankLink<Remote extends Methods<Remote>> = Pick<Link<object, Remote>, 'ask' | 'tell'>

export interface RankProcessEvents {
  /** What runs as this rank. */
  specFor(rank: number): ProcessSpec | 'follower'
  handlersFor(rank: number): object
  onLines(rank: number, stream: Stream, text: string): void
  /** The ranks cannot go on, but are still alive. The listener must soon call `markLost`. */
  onAboutToBeLost(): void
  /** These ranks have not answered a request in time. */
  onOverdue(ranks: number[], label: string, timeoutMs: number): void
}

export interface RankRequest<Remote extends Methods<Remote>, T> {
  ranks: readonly number[]
  /** Follows "in", as in "in the start of the backend". */
  label: string
  /** The request is part of a call that the user's code made, such as `newGroup()`. */
  isPartOfCall?: boolean
  timeoutMs?: number
  ask(link: RankLink<Remote>, rank: number): Promise<T>
}

/**
 * A world's processes, and the parent's calls to them. They start together and are killed
 * together. Once they are lost, every wait on them rejects.
 */
export class RankProcesses<Remote extends Methods<Remote>> {
  readonly ranks: number[]
  /** How each rank ended that did so by itself and unasked. */
  readonly deaths = new Map<number, Ending>()
  /** What each rank has been asked to do, and has not yet done. */
  readonly requests = new Map<
    number,
    Pick<RankRequest<Remote, unknown>, 'label' | 'isPartOfCall'>
  >()
  lostAt: number | undefined
  readonly #plan: WorldPlan
  readonly #events: RankProcessEvents
  readonly #links: Link<object, Remote>[]
  readonly #processes: RankProcess[] = []
  readonly #waits = new Set<(error: RanksLostError) => void>()
  /** Faults that end the world, found before it is marked lost. */
  readonly #fatalFaults: Fault[] = []
  #lostError: RanksLostError | undefined
  /** The ranks have been asked to exit, so a status of 0 is no death. */
  isLeaving = false

  constructor(plan: WorldPlan, events: RankProcessEvents) {
    this.#plan = plan
    this.#events = events
    this.ranks = range(plan.started.length)
    this.#links = this.ranks.map(
      (rank) =>
        new Link<object, Remote>((message) => {
          // Ranks that are about to be killed must not react to a peer's death.
          if (!this.lostError) this.send(rank, message)
        }, events.handlersFor(rank)),
    )
    try {
      for (const [rank, { host }] of plan.started.entries()) {
        const spawned = host.spawn(events.specFor(rank), {
          onMessage: (message) => this.#links[rank]?.receive(message),
          onLines: (stream, text) => events.onLines(rank, stream, text),
        })
        this.#processes.push(spawned)
      }
    } catch (error) {
      // Nobody else could reach the ranks that have started.
      for (const started of this.#processes) started.kill()
      throw error
    }
    for (const [rank, { ended }] of this.#processes.entries())
      void ended.then((ending) => this.onEnded(rank, ending))
  }

  protected send(rank: number, message: unknown): void {
    this.#processes[rank]?.send(message)
  }

  processOf(rank: number): RankProcess | undefined {
    return this.#processes[rank]
  }

  get lostError(): RanksLostError | undefined {
    return this.#lostError
  }

  link(rank: number): RankLink<Remote> {
    const link = this.#links[rank]
    if (!link) throw new RangeError(`There is no rank ${rank}.`)
    return link
  }

  /** A rank has died or could not start. The others may be about to meet the same failure. */
  get isAboutToBeLost(): boolean {
    return !this.lostError && this.deaths.size + this.#fatalFaults.length > 0
  }

  /** Throws if the ranks are lost, or about to be. */
  checkAlive(): void {
    if (this.isAboutToBeLost) this.markLost()
    if (this.lostError) throw this.lostError
  }

  /** For a failure to start, which fresh ranks would meet too. Rejects once the ranks are lost. */
  failToStart(faults: Fault[]): Promise<never> {
    this.#fatalFaults.push(...faults)
    this.#events.onAboutToBeLost()
    return this.guard(new Promise(() => {}))
  }

  /** Kills the ranks at once, for a reason that fresh ones would meet too. */
  refuse(message: string): never {
    this.markLost(new RanksLostError([setupFault(message)], { isFinal: true }))
    throw this.lostError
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

  /** Resolves when all are gone, to the faults that explain why. `describe` says how a rank died. */
  async killAndExplain(
    describe: (rank: number, ending: Ending) => Promise<Death>,
  ): Promise<Fault[]> {
    const unkillable = await this.#killAll()
    const deaths = [...this.deaths]
      .filter(([, { how }]) => how !== 'lost')
      .sort(([left], [right]) => left - right)
    return [
      ...blameLostNode(this.deaths),
      ...explainDeaths(await Promise.all(deaths.map((each) => describe(...each)))),
      ...(this.lostError?.faults ?? []),
      ...blameUnkillable(unkillable),
    ]
  }

  /** Whether a node is gone, so that no fresh ranks can be had. */
  get hasLostNode(): boolean {
    return [...this.deaths.values()].some(({ how }) => how === 'lost')
  }

  /** Resolves to the ranks that SIGKILL could not end. */
  async #killAll(): Promise<number[]> {
    this.markLost()
    const patienceMs = Math.max(...this.#plan.started.map(({ host }) => host.patienceMs))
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

  /** Asks several ranks at once, under a deadline. */
  async askAll<T>({
    ranks,
    label,
    isPartOfCall,
    timeoutMs = this.#plan.startTimeoutMs,
    ...request
  }: RankRequest<Remote, T>): Promise<T[]> {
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

  /** The rank's process has ended, or the one without which it is of no use. */
  onEnded(rank: number, ending: Ending): void {
    const hasLeftAsAsked = this.isLeaving && ending.how === 'exit' && ending.status === 0
    if (ending.how !== 'killed' && !hasLeftAsAsked) this.deaths.set(rank, ending)
    if (hasLeftAsAsked) this.requests.delete(rank)
    if (ending.how === 'unrunnable' || ending.how === 'lost')
      this.markLost(new RanksLostError([], { isFinal: ending.how === 'unrunnable' }))
    else if (this.isAboutToBeLost) this.#events.onAboutToBeLost()
  }
}
