import { setTimeout as sleep } from 'node:timers/promises'
import type { Arrival, SyncReply } from '../../shared/protocol/messages.ts'
import type { Fault, TaskShape, Verdict } from '../../shared/protocol/verdicts.ts'
import { type NonEmpty, nameRanks } from '../../shared/ranks.ts'
import { compareCollections, compareWithFirstCollection } from '../verdicts/collections.ts'
import { mergeSnapshots } from '../verdicts/snapshots.ts'
import { amend } from '../verdicts/verdict.ts'
import { findDivergence } from '../world/barrier.ts'
import { RanksLostError } from '../world/ranks-lost.ts'
import type { World } from '../world/world.ts'
import type { FileResults } from './file-results.ts'
import type { FileObserver } from './observer.ts'

const BETWEEN_TASKS = 'the runner, between tests and hooks'
const NOT_RUN: Verdict = {
  state: 'skip',
  errors: [],
  isFault: false,
  ranks: [],
  durationMs: 0,
  meta: {},
}
const AGREED: Verdict = { ...NOT_RUN, state: 'pass' }

/** Takes one file's ranks from sync point to sync point, and records each verdict. */
export class Lockstep {
  isCancelled = false
  /** How many test attempts have ended with the ranks still fit. */
  completedAttempts = 0
  /** What the first ranks collected. */
  tasks: TaskShape[] | undefined
  /** The present ranks have collected the file. */
  isPastCollection = false

  readonly #results: FileResults
  readonly #observer: FileObserver
  readonly #select: (tasks: TaskShape[]) => TaskShape[]
  #isCollectionSound = true

  constructor(
    results: FileResults,
    observer: FileObserver,
    select: (tasks: TaskShape[]) => TaskShape[],
  ) {
    this.#select = select
    this.#results = results
    this.#observer = observer
  }

  /** Returns when the ranks have finished the file. Rejects with a `RanksLostError` if they cannot. */
  async drive(world: World): Promise<void> {
    for (;;) {
      const arrivals = await world.gather()
      const divergence = findDivergence(arrivals, (id) => this.#results.nameOf(id))
      if (divergence) throw new RanksLostError([divergence])
      if (arrivals[0].point === 'finished') return this.#chargeFile(world.judge())

      const answer = await this.#answer(world, arrivals)
      if (arrivals.some(({ outcome }) => outcome.restartReason)) {
        world.closeRound()
        throw new RanksLostError()
      }
      await world.release(answer, BETWEEN_TASKS, { needsGroups: this.#results.isInsideFile })
    }
  }

  async #answer(world: World, arrivals: NonEmpty<Arrival>): Promise<SyncReply> {
    const [arrival] = arrivals
    const results = this.#results
    switch (arrival.point) {
      case 'collected':
        this.#collect(
          world,
          arrivals.map((each) => ('tasks' in each ? each.tasks : [])),
        )
        return { state: 'pass' }
      case 'suiteEnter':
        return { state: results.enterSuite(arrival.id, this.#judgeEntry(world)) ? 'pass' : 'skip' }
      case 'suiteReady': {
        const verdict = this.#judge(world, arrivals)
        results.suiteReady(verdict)
        return { state: verdict.state }
      }
      case 'suiteExit':
        results.exitSuite(this.#judge(world, arrivals))
        world.forgetPrograms()
        return { state: 'pass' }
      case 'testEnter':
        return this.#answerTest(arrival.id, results.enterTest(arrival.id, this.#judgeEntry(world)))
      case 'testExit':
        return this.#enterNext(
          this.#answerTest(arrival.id, await this.#endAttempt(world, arrivals)),
          world,
          arrivals,
        )
      case 'snapshots': {
        const { writes, faults } = mergeSnapshots(
          arrivals.map((each) => ('snapshots' in each ? each.snapshots : [])),
        )
        this.#chargeFile(this.#judge(world, arrivals, faults))
        return { state: 'pass', snapshots: writes }
      }
      case 'started':
      case 'finished':
      case 'stopped':
        throw new Error(`The ranks ${arrival.point} in the middle of a file.`)
    }
  }

  #collect(world: World, byRank: TaskShape[][]): void {
    const [first = []] = byRank
    const imported = world.judge()
    const fault =
      imported.state === 'fail'
        ? undefined
        : (compareCollections(byRank) ??
          (this.tasks && compareWithFirstCollection(this.tasks, first)))
    const verdict = fault ? world.judge([fault]) : imported
    if (!this.tasks) this.#results.adopt(this.#select(first))
    this.tasks ??= first
    this.isPastCollection = true
    this.#isCollectionSound = verdict.state !== 'fail'
    this.#chargeFile(verdict)
  }

  #chargeFile(verdict: Verdict): void {
    if (verdict.state === 'fail') this.#results.failFile(verdict)
  }

  #judgeEntry(world: World): Verdict {
    return this.isCancelled || !this.#isCollectionSound ? NOT_RUN : world.judge()
  }

  #judge(world: World, arrivals: Arrival[], faults: Fault[] = []): Verdict {
    const verdict = world.judge(faults, { isCancelled: this.isCancelled })
    const restartReason = arrivals.flatMap(({ outcome }, rank) =>
      outcome.restartReason ? { rank, reason: outcome.restartReason } : [],
    )
    const reason = restartReason[0]?.reason
    if (!reason) return verdict
    return amend(
      verdict,
      `The ranks were killed, because on ${nameRanks(restartReason.map(({ rank }) => rank))} ${reason}.`,
    )
  }

  async #endAttempt(world: World, arrivals: Arrival[]): Promise<SyncReply['attempt']> {
    const { retry } = this.#results.current
    const verdict = this.#judge(world, arrivals)
    const next = this.#results.endAttempt(verdict, world.roundStartTime)
    world.forgetPrograms()
    world.closeRound()
    if (!arrivals.some(({ outcome }) => outcome.restartReason)) this.completedAttempts++
    if (!next)
      await (this.#results.stateOf(arrivals[0]?.id ?? '') === 'fail'
        ? this.#observer.flushed()
        : undefined)
    else if (this.isCancelled) this.#results.abandonTest()
    else if (next.retry > 0 && retry.delay > 0) await sleep(retry.delay)
    return this.#results.current.type === 'test' ? next : undefined
  }

  /** Saves a sync, after a plain pass alone: anything else may end the run, or need communicators reopened first. */
  #enterNext(answer: SyncReply, world: World, arrivals: NonEmpty<Arrival>): SyncReply {
    const requests = arrivals.map((each) =>
      each.point === 'testExit' && !each.outcome.restartReason ? each.next : undefined,
    )
    const [id] = requests
    const isPlain =
      answer.state === 'pass' && !answer.attempt && !this.isCancelled && world.hasNothingToRecycle
    if (!id || !isPlain || requests.some((request) => request !== id)) return answer
    const { state, attempt } = this.#answerTest(id, this.#results.enterTest(id, AGREED))
    return { ...answer, entered: { id, state, attempt } }
  }

  #answerTest(id: string, attempt: SyncReply['attempt']): SyncReply {
    const state = this.#results.stateOf(id)
    return { attempt, state: state === 'pass' || state === 'fail' ? state : 'skip' }
  }
}
