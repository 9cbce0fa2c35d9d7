import { setTimeout as sleep } from 'node:timers/promises'
import {
  AGREED,
  CANCELLED,
  type FileResults,
  NOT_COLLECTED,
  NOT_RUN,
} from '../../engine/schedule/file-results.ts'
import type { FileObserver } from '../../engine/schedule/observer.ts'
import {
  compareCollections,
  compareWithFirstCollection,
} from '../../engine/verdicts/collections.ts'
import { mergeSnapshots } from '../../engine/verdicts/snapshots.ts'
import { amend } from '../../engine/verdicts/verdict.ts'
import { RanksLostError } from '../../engine/world/ranks-lost.ts'
import type { Arrival, SyncReply } from '../../shared/protocol/messages/lifecycle.ts'
import type { Fault, TaskShape, Verdict } from '../../shared/protocol/verdicts.ts'
import type { NonEmpty } from '../../shared/ranks.ts'
import { findDivergence } from './barrier.ts'
import type { Round } from './round.ts'
import type { World } from './world.ts'

const BETWEEN_TASKS = 'the runner, between tests and hooks'

/** Takes one file's ranks from sync point to sync point, and records each verdict. */
export class Lockstep {
  isCancelled = false
  /** How many test attempts have ended with ranks that could go on. */
  completedAttempts = 0
  /** What the first ranks collected. */
  tasks: TaskShape[] | undefined
  /** The present ranks have collected the file. */
  isPastCollection = false

  readonly #results: FileResults
  readonly #observer: FileObserver
  readonly #select: (tasks: TaskShape[]) => TaskShape[]
  #isCollectionValid = true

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
      const { arrivals, reply, needsRestart } = await world.endRound((round, all) => ({
        arrivals: all,
        reply: this.#record(round, all),
        // Fresh ranks would import the file to the same effect.
        needsRestart: all[0].point !== 'collected' && round.restartReason !== undefined,
      }))
      const [arrival] = arrivals
      if (arrival.point === 'finished') return
      const { start } = world.facts
      if (arrival.point === 'collected') start.importMs ??= Date.now() - Date.parse(start.at)
      const answer =
        arrival.point === 'testExit'
          ? await this.#followAttempt(reply, world, arrivals, needsRestart)
          : reply
      if (needsRestart) throw new RanksLostError()
      await world.release(answer, BETWEEN_TASKS, { needsGroups: this.#results.isInsideFile })
    }
  }

  /** Writes the round's verdict into the file's results, and says what the ranks do next. */
  #record(round: Round, arrivals: NonEmpty<Arrival>): SyncReply {
    const divergence = findDivergence(arrivals, (id) => this.#results.nameOf(id))
    if (divergence) throw new RanksLostError([divergence])
    const [arrival] = arrivals
    const results = this.#results
    switch (arrival.point) {
      case 'collected':
        this.#collect(
          round,
          arrivals.map((each) => ('tasks' in each ? each.tasks : [])),
        )
        return { state: 'pass' }
      case 'suiteEnter':
        return { state: results.enterSuite(arrival.id, this.#judgeEntry(round)) ? 'pass' : 'skip' }
      case 'suiteReady': {
        const verdict = this.#judge(round)
        results.suiteReady(verdict)
        return { state: verdict.state }
      }
      case 'suiteExit':
        results.exitSuite(this.#judge(round))
        return { state: 'pass' }
      case 'testEnter':
        return this.#answerTest(arrival.id, results.enterTest(arrival.id, this.#judgeEntry(round)))
      case 'testExit':
        if (!round.restartReason) this.completedAttempts++
        return this.#answerTest(arrival.id, results.endAttempt(this.#judge(round), round.startTime))
      case 'snapshots': {
        const { writes, faults } = mergeSnapshots(
          arrivals.map((each) => ('snapshots' in each ? each.snapshots : [])),
        )
        this.#failFileIfFailed(this.#judge(round, faults))
        return { state: 'pass', snapshots: writes }
      }
      case 'finished':
        this.#failFileIfFailed(round.judge())
        return { state: 'pass' }
      case 'started':
      case 'stopped':
        throw new Error(`The ranks ${arrival.point} in the middle of a file.`)
    }
  }

  #collect(round: Round, byRank: TaskShape[][]): void {
    const [first = []] = byRank
    const imported = round.judge()
    const fault =
      imported.state === 'fail'
        ? undefined
        : (compareCollections(byRank) ??
          (this.tasks && compareWithFirstCollection(this.tasks, first)))
    const verdict = fault ? round.judge([fault]) : imported
    if (!this.tasks) this.#results.adopt(this.#select(first))
    this.tasks ??= first
    this.isPastCollection = true
    this.#isCollectionValid = verdict.state !== 'fail'
    this.#failFileIfFailed(verdict)
  }

  #failFileIfFailed(verdict: Verdict): void {
    if (verdict.state === 'fail') this.#results.failFile(verdict)
  }

  #judgeEntry(round: Round): Verdict {
    if (this.isCancelled) return { ...NOT_RUN, givenUp: CANCELLED }
    return this.#isCollectionValid ? round.judge() : { ...NOT_RUN, givenUp: NOT_COLLECTED }
  }

  #judge(round: Round, faults: Fault[] = []): Verdict {
    const verdict = round.judge(faults, { isCancelled: this.isCancelled })
    const reason = round.restartReason
    return reason ? amend(verdict, `The ranks were killed, because ${reason}.`) : verdict
  }

  /** What lies between one attempt and the next: `bail`, a cancellation, or a retry's delay. */
  async #followAttempt(
    reply: SyncReply,
    world: World,
    arrivals: NonEmpty<Arrival>,
    needsRestart: boolean,
  ): Promise<SyncReply> {
    const { attempt, state } = reply
    const { retry } = this.#results.current
    if (!attempt) {
      if (state === 'fail') await this.#observer.flushed()
    } else if (this.isCancelled) {
      this.#results.abandonTest()
      return this.#answerTest(arrivals[0].id ?? '', undefined)
    } else if (attempt.retry > 0 && !attempt.isTrial && retry.delay > 0) await sleep(retry.delay)
    return needsRestart ? reply : this.#enterNext(reply, world, arrivals)
  }

  /** Saves a sync, after a plain pass alone: anything else may end the run, or need communicators reopened first. */
  #enterNext(answer: SyncReply, world: World, arrivals: NonEmpty<Arrival>): SyncReply {
    const requests = arrivals.map((each) => (each.point === 'testExit' ? each.next : undefined))
    const [id] = requests
    const isPlain =
      answer.state === 'pass' &&
      !answer.attempt &&
      !this.isCancelled &&
      !world.processes.lostError &&
      world.groups.hasNothingToRecycle
    if (!id || !isPlain || requests.some((request) => request !== id)) return answer
    const { state, attempt } = this.#answerTest(id, this.#results.enterTest(id, AGREED))
    return { ...answer, entered: { id, state, attempt } }
  }

  #answerTest(id: string, attempt: SyncReply['attempt']): SyncReply {
    const state = this.#results.stateOf(id)
    return { attempt, state: state === 'pass' || state === 'fail' ? state : 'skip' }
  }
}
