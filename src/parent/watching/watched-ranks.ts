import {
  type Examination,
  isWatchEvent,
  type ProcessEvent,
} from '../../shared/protocol/process-events.ts'
import type { CasePart } from '../../shared/protocol/pytest.ts'
import type { PythonError } from '../../shared/protocol/python.ts'
import type { Fault, Outcome, Verdict } from '../../shared/protocol/verdicts.ts'
import { explainDeaths } from '../verdicts/deaths.ts'
import { amend, type RoundOutcomes } from '../verdicts/verdict.ts'
import { deathOf, hasCrashedUnseen, noteCrashes } from './child-ends.ts'
import type { Conflict } from './conflicts.ts'
import { type Evidence, TEARDOWN_PART } from './evidence.ts'
import { judgeWatched } from './explain.ts'
import { hasEndedBadly, type WatchedProcess } from './process-table.ts'
import { isWaiting, pythonStacksOf, type RunningProgram } from './stacks.ts'
import { describeAbandoned, describeStuck, findPositions, type Stuck } from './stuck.ts'
import { Watch, type WatchServices } from './watch.ts'

export interface RankEvents {
  /** A call of this rank has raised as it waited, and `grace` later its peers have not made it. */
  onAbandoned(rank: number, error: string): void
  /** All have ended, and some call has no match. */
  onOutOfStep(): void
}

/** Programs that the pool itself has started as the ranks. It also says when one that failed goes on. */
export class WatchedRanks extends Watch {
  readonly evidence: Evidence
  readonly #events: RankEvents
  /** Ranks that have failed, and wait for their peers to end the same part. */
  readonly #held = new Map<number, () => void>()
  readonly #callers = new Set<WatchedProcess>()
  /** Where ranks slept at the last stall. One that still does at the next is taken for stuck. */
  #lastAsleep: string[] = []
  #hasAllEnded = false
  #startsOwnRanks = false

  constructor(services: WatchServices, evidence: Evidence, events: RankEvents) {
    super(services)
    this.evidence = evidence
    this.#events = events
  }

  get restartReason(): string | undefined {
    return this.evidence.restartReason
  }

  get unwatchedReason(): string | undefined {
    return this.evidence.unwatchedReason
  }

  get largestGroup(): number {
    return this.evidence.groups.largest
  }

  get isHopeless(): boolean {
    const { isDebugging, ranks } = this.services
    // A rank that has not stopped may be at a breakpoint.
    return (
      this.evidence.isHopeless && (!isDebugging || ranks.every((rank) => this.hasStopped(rank)))
    )
  }

  nameOf({ owner }: WatchedProcess): number {
    return owner
  }

  turnCheckingOff(): void {
    this.evidence.checksCalls = false
  }

  /** The last that ended one of its processes, preferring those that made calls. */
  exceptionOf(rank: number): PythonError | undefined {
    return [...this.active].findLast(
      (each) => each.owner === rank && each.exception && (each.isRoot || this.#callers.has(each)),
    )?.exception
  }

  endPart(rank: number, part: CasePart): Promise<void> {
    const own = this.evidence.of(rank)
    own.part = part === 'body' ? TEARDOWN_PART : Math.min(own.part + 1, TEARDOWN_PART)
    return own.failure ? new Promise((resolve) => this.#held.set(rank, resolve)) : Promise.resolve()
  }

  /** A round that ran no case, such as the import of the file, ends only here. */
  arrive(rank: number, { state }: Outcome): void {
    if (state === 'fail') this.evidence.fail(rank, { message: '' })
    this.evidence.of(rank).end ??= { isSkipped: state === 'skip' }
  }

  /** It can do nothing more until a peer does. */
  hasStopped(rank: number): boolean {
    const { end } = this.evidence.of(rank)
    return (
      end !== undefined ||
      this.#held.has(rank) ||
      this.evidence.waits.some((wait) => wait.rank === rank)
    )
  }

  update(): void {
    const { evidence, services } = this
    this.close()
    if (services.isOver() || evidence.isHopeless) return
    this.#release((part) => evidence.ranks.every((other) => other.end || other.part >= part))
    if (!this.#hasAllEnded && evidence.ranks.every(({ end }) => end)) {
      this.#hasAllEnded = true
      if (evidence.restartReason) this.#events.onOutOfStep()
    }
    const conflict = this.#conflict
    if (!(conflict || evidence.hasFailure)) return
    const ownMs = conflict && !evidence.hasFailure ? evidence.ownTimeoutMs(conflict) : 0
    this.whenStalled(services.graceMs + ownMs, (isCurrent) => this.#onStall(isCurrent))
  }

  locate(stepOf: (rank: number) => string | undefined): Stuck {
    const { running, evidence } = this
    const late = running.flatMap(({ who }) => (typeof who === 'number' && stepOf(who) ? who : []))
    return { positions: findPositions(evidence, running, stepOf), running, late }
  }

  judge(round: RoundOutcomes): Verdict {
    const { overrulesPass, root } = this.services
    const children = [...this.active].filter(({ isRoot }) => !isRoot)
    const missed = overrulesPass ? children.filter(hasCrashedUnseen) : []
    const deaths = missed.map((child) => ({ ...deathOf(child, undefined, []), rank: child.owner }))
    const faults = [
      ...round.faults.map((fault) => this.#blameAbsent(fault)),
      ...explainDeaths(deaths),
    ]
    const verdict = judgeWatched(this, this.evidence, { ...round, faults }, root)
    if (verdict.state !== 'fail')
      return { ...verdict, note: verdict.note ?? noteCrashes(children, (child) => child.name) }
    return this.#startsOwnRanks
      ? amend(
          verdict,
          "It started ranks of its own, on every rank. To run it once, pass --gpus or set per: 'node'.",
        )
      : verdict
  }

  protected take(process: WatchedProcess, event: ProcessEvent): void {
    const { evidence } = this
    const { owner, isRoot } = process
    if (isWatchEvent(event)) {
      this.#callers.add(process)
      evidence.add(owner, event)
    } else if (event.type === 'failed' && isRoot && event.isFinal)
      evidence.leave(owner, event.error, { isGone: false })
    // A wrapper may go on after it, or start it again.
    else if (event.type === 'ended' && this.#callers.has(process) && hasEndedBadly(process))
      evidence.of(owner).hasRaised = true
    this.#startsOwnRanks ||= process.launched !== undefined
  }

  protected sort(who: number, { processes, ras }: Examination): RunningProgram[] {
    return [{ who, processes, ras }]
  }

  /** A rank that aborted as its call timed out is not the cause. */
  #blameAbsent(fault: Fault): Fault {
    const { evidence } = this
    const wait = evidence.abandoned.find(({ rank }) => fault.ranks.includes(rank))
    if (fault.kind !== 'crash' || !wait) return fault
    const stuck = this.locate((rank) => (evidence.of(rank).end ? undefined : 'the test'))
    const headline = describeAbandoned(wait.rank, evidence.of(wait.rank).failure?.message ?? '')
    return describeStuck({ ...stuck, late: [wait.rank] }, headline)
  }

  get #conflict(): Conflict | undefined {
    const { conflict } = this.evidence
    return conflict && !this.evidence.isExcused(conflict) ? conflict : undefined
  }

  #release(mayGoOn: (part: number) => boolean): void {
    for (const [rank, release] of this.#held) {
      if (!mayGoOn(this.evidence.of(rank).part)) continue
      this.#held.delete(rank)
      release()
    }
  }

  /** Nothing has happened for the whole of `grace`. */
  async #onStall(isCurrent: () => boolean): Promise<void> {
    const { evidence } = this
    if (this.#conflict) {
      await this.examineAll()
      return this.giveUp()
    }
    const [abandoned] = evidence.abandoned
    if (abandoned)
      return this.#events.onAbandoned(
        abandoned.rank,
        evidence.of(abandoned.rank).failure?.message ?? '',
      )
    // No call is known to wait, but a peer may be in the store, or in a call that is not watched.
    const unexplained = this.services.ranks.filter(
      (rank) => !this.hasStopped(rank) && !evidence.of(rank).failure,
    )
    const examined = await this.examine(unexplained, false)
    if (!isCurrent()) return
    const asleep = examined.flatMap((running) =>
      running.processes.every(({ state }) => state === 'asleep')
        ? JSON.stringify([running.who, pythonStacksOf(running)[0]?.main])
        : [],
    )
    const isStuck =
      examined.some((running) => evidence.isUncertain || isWaiting(running)) ||
      asleep.some((place) => this.#lastAsleep.includes(place))
    if (isStuck) {
      this.running = examined
      return this.giveUp()
    }
    this.#lastAsleep = asleep
    this.#release(() => true)
    this.update()
  }
}
