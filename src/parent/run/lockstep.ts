import { setTimeout as sleep } from 'node:timers/promises'
import type { Answer, Arrival } from '../../shared/protocol/messages.ts'
import { nameRanks, type NonEmpty } from '../../shared/ranks.ts'
import type { Fault, TaskShape, Verdict } from '../../shared/protocol/verdicts.ts'
import { compareCollections, compareWithFirstCollection } from '../verdicts/collections.ts'
import { mergeSnapshots } from '../verdicts/snapshots.ts'
import { amend } from '../verdicts/verdict.ts'
import { findDivergence } from '../world/barrier.ts'
import type { Ledger } from './file-results.ts'
import { Loss } from '../world/ranks-lost.ts'
import type { FileObserver } from './observer.ts'
import type { World } from '../world/world.ts'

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

/** Walks one file's ranks from meeting to meeting, and writes each verdict into the ledger. */
export class Lockstep {
  isCancelled = false
  /** How many test attempts have ended with the ranks still fit. */
  soundAttempts = 0
  /** What the first ranks collected. */
  tasks: TaskShape[] | undefined
  /** The present ranks have collected the file. */
  isPastCollection = false

  readonly #ledger: Ledger
  readonly #observer: FileObserver
  readonly #select: (tasks: TaskShape[]) => TaskShape[]
  #isCollectionSound = true

  constructor(ledger: Ledger, observer: FileObserver, select: (tasks: TaskShape[]) => TaskShape[]) {
    this.#select = select
    this.#ledger = ledger
    this.#observer = observer
  }

  /** Returns when the ranks have finished the file. Rejects with a `Loss` if they cannot. */
  async drive(world: World): Promise<void> {
    for (;;) {
      const arrivals = await world.gather()
      const divergence = findDivergence(arrivals, (id) => this.#ledger.nameOf(id))
      if (divergence) throw new Loss([divergence])
      if (arrivals[0].point === 'finished') return this.#chargeFile(world.judge())

      const answer = await this.#answer(world, arrivals)
      if (arrivals.some(({ outcome }) => outcome.unfit)) {
        world.closeRound()
        throw new Loss()
      }
      await world.release(answer, BETWEEN_TASKS, { needsGroups: this.#ledger.isInsideFile })
    }
  }

  async #answer(world: World, arrivals: NonEmpty<Arrival>): Promise<Answer> {
    const [arrival] = arrivals
    const ledger = this.#ledger
    switch (arrival.point) {
      case 'collected':
        this.#collect(
          world,
          arrivals.map((each) => ('tasks' in each ? each.tasks : [])),
        )
        return { state: 'pass' }
      case 'suiteEnter':
        return { state: ledger.enterSuite(arrival.id, this.#judgeEntry(world)) ? 'pass' : 'skip' }
      case 'suiteReady': {
        const verdict = this.#judge(world, arrivals)
        ledger.suiteReady(verdict)
        return { state: verdict.state }
      }
      case 'suiteExit':
        ledger.exitSuite(this.#judge(world, arrivals))
        world.forgetPrograms()
        return { state: 'pass' }
      case 'testEnter':
        return this.#answerTest(arrival.id, ledger.enterTest(arrival.id, this.#judgeEntry(world)))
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
    if (!this.tasks) this.#ledger.adopt(this.#select(first))
    this.tasks ??= first
    this.isPastCollection = true
    this.#isCollectionSound = verdict.state !== 'fail'
    this.#chargeFile(verdict)
  }

  #chargeFile(verdict: Verdict): void {
    if (verdict.state === 'fail') this.#ledger.failFile(verdict)
  }

  #judgeEntry(world: World): Verdict {
    return this.isCancelled || !this.#isCollectionSound ? NOT_RUN : world.judge()
  }

  #judge(world: World, arrivals: Arrival[], faults: Fault[] = []): Verdict {
    const verdict = world.judge(faults, { isCancelled: this.isCancelled })
    const unfit = arrivals.flatMap(({ outcome }, rank) =>
      outcome.unfit ? { rank, reason: outcome.unfit } : [],
    )
    const reason = unfit[0]?.reason
    if (!reason) return verdict
    return amend(
      verdict,
      `The ranks were killed, because on ${nameRanks(unfit.map(({ rank }) => rank))} ${reason}.`,
    )
  }

  async #endAttempt(world: World, arrivals: Arrival[]): Promise<Answer['attempt']> {
    const { retry } = this.#ledger.current
    const verdict = this.#judge(world, arrivals)
    const next = this.#ledger.endAttempt(verdict, world.roundStartTime)
    world.forgetPrograms()
    world.closeRound()
    if (!arrivals.some(({ outcome }) => outcome.unfit)) this.soundAttempts++
    if (!next)
      await (this.#ledger.stateOf(arrivals[0]?.id ?? '') === 'fail'
        ? this.#observer.flushed()
        : undefined)
    else if (this.isCancelled) this.#ledger.abandonTest()
    else if (next.retry > 0 && retry.delay > 0) await sleep(retry.delay)
    return this.#ledger.current.type === 'test' ? next : undefined
  }

  /** Only after a plain pass. Anything else may end the run, or need work that must not be charged to the next test. */
  #enterNext(answer: Answer, world: World, arrivals: NonEmpty<Arrival>): Answer {
    const wishes = arrivals.map((each) =>
      each.point === 'testExit' && !each.outcome.unfit ? each.next : undefined,
    )
    const [id] = wishes
    const isPlain = answer.state === 'pass' && !answer.attempt && !this.isCancelled && world.isTidy
    if (!id || !isPlain || wishes.some((wish) => wish !== id)) return answer
    const { state, attempt } = this.#answerTest(id, this.#ledger.enterTest(id, AGREED))
    return { ...answer, entered: { id, state, attempt } }
  }

  #answerTest(id: string, attempt: Answer['attempt']): Answer {
    const state = this.#ledger.stateOf(id)
    return { attempt, state: state === 'pass' || state === 'fail' ? state : 'skip' }
  }
}
