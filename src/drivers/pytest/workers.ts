import { Batches } from '../../engine/schedule/batches.ts'
import { CANCELLED } from '../../engine/schedule/file-results.ts'
import { findShortage } from '../../engine/verdicts/shortage.ts'
import { warn } from '../../engine/watching/findings.ts'
import type { WorldFacts } from '../../shared/protocol/facts.ts'
import type { WhyNotRun } from '../../shared/protocol/states.ts'
import type { RetryPolicy, Shortage, Verdict } from '../../shared/protocol/verdicts.ts'
import { range } from '../../shared/ranks.ts'
import type { Attempted, Next } from './attempt.ts'
import type { SessionCase } from './case-settings.ts'
import {
  type CaseRun,
  type Closed,
  type GivenUp,
  PytestSession,
  type SessionListener,
  type SessionRequest,
} from './session.ts'
import type { WorkerPlaces } from './worker-places.ts'

/** Hears how cases go. Each method that takes a worker may be called for several at once. */
export interface CasesListener {
  /** The run's own. */
  retry: RetryPolicy
  /** Whose fixtures stay after a worker's last case. */
  last: Next
  /** How long the case took in an earlier run, if one timed it. */
  durationOf(each: SessionCase): number | undefined
  /** Why no further case is to begin. */
  whyStopped(): WhyNotRun | undefined
  /** Whether the ranks may begin the next case before this listener has heard of the last. */
  allowsEarlyStart?(): boolean
  /** What the run has come to so far, for sessions that finish early. */
  status(): number
  /** A worker's ranks are ready for an attempt. */
  onStart(each: SessionCase, worker: number): void
  /** That worker's next step waits for it. */
  onAttempt(each: SessionCase, attempt: Attempted, worker: number): Promise<void> | void
  /** This method is called once for each case, also for one that never began. */
  onEnd(each: SessionCase, givenUp: GivenUp | undefined, worker: number): void
  /** Fresh ranks did not get to their cases. */
  onFailedStart(verdict: Verdict, file: string | undefined): void
}

interface Worker {
  index: number
  session: PytestSession
  /** The cases that it has taken and not begun, with the next one last. */
  batch: SessionCase[]
  running?: SessionCase | undefined
  isReady: boolean
}

/** A case that ran short beside others, and how many of its attempts had counted by then. */
interface SetAside {
  shortage: Shortage
  made: number
}

/** Sessions that take cases from one queue. The first collects, and the others start once it has. */
export class PytestWorkers {
  readonly places: WorkerPlaces

  readonly #request: SessionRequest
  readonly #listenerFor: (worker: number) => SessionListener
  readonly #first: Worker
  /** By index. */
  readonly #workers = new Map<number, Worker>()
  readonly #setAside = new Map<SessionCase, SetAside>()
  readonly #closed: Closed[] = []
  readonly #worlds: WorldFacts[] = []
  #batches = new Batches<SessionCase>([], undefined, () => undefined)
  #dist = 'no'
  #mostReady = 1

  /** `listenerFor` is asked anew for each message, so its answer may change as the files do. */
  constructor(
    request: SessionRequest,
    places: WorkerPlaces,
    listenerFor: (worker: number) => SessionListener,
  ) {
    this.places = places
    this.#request = request
    this.#listenerFor = listenerFor
    this.#first = this.#add(0)
  }

  /** The first session has the queue, and where there is only one worker, a front end may drive it case by case. */
  get first(): PytestSession {
    return this.#first.session
  }

  runningOn(worker: number): SessionCase | undefined {
    return this.#workers.get(worker)?.running
  }

  /** Resolves when each of these has ended. They must be in the queue. */
  async run(cases: SessionCase[], listener: CasesListener): Promise<void> {
    const { count } = this.places
    const dist = count > 1 ? this.#dist : undefined
    this.#batches = new Batches(cases, dist, (each) => listener.durationOf(each))
    const others = range(Math.min(count, this.#batches.count))
      .slice(1)
      .map((index) => this.#workers.get(index) ?? this.#add(index))
    const working = new Map(
      [this.#first, ...others].map((worker) => [worker, this.#work(worker, listener)]),
    )
    await working.get(this.#first)
    // No case is left for those that are still starting, or waiting for their GPUs.
    await Promise.all(others.filter(({ isReady }) => !isReady).map((each) => this.#drop(each)))
    await Promise.all(working.values())
    await this.#runAlone(listener)
    this.#giveUp({ why: listener.whyStopped() ?? CANCELLED }, undefined, listener)
  }

  /** Has every session finish. The first one's end comes first. */
  async close(status: number): Promise<Closed[]> {
    const [own] = await Promise.all([this.first.close(status), this.#closeOthers(status)])
    this.places.remove()
    return [...(own ? [own] : []), ...this.#closed.splice(0)]
  }

  cancel(): void {
    for (const { session } of this.#workers.values()) session.cancel()
  }

  /** Resolves when all their processes are gone. */
  async kill(): Promise<void> {
    await Promise.all(Array.from(this.#workers.values(), ({ session }) => session.kill()))
    this.places.remove()
  }

  async isInTheWay(): Promise<boolean> {
    const answers = Array.from(this.#workers.values(), ({ session }) => session.isInTheWay())
    return (await Promise.all(answers)).includes(true)
  }

  #add(index: number): Worker {
    const listOutstanding = (): SessionCase[] => [
      // The session itself knows whether its own case will run again.
      ...[...this.#workers.values()].flatMap((each) =>
        each.index === index ? [] : (each.running ?? []),
      ),
      ...this.#setAside.keys(),
    ]
    const own = (): SessionListener => this.#listenerFor(index)
    const session = new PytestSession(
      { ...this.places.assign(this.#request, index), listOutstanding },
      {
        worldStarted: (facts, logFolder) => {
          this.#worlds.push(facts)
          this.#countReady()
          own().worldStarted(facts, logFolder)
        },
        configured: (options) => {
          this.#dist = options.dist
          own().configured(options)
        },
        output: (...output) => own().output(...output),
        wrote: (text) => own().wrote(text),
        startsAfresh: () => own().startsAfresh(),
        imported: (files) => own().imported(files),
      },
    )
    if (index > 0) session.queue = this.first.queue
    const worker = { index, session, batch: [], isReady: index === 0 }
    this.#workers.set(index, worker)
    return worker
  }

  #countReady(): void {
    const ready = [...this.#workers.values()].filter(({ isReady }) => isReady)
    this.#mostReady = Math.max(this.#mostReady, ready.length)
    for (const facts of this.#worlds) {
      for (const warning of this.places.warnings) warn(facts, warning)
      if (this.#mostReady > 1) facts.workers = this.places.describe(this.#mostReady)
    }
  }

  async #drop(worker: Worker): Promise<void> {
    this.#workers.delete(worker.index)
    await worker.session.kill()
  }

  async #closeOthers(status: number): Promise<void> {
    const others = [...this.#workers.values()].filter((worker) => worker !== this.#first)
    const closed = await Promise.all(others.map(({ session }) => session.close(status)))
    for (const { index } of others) this.#workers.delete(index)
    this.#closed.push(...closed.flatMap((each) => each ?? []))
  }

  /** The others go on without a worker that the machine has no room for. */
  async #prepare(worker: Worker, listener: CasesListener): Promise<void> {
    const givenUp = await worker.session.prepare((verdict) => {
      const shortage = findShortage(verdict)
      const [facts] = this.#worlds
      if (!shortage) listener.onFailedStart(verdict, undefined)
      else if (facts) warn(facts, `A worker ran out of ${shortage} as it started, so fewer ran.`)
    })
    if (givenUp) return this.#drop(worker)
    worker.isReady = true
    this.#countReady()
  }

  #peek(worker: Worker): SessionCase | undefined {
    if (worker.batch.length === 0)
      worker.batch = this.#batches.take(this.places.chooseCases(worker.index)).reverse()
    return worker.batch.at(-1)
  }

  async #work(worker: Worker, listener: CasesListener): Promise<void> {
    if (!worker.isReady) await this.#prepare(worker, listener)
    const mayGoOn = (): boolean => worker.session.isAhead || !listener.whyStopped()
    while (worker.isReady && mayGoOn() && this.#peek(worker)) {
      const each = worker.batch.pop() as SessionCase
      const findNext = (): Next =>
        this.#peek(worker) ?? this.#setAside.keys().next().value ?? listener.last
      const isAlone = this.#workers.size === 1
      const isKnown = worker.batch.length > 0 || isAlone
      // A single worker has all the cases in one batch.
      const isCertain = this.places.count === 1 && listener.allowsEarlyStart?.()
      await this.#runCase(worker, each, listener, {
        next: isKnown ? findNext() : findNext,
        afterNext: isCertain ? (worker.batch.at(-2) ?? listener.last) : undefined,
        isAlone,
      })
    }
  }

  /** The other sessions finish first, so that their memory is free. */
  async #runAlone(listener: CasesListener): Promise<void> {
    if (this.#setAside.size > 0 && !listener.whyStopped())
      await this.#closeOthers(listener.status())
    for (const each of this.#setAside.keys()) {
      if (listener.whyStopped()) return
      const [, next = listener.last] = this.#setAside.keys()
      await this.#runCase(this.#first, each, listener, { next, isAlone: true })
    }
  }

  async #runCase(
    worker: Worker,
    each: SessionCase,
    listener: CasesListener,
    { isAlone, ...order }: Pick<CaseRun, 'next' | 'afterNext'> & { isAlone: boolean },
  ): Promise<void> {
    const { index, session } = worker
    const earlier = this.#setAside.get(each)
    const marks = this.places.count > 1 && { worker: index, ranAgainAlone: earlier?.shortage }
    let made = earlier?.made ?? 0
    this.#setAside.delete(each)
    session.queue.remove(each)
    worker.running = each
    const givenUp = await session.run(each, {
      ...order,
      made,
      retry: listener.retry,
      onStart: () => listener.onStart(each, index),
      onFailedStart: (verdict) => listener.onFailedStart(verdict, each.file),
      setsAside: ({ verdict, stop }) => {
        const shortage = isAlone || stop ? undefined : findShortage(verdict)
        if (shortage) this.#setAside.set(each, { shortage, made })
        return shortage !== undefined
      },
      onAttempt: (attempt) => {
        made++
        const verdict = marks ? { ...attempt.verdict, ...marks } : attempt.verdict
        return listener.onAttempt(each, { ...attempt, verdict }, index)
      },
    })
    worker.running = undefined
    if (!this.#setAside.has(each)) listener.onEnd(each, givenUp, index)
    if (givenUp)
      this.#giveUp(
        { ...givenUp, failure: undefined },
        givenUp.isOfFile ? each.file : undefined,
        listener,
      )
  }

  /** Ends the cases that no worker is running: all, or those of that file. */
  #giveUp(givenUp: GivenUp, file: string | undefined, listener: CasesListener): void {
    const isMeant = (each: SessionCase): boolean => (file ?? each.file) === each.file
    const workers = [...this.#workers.values()]
    const waiting = new Set([
      ...this.#batches.cases,
      ...workers.flatMap(({ batch }) => batch),
      ...this.#setAside.keys(),
    ])
    const isKept = (each: SessionCase): boolean => !isMeant(each)
    this.#batches.keep(isKept)
    for (const worker of workers) worker.batch = worker.batch.filter(isKept)
    // The queue has pytest's order.
    for (const each of [...this.#setAside.keys(), ...this.first.queue.remaining]) {
      if (!waiting.has(each) || !isMeant(each)) continue
      this.#setAside.delete(each)
      this.first.queue.remove(each)
      listener.onEnd(each, givenUp, 0)
    }
  }
}
