import { isWatchEvent, type ProcessEvent } from '../../shared/protocol/process-events.ts'
import { CallLog } from '../world/call-log.ts'
import type { Conflict } from './conflicts.ts'
import { Evidence } from './evidence.ts'
import type { Losses } from './losses.ts'
import {
  hasEndedBadly,
  mayFollowFromPeer,
  wasStopped,
  type WatchedProcess,
} from './process-table.ts'
import { TEARDOWN_PART } from './ranks-history.ts'
import { isFake, WatchedGroups } from './watched-groups.ts'

/** Processes that a program has started as the ranks of one world. */
export interface Job {
  /** By rank. */
  members: Map<number, WatchedProcess>
  evidence: Evidence
  /** The batch of the launcher that numbered them. */
  batch: string | undefined
  /** What tells their world from another, once one of them has begun to join it. */
  worldId: string | undefined
}

export interface Place {
  job: Job
  rank: number
  hasJoined: boolean
  /** The process is inside `init_process_group`, so the default group that comes next is no news. */
  isJoining: boolean
}

/** Sorts a program's children into jobs, and passes what each does to its job's evidence. */
export class Jobs {
  #jobs: Job[] = []
  readonly #places = new WeakMap<WatchedProcess, Place>()
  readonly #losses: Losses

  constructor(losses: Losses) {
    this.#losses = losses
  }

  placeOf(process: WatchedProcess): Place | undefined {
    return this.#places.get(process)
  }

  /** Forgets the jobs that are over, and what the others did in the last case. */
  beginCase(): void {
    const liveIn = ({ members }: Job): [number, WatchedProcess][] =>
      [...members].filter(([, { endedAt }]) => endedAt === undefined)
    const isBroken = (job: Job): boolean =>
      job.evidence.hasFailure && liveIn(job).length < job.members.size
    // A broken job's launcher may have stopped them without waiting.
    for (const { members } of this.#jobs.filter(isBroken))
      for (const process of members.values()) process.isPast ||= !process.isRoot
    this.#jobs = this.#jobs.filter(
      (job) => !isBroken(job) && liveIn(job).some(([, { isRoot }]) => !isRoot),
    )
    for (const job of this.#jobs) {
      job.evidence.beginCase(liveIn(job).map(([rank]) => rank))
      job.members = new Map(liveIn(job))
      for (const process of job.members.values()) process.exception = undefined
    }
  }

  add(process: WatchedProcess, event: ProcessEvent, atMs: number): void {
    this.#place(process, event)
    const place = this.placeOf(process)
    if (!place) return
    const {
      rank,
      job: { evidence },
    } = place
    const own = evidence.of(rank)
    if (event.type === 'failed') {
      if (event.isFinal) evidence.failForGood(rank, event.error)
      else evidence.fail(rank, event.error)
    } else if (event.type === 'ended') {
      evidence.noteEnding(rank, process.ending, atMs)
      const exited = mayFollowFromPeer(process.ending) ? 'exited' : undefined
      if (hasEndedBadly(process))
        evidence.failForGood(rank, { message: '' }, wasStopped(process) ? 'stopped' : exited)
      evidence.leave(rank)
    } else if (event.type === 'done') own.end = { isSkipped: event.isSkipped }
    else if (isWatchEvent(event)) {
      // A pool's worker has taken up its next task.
      if (event.type === 'call' && own.failure && own.part < TEARDOWN_PART) {
        own.failure = process.exception = undefined
        own.hasRaised = true
      }
      evidence.add(rank, event, atMs)
    }
  }

  #place(process: WatchedProcess, event: ProcessEvent): void {
    const place = this.placeOf(process)
    if (event.type === 'identity' && !place) this.#number(process)
    else if (event.type === 'making' && event.world && event.world.rank >= 0)
      this.#join(process, event.world.rank, event.ranks.length, event.world.id).isJoining = true
    else if (event.type === 'made' && place) place.isJoining = false
    else if (event.type === 'group' && event.isWorld && !place?.isJoining) {
      // A launcher's ranks may each make a world of their own, and stay the launcher's.
      if (!isFake(event) && (event.worldSize > 1 || !place))
        this.#join(process, event.worldRank, event.worldSize, '')
    } else if (event.type === 'communicator' && !place?.hasJoined && event.size > 1)
      this.#join(process, event.rank, event.size, event.id ?? '')
  }

  #number(process: WatchedProcess): void {
    if (!process.launched) return
    const batch = `${process.owner} ${process.launched.batch}`
    const job = this.#jobs.find((each) => each.batch === batch) ?? this.#open(batch)
    if (!job.members.has(process.launched.rank))
      this.#put(process, job, process.launched.rank, false)
  }

  #join(process: WatchedProcess, rank: number, size: number, worldId: string): Place {
    const place = this.placeOf(process)
    const own = place && !place.hasJoined && place.rank === rank ? place.job : undefined
    const isOpen = (job: Job): boolean => {
      const { members, evidence } = job
      const holder = members.get(rank)
      return (
        job.worldId === worldId &&
        evidence.groups.size === size &&
        (!holder || !this.placeOf(holder)?.hasJoined) &&
        // Otherwise it is an earlier world, which met at the same address.
        [...members.values()].every(({ endedAt = Infinity }) => endedAt > process.appearedAt) &&
        (job !== place?.job || !place.hasJoined)
      )
    }
    const job =
      (own && isOpen(own) ? own : this.#jobs.findLast(isOpen)) ??
      (own && own.worldId === undefined && own.evidence.ranks.length <= size
        ? own
        : this.#open(undefined))
    if (place && !place.hasJoined) place.job.members.delete(place.rank)
    const displaced = job.members.get(rank)
    if (displaced) this.#places.delete(displaced)
    job.worldId = worldId
    job.evidence.groups.size = size
    job.evidence.grow(size)
    return this.#put(process, job, rank, true)
  }

  #open(batch: string | undefined): Job {
    const evidence = new Evidence(new WatchedGroups(0, this.#losses), new CallLog(0))
    const job = { members: new Map<number, WatchedProcess>(), evidence, batch, worldId: undefined }
    this.#jobs.push(job)
    return job
  }

  #put(process: WatchedProcess, job: Job, rank: number, hasJoined: boolean): Place {
    const place = { job, rank, hasJoined, isJoining: false }
    job.members.set(rank, process)
    job.evidence.grow(rank + 1)
    this.#places.set(process, place)
    return place
  }
}

/** The calls in which a job's live ranks can wait for ever, if there are any. */
export function findStuck({ evidence, members }: Job): Pick<Conflict, 'calls'> | undefined {
  const isInCall = ({ rank }: { rank: number }): boolean =>
    members.get(rank)?.endedAt === undefined && !evidence.of(rank).hasLeftCall
  const { conflict, faultyConflict } = evidence
  if (faultyConflict?.calls.some(isInCall)) return faultyConflict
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
  const willFail = [...members].some(
    ([rank, { harness }]) =>
      harness?.statuses?.every((status) => status === 0) && evidence.of(rank).failure,
  )
  return willFail && [...members.values()].some(({ endedAt }) => endedAt === undefined)
    ? { calls: [] }
    : undefined
}
