import type { Examination, ProcessEvent } from '../../shared/protocol/process-events.ts'
import type { Verdict } from '../../shared/protocol/verdicts.ts'
import type { RoundOutcomes } from '../verdicts/verdict.ts'
import type { Conflict } from './conflicts.ts'
import type { Evidence } from './evidence.ts'
import type { Job, Jobs } from './jobs.ts'
import { judgeChildren } from './judge-children.ts'
import type { WatchedProcess } from './process-table.ts'
import { type RunningProgram, userFramesOf } from './stacks.ts'
import { findPositions, type Stuck } from './stuck.ts'
import { Watch, type WatchServices } from './watch.ts'

/** The calls in which live ranks can wait for ever, if there are any. */
function findStuck({ evidence, members }: Job): Pick<Conflict, 'calls'> | undefined {
  const isInCall = ({ rank }: { rank: number }): boolean =>
    members.get(rank)?.endedAt === undefined && !evidence.of(rank).hasLeftCall
  const { conflict } = evidence
  if (conflict && !evidence.isExcused(conflict) && conflict.calls.some(isInCall)) return conflict
  const hasLeft = (rank: number): boolean => {
    const { failure, end } = evidence.of(rank)
    return failure !== undefined || (end !== undefined && evidence.checksCalls)
  }
  const calls =
    evidence.hasFailure || conflict
      ? evidence.waits.filter((wait) => isInCall(wait) && wait.awaited.some(hasLeft))
      : []
  if (calls.length > 0) return { calls }
  // PyTorch's classes fail the case for this, but may wait long for the other ranks first.
  const isDoomed = [...members].some(
    ([rank, { harness }]) =>
      harness?.statuses?.every((status) => status === 0) && evidence.of(rank).failure,
  )
  return isDoomed && [...members.values()].some(({ endedAt }) => endedAt === undefined)
    ? { calls: [] }
    : undefined
}

/** A program that runs once, and starts the ranks itself. */
export class WatchedChildren extends Watch {
  readonly #jobs: Jobs
  readonly #rootName: string | undefined
  /** Those that have done anything meanwhile, the earliest first. */
  readonly #activeJobs = new Set<Job>()
  #checksCalls = true
  #hasExaminedEarly = false

  constructor(services: WatchServices, jobs: Jobs, rootName?: string) {
    super(services)
    this.#jobs = jobs
    this.#rootName = rootName
    jobs.beginCase()
  }

  /** That of the job that matters most: the last in which something went wrong, or else the largest. */
  get evidence(): Evidence | undefined {
    return this.#leadingJob?.evidence
  }

  get restartReason(): string | undefined {
    const live = this.#activeList.filter(({ members }) =>
      [...members.values()].some(({ endedAt }) => endedAt === undefined),
    )
    // Ranks that work in the background may be in the middle of a call, and that is in order.
    const troubled = live.filter(({ evidence }) => evidence.hasFailure || evidence.conflict)
    return troubled.map(({ evidence }) => evidence.restartReason).find(Boolean)
  }

  get unwatchedReason(): string | undefined {
    return this.#activeList.map(({ evidence }) => evidence.unwatchedReason).find(Boolean)
  }

  get largestGroup(): number {
    return Math.max(0, ...this.#activeList.map(({ members }) => members.size))
  }

  nameOf(process: WatchedProcess): number | string {
    return (
      this.#jobs.placeOf(process)?.rank ??
      (process.isRoot ? this.#rootName : undefined) ??
      process.name
    )
  }

  turnCheckingOff(): void {
    this.#checksCalls = false
  }

  update(): void {
    this.close()
    if (this.services.isOver()) return
    const waitsMs = this.#activeList.flatMap((job) => {
      const stuck = findStuck(job)
      return stuck ? job.evidence.ownTimeoutMs(stuck) : []
    })
    if (waitsMs.length > 0)
      this.whenStalled(this.services.graceMs + Math.min(...waitsMs), async () => {
        await this.examineAll()
        this.giveUp()
      })
    else this.#examineIfAbandoned()
  }

  locate(stepOf: (rank: number) => string | undefined): Stuck {
    const { evidence, running } = this
    // One that has failed is only on its way out.
    const isBusy = (rank: number): boolean =>
      !(evidence?.of(rank).end ?? evidence?.of(rank).failure)
    const late = running.flatMap(({ who }) => (typeof who === 'number' && isBusy(who) ? who : []))
    const step = stepOf(0) ?? 'the test'
    const positions = findPositions(evidence, running, (rank) =>
      late.includes(rank) ? step : undefined,
    )
    return { positions, running, late }
  }

  judge(round: RoundOutcomes): Verdict {
    const job = this.#leadingJob
    const isRank = (process: WatchedProcess): boolean => this.#jobs.placeOf(process) !== undefined
    const others = [...this.active].filter((process) => !process.isRoot && !isRank(process))
    return judgeChildren(this, { job, jobs: this.#activeList, others }, round, this.services)
  }

  protected take(process: WatchedProcess, event: ProcessEvent): void {
    this.#jobs.add(process, event)
    const job = this.#jobs.placeOf(process)?.job
    if (!job) return
    this.#activeJobs.add(job)
    job.evidence.checksCalls = this.#checksCalls
  }

  protected sort(owner: number, { processes, ras }: Examination): RunningProgram[] {
    const job = this.#leadingJob
    const all = processes.map((examined, index) => {
      const process = this.services.table.find(owner, examined.pid)
      const place = process && this.#jobs.placeOf(process)
      const name = (index === 0 ? this.#rootName : undefined) ?? process?.name ?? examined.name
      const who = place && place.job === job ? place.rank : name
      return { who, processes: [examined], ras, isWorker: process?.isFromMultiprocessing }
    })
    const ranks = all.filter(({ who }) => typeof who === 'number')
    // Launchers and their helpers are beside the point.
    const others = all.filter(
      (each, index) =>
        !ranks.includes(each) &&
        (each.isWorker || userFramesOf(each).length > 0 || (index === 0 && ranks.length === 0)),
    )
    return [...ranks.sort((left, right) => Number(left.who) - Number(right.who)), ...others]
  }

  get #activeList(): Job[] {
    return [...this.#activeJobs].filter(({ members }) => members.size > 0)
  }

  get #leadingJob(): Job | undefined {
    const jobs = this.#activeList
    return (
      jobs.findLast(findStuck) ??
      jobs.findLast(({ evidence }) => evidence.hasFailure || evidence.conflict) ??
      jobs.findLast(({ members }) => members.size === this.largestGroup)
    )
  }

  /** A launcher stops the rank that kept its peer waiting, and then it is too late for its stack. */
  #examineIfAbandoned(): void {
    if (
      this.#hasExaminedEarly ||
      !this.#activeList.some(({ evidence }) => evidence.hasFailure && evidence.abandoned.length > 0)
    )
      return
    this.#hasExaminedEarly = true
    this.examine(this.services.ranks, false).then(
      (running) => {
        if (this.running.length === 0) this.running = running
      },
      () => {},
    )
  }
}
