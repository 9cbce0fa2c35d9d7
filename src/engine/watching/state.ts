// All that is known of watched programs. Events change it, and nothing else does: it reads no clock,
// and judging only reads it. So a recorded list of events gives the same state again.

import type { Per } from '../../shared/options/types.ts'
import {
  type Examination,
  type FollowedEvent,
  isWatchEvent,
  type ProcessEvent,
  type ProgramEvent,
} from '../../shared/protocol/process-events.ts'
import type { Ending } from '../../shared/protocol/programs.ts'
import type { PythonError } from '../../shared/protocol/python.ts'
import type { RankState } from '../../shared/protocol/states.ts'
import type { CrashFacts } from '../verdicts/deaths.ts'
import { CallLog } from '../world/call-log.ts'
import { Evidence } from './evidence.ts'
import { findStuck, type Job, Jobs } from './jobs.ts'
import { Losses } from './losses.ts'
import {
  hasEndedBadly,
  mayFollowFromPeer,
  ProcessTable,
  type WatchedProcess,
} from './process-table.ts'
import type { CaseEnd } from './rank-progress.ts'
import { type Failure, TEARDOWN_PART } from './ranks-history.ts'
import { WatchedGroups } from './watched-groups.ts'

/** What messages call the process, where it runs once and is no rank. */
export const PYTEST = 'pytest'

export interface WatchedSetting {
  /** With `'rank'` the pool has started the ranks. With `'node'` its program starts them. */
  per: Per
  /** How many programs the pool has started. */
  size: number
  /** The program is a pytest file, and not a launch. */
  isPytest: boolean
  /** Where call sites count from. */
  root: string
  graceMs: number
  /** The launcher that has made one MPI world of the ranks. */
  mpiexec?: string | undefined
}

/** What the pool knows of a program that it started. It counts only where that program is a rank. */
export type RankEvent =
  | { type: 'caseFailed'; error: Failure }
  | { type: 'caseEnded'; end: CaseEnd }
  /** The rank waits for the other ranks. A round that ran no case, such as an import, ends only so. */
  | { type: 'arrived'; state: RankState }
  | { type: 'pythonDied'; ending: Ending }
  /** A launched program has ended by itself. `lastLine` is that of its traceback. */
  | { type: 'programEnded'; ending: Ending; lastLine: string }

/** What the parent has done or found. */
export type ParentEvent =
  | { type: 'checkingOff' }
  | { type: 'crashExamined'; pid: number; crash: CrashFacts | undefined }
  | { type: 'examined'; examinations: Examined[] }
  /** Whatever its processes do from now on is the pool's doing. */
  | { type: 'stopping' }
  /** The programs are stuck or beyond saving, and are being stopped for that. */
  | { type: 'gaveUp' }
  /** The last examination has shown that no process can go on. */
  | { type: 'deadEnd' }

export type StateEvent = FollowedEvent | RankEvent | ParentEvent

export interface Examined extends Examination {
  /** The number of the program that the pool started above this process. */
  owner: number
}

/** What outlasts a case. */
interface Lasting {
  table: ProcessTable
  losses: Losses
  groups: WatchedGroups
  jobs: Jobs
}

/** The state of one launch, or of one round of a pytest file. */
export class WatchedState {
  readonly setting: WatchedSetting
  readonly lasting: Lasting
  /** The evidence of the ranks, if the pool has started them itself. */
  readonly ownRanks: Evidence | undefined
  /** The processes that have done anything in this round. */
  readonly active = new Set<WatchedProcess>()
  /** Messages that were not in the protocol. */
  readonly unreadable: { owner: number; reason: string }[] = []
  /** By module, the longest that a fork took to import it. */
  readonly slowImports = new Map<string, number>()
  /** The points at which a schedule has held a rank up. */
  readonly delayedAt = new Set<string>()
  streamCount = 0
  /** The exceptions of the processes that the pool started. */
  readonly raisedByRoot: PythonError[] = []
  examinations: Examined[] = []
  hasGivenUp = false
  isInDeadEnd = false
  readonly #callers = new Set<WatchedProcess>()
  /** The earliest first. */
  readonly #activeJobs = new Set<Job>()
  #checksCalls = true
  #isStopping = false

  /** `earlier` is the state of the round before, on the same processes. */
  constructor(setting: WatchedSetting, earlier?: WatchedState, log = new CallLog(setting.size)) {
    const losses = new Losses()
    this.setting = setting
    this.lasting = earlier?.lasting ?? {
      table: new ProcessTable(),
      losses,
      groups: new WatchedGroups(setting.size, losses),
      jobs: new Jobs(losses),
    }
    this.lasting.table.beginCase()
    this.lasting.jobs.beginCase()
    this.ownRanks = setting.per === 'rank' ? new Evidence(this.lasting.groups, log) : undefined
    if (earlier?.ownRanks) this.ownRanks?.pairs.inherit(earlier.ownRanks.pairs)
  }

  /** The evidence of the ranks that the verdict shows. */
  get evidence(): Evidence | undefined {
    return this.ownRanks ?? this.leadingJob?.evidence
  }

  /** The sets of ranks that the program has started, and that have done anything in this round. */
  get jobs(): Job[] {
    return [...this.#activeJobs].filter(({ members }) => members.size > 0)
  }

  /** The last in which something went wrong, or else the largest. */
  get leadingJob(): Job | undefined {
    const { jobs, largestGroup } = this
    return (
      jobs.findLast(findStuck) ??
      jobs.findLast(({ evidence }) => evidence.hasFailure || evidence.conflict) ??
      jobs.findLast(({ members }) => members.size === largestGroup)
    )
  }

  /** The most ranks that worked together. */
  get largestGroup(): number {
    return (
      this.ownRanks?.groups.largest ?? Math.max(0, ...this.jobs.map(({ members }) => members.size))
    )
  }

  /** Why these processes must not run another test. It follows "because". */
  get restartReason(): string | undefined {
    if (this.ownRanks) return this.ownRanks.restartReason
    const live = this.jobs.filter(({ members }) =>
      [...members.values()].some(({ endedAt }) => endedAt === undefined),
    )
    // Ranks that work in the background may be in the middle of a call, and that is in order.
    const troubled = live.filter(({ evidence }) => evidence.hasFailure || evidence.conflict)
    return troubled.map(({ evidence }) => evidence.restartReason).find(Boolean)
  }

  /** The rank that a process is, or else its name. */
  nameOf(process: WatchedProcess): number | string {
    if (this.ownRanks) return process.owner
    const name = process.isRoot && this.setting.isPytest ? PYTEST : process.name
    return this.lasting.jobs.placeOf(process)?.rank ?? name
  }

  /** The last that ended one of this owner's processes, if that was its first or made calls. */
  exceptionOf(owner: number): PythonError | undefined {
    return [...this.active].findLast(
      (each) => each.owner === owner && each.exception && (each.isRoot || this.#callers.has(each)),
    )?.exception
  }

  /** `owner` is the program that the event comes from, and `atMs` is on the parent's clock. */
  add(owner: number, event: StateEvent, atMs: number): void {
    const { losses, table } = this.lasting
    switch (event.type) {
      case 'checkLost':
        return losses.add(event)
      case 'hookLost':
        return losses.addHook(event)
      case 'unreadable':
        this.unreadable.push({ owner, reason: event.reason })
        return
      case 'slowImport': {
        const { module, durationMs } = event
        this.slowImports.set(module, Math.max(durationMs, this.slowImports.get(module) ?? 0))
        return
      }
      case 'streamUsed':
        this.streamCount = Math.max(this.streamCount, event.number + 1)
        return
      case 'delayed':
        this.delayedAt.add(event.point)
        return
      case 'checkingOff':
        this.#checksCalls = false
        if (this.ownRanks) this.ownRanks.checksCalls = false
        return
      case 'crashExamined':
        Object.assign(table.find(owner, event.pid) ?? {}, { crash: event.crash })
        return
      case 'examined':
        this.examinations = event.examinations
        return
      case 'stopping':
        this.#isStopping = true
        return
      case 'deadEnd':
        this.isInDeadEnd = true
        return
      case 'gaveUp':
        this.hasGivenUp = true
        return
      case 'startedEarly':
        return
      default:
        if ('pid' in event) this.#addOfProcess(owner, event, atMs)
        else if (this.ownRanks) this.#addOfRank(this.ownRanks, owner, event, atMs)
    }
  }

  #addOfProcess(owner: number, event: ProcessEvent, atMs: number): void {
    if (this.#isStopping && event.type !== 'output' && event.type !== 'identity') return
    const { table, jobs } = this.lasting
    const process = table.add(owner, event)
    if (!process || process.isPast || event.type === 'output') return
    this.active.add(process)
    if (event.type === 'failed' && process.isRoot) this.raisedByRoot.push(event.error)
    if (this.ownRanks) return this.#addToOwnRank(this.ownRanks, process, event, atMs)
    jobs.add(process, event, atMs)
    const job = jobs.placeOf(process)?.job
    if (!job) return
    this.#activeJobs.add(job)
    job.evidence.checksCalls = this.#checksCalls
  }

  #addToOwnRank(
    evidence: Evidence,
    process: WatchedProcess,
    event: ProcessEvent,
    atMs: number,
  ): void {
    const { owner, isRoot } = process
    if (isWatchEvent(event)) {
      this.#callers.add(process)
      evidence.add(owner, event, atMs)
    } else if (event.type === 'failed' && isRoot && event.isFinal)
      evidence.failForGood(owner, event.error)
    // A wrapper may go on after it, or start it again.
    else if (event.type === 'ended' && this.#callers.has(process) && hasEndedBadly(process))
      evidence.of(owner).hasRaised = true
  }

  #addOfRank(
    evidence: Evidence,
    rank: number,
    event: RankEvent | (ProgramEvent & { type: 'partEnded' }),
    atMs: number,
  ): void {
    const own = evidence.of(rank)
    switch (event.type) {
      case 'caseFailed':
        return evidence.fail(rank, event.error)
      case 'partEnded':
        own.part = event.part === 'body' ? TEARDOWN_PART : Math.min(own.part + 1, TEARDOWN_PART)
        return
      case 'caseEnded':
        own.end = event.end
        return
      case 'arrived':
        if (event.state === 'fail') evidence.fail(rank, { message: '' })
        own.end ??= { isSkipped: event.state === 'skip' }
        return
      case 'pythonDied':
        return evidence.noteEnding(rank, event.ending, atMs)
      case 'programEnded': {
        const exception = this.exceptionOf(rank)
        const silently = !exception && mayFollowFromPeer(event.ending) ? 'exited' : undefined
        evidence.noteEnding(rank, event.ending, atMs)
        if (hasEndedBadly(event))
          evidence.failForGood(rank, exception ?? { message: event.lastLine }, silently)
        return evidence.leave(rank)
      }
    }
  }
}
