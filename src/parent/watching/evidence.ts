import type { Absence, Call, GroupLabel, Signature } from '../../shared/protocol/calls.ts'
import { BODY, NO_COMMUNICATOR, TEARDOWN } from '../../shared/protocol/calls.ts'
import type { CaseEnd } from '../../shared/protocol/messages/pytest.ts'
import type { Ending } from '../../shared/protocol/programs.ts'
import type { PythonError } from '../../shared/protocol/python.ts'
import type {
  CallEvent,
  CommunicatorEvent,
  LeavingEvent,
  LoggedEvent,
  MakingEvent,
  WatchEvent,
} from '../../shared/protocol/watched-calls.ts'
import { range } from '../../shared/ranks.ts'
import { awakeNow } from '../awake-time.ts'
import { MOST_PENDING, WatchedCalls } from '../matching/watched-calls.ts'
import { CallLog } from '../world/call-log.ts'
import { type Conflict, findDeadlocks, type SeenCall, type SeenWait } from './conflicts.ts'
import { LoggedCalls } from './logged-calls.ts'
import { readOperator } from './operators.ts'
import { isPeerLoss } from './peer-loss.ts'
import type { WatchedGroup } from './watched-groups.ts'
import { WatchedGroups } from './watched-groups.ts'

/** The part that follows a case's body. Its subtests count up from 0. */
export const TEARDOWN_PART = Number.MAX_SAFE_INTEGER

/** A call that raised after this long was waiting for its peers, and not refusing its arguments. */
const SHORTEST_WAIT_MS = 100
/** The parent may hear of a call this much after it was made. */
const EVENT_DELAY_MS = 100
/** A program's own timeout is waited for, up to this. */
const LONGEST_OWN_TIMEOUT_MS = 60_000

export type Failure = Pick<PythonError, 'message' | 'waitedMs'> & { name?: string }

export interface RankProgress {
  rank: number
  part: number
  /** Its first. `isFromCall`: a call raised it. `isFromPeer`: and waited for a peer, or lost one. */
  failure?: { message: string; isFromCall: boolean; isFromPeer: boolean } | undefined
  end?: CaseEnd | undefined
  /** One of its calls or waits raised, or it aborted a group. */
  hasRaised: boolean
  /** That came after its last call, so it is not inside one. */
  hasLeftCall?: boolean
  waitTimeoutMs?: number
  /** The group that it is making at this moment. */
  making?: (SeenCall & { number: number }) | undefined
  /** How many groups it has begun to make, for each list of members. */
  made: Map<string, number>
}

/** What one set of ranks has done, and what follows from it. It has no timers. */
export class Evidence {
  readonly ranks: RankProgress[] = []
  readonly used = new Set<WatchedGroup>()
  readonly groups: WatchedGroups
  log: CallLog
  /** Otherwise calls are still watched, to know when a failure has left a peer waiting. */
  checksCalls = true
  readonly #hooked = new WatchedCalls<SeenCall>()
  readonly #logged = new WatchedCalls<SeenCall>()
  readonly #communicators = new LoggedCalls()

  constructor(groups: WatchedGroups, log: CallLog) {
    this.groups = groups
    this.log = log
    this.of(groups.size - 1)
  }

  /** Children become known one by one, so this adds a rank that is new. */
  of(rank: number): RankProgress {
    while (this.ranks.length <= rank)
      this.ranks.push({ rank: this.ranks.length, part: 0, hasRaised: false, made: new Map() })
    return this.ranks[rank] as RankProgress
  }

  /** For ranks that outlive a case. Their calls still pair up across it. */
  beginCase(liveRanks: number[]): void {
    this.used.clear()
    this.checksCalls = true
    this.log = new CallLog(this.ranks.length)
    for (const rank of liveRanks)
      Object.assign(this.of(rank), { failure: undefined, end: undefined, hasRaised: false })
  }

  add(rank: number, event: WatchEvent & { pid: number }): void {
    const own = this.of(rank)
    const { groups } = this
    // PyTorch aborts communicators as a matter of course, and its hook reports the other kind.
    const hasAborted = event.type === 'aborted' && !groups.hookedRanks.has(rank)
    if (event.type === 'group') groups.add(rank, event.pid, event)
    const group = 'group' in event ? groups.find(rank, event.pid, event.group) : undefined
    if (group) this.used.add(group)
    if (event.type === 'call' && group) this.#addCall(own, group.label, event)
    else if (event.type === 'communicator') this.#addCommunicator(own, event)
    else if (event.type === 'logged') this.#addLogged(own, event)
    else if (event.type === 'leaving') this.#addLeaving(rank, event)
    else if (event.type === 'splitEnded') this.#communicators.endSplit(rank)
    else if (event.type === 'making') this.#addMaking(own, event)
    else if (event.type === 'made') own.making = undefined
    else if (event.type === 'raised' || hasAborted) own.hasRaised = own.hasLeftCall = true
    else if (event.type === 'timedWait') own.waitTimeoutMs = event.timeoutMs
    else if (event.type === 'unwatched') groups.unwatchedReason ??= event.reason
  }

  fail(rank: number, { name, message, waitedMs }: Failure): void {
    const isFromPeer =
      (waitedMs ?? 0) >= SHORTEST_WAIT_MS || isPeerLoss(name ? `${name}: ${message}` : message)
    this.of(rank).failure ??= {
      message,
      isFromCall: isFromPeer || typeof waitedMs === 'number',
      isFromPeer,
    }
  }

  /** Its process is gone, or on its way out. With no `failure`, that is how it should be. */
  leave(rank: number, failure: Failure | undefined, { isGone }: { isGone: boolean }): void {
    const own = this.of(rank)
    if (failure) this.fail(rank, failure)
    if (failure) own.part = TEARDOWN_PART
    if (isGone) own.end ??= { isSkipped: false }
  }

  /** PyTorch's watchdog answers an NCCL call's timeout by aborting. Says whether that is what happened. */
  noteEnding(rank: number, ending: Ending | undefined): boolean {
    const overdue = this.waits.find(
      ({ timeoutMs = Infinity, seenAt = Infinity, ...wait }) =>
        wait.rank === rank &&
        wait.backend.startsWith('nccl') &&
        awakeNow() - seenAt > timeoutMs - EVENT_DELAY_MS,
    )
    if (!overdue || ending?.how !== 'signal' || ending.signal !== 'SIGABRT') return false
    const message = `SIGABRT, once its timeout of ${overdue.timeoutMs}ms had run out`
    this.of(rank).failure ??= { message, isFromCall: true, isFromPeer: true }
    return true
  }

  /** An exit that has no exception to say why is a peer's doing if that peer had left it waiting. */
  excuseExit(rank: number): void {
    const { failure } = this.of(rank)
    const isGone = (other: number): boolean => Boolean(this.of(other).end ?? this.of(other).failure)
    const hasWaited = this.waits.some((wait) => wait.rank === rank && wait.awaited.some(isGone))
    const hasMismatch = this.conflict && 'mismatch' in this.conflict
    if (failure && hasWaited && !hasMismatch) failure.isFromCall = failure.isFromPeer = true
  }

  /** Why not every call was matched, if that is so. */
  get unwatchedReason(): string | undefined {
    const hasOverflowed = this.#hooked.hasOverflowed || this.#logged.hasOverflowed
    return (
      this.groups.unwatchedReason ??
      (hasOverflowed ? `one rank got ${MOST_PENDING} calls ahead of another` : undefined)
    )
  }

  get hasFailure(): boolean {
    return this.ranks.some(({ failure }) => failure)
  }

  get waits(): SeenWait[] {
    if (this.groups.unwatchedReason) return []
    const making = this.ranks.flatMap(({ making: call }) => {
      const members = call?.call.group.ranks ?? []
      const awaited = members.filter(
        (rank) => (this.ranks[rank]?.made.get(members.join()) ?? 0) < (call?.number ?? 0),
      )
      return call && awaited.length > 0 ? { ...call, awaited } : []
    })
    return [...this.#ask(({ waits }) => waits), ...making].sort(
      (left, right) => left.rank - right.rank,
    )
  }

  /** Calls that a rank which has failed will never make. */
  get stranded(): SeenWait[] {
    if (!this.hasFailure) return []
    return this.waits.filter(({ awaited, part }) =>
      awaited.some((rank) => this.#hasFailedPast(rank, part)),
    )
  }

  /** Calls that raised as they waited for ranks which are still busy. */
  get abandoned(): SeenWait[] {
    return this.waits.filter(
      ({ rank, awaited }) =>
        this.of(rank).failure?.isFromPeer &&
        awaited.some((other) => !this.of(other).failure && !this.of(other).end),
    )
  }

  /** Whether or not it counts against the case. */
  get conflict(): Conflict | undefined {
    if (this.groups.unwatchedReason) return undefined
    const all = this.#conflicts
    return all.find((each) => !this.isExcused(each)) ?? all[0]
  }

  /** Suites test their error paths on purpose. */
  isExcused({ calls }: Conflict): boolean {
    if (!this.checksCalls) return true
    const members = calls.flatMap(({ call }) => call.group.ranks)
    return !this.hasFailure && members.some((rank) => this.ranks[rank]?.hasRaised)
  }

  /** The case has failed, and some rank may wait for ever. */
  get isHopeless(): boolean {
    if (!this.hasFailure) return false
    const past = this.ranks.filter(({ failure, part, end }) => failure && (part > 0 || end))
    const hasMismatch =
      past.length > 0 && this.conflict !== undefined && 'mismatch' in this.conflict
    // Its peers took that call for made.
    const hasRefusedCall = past.some(({ failure }) => failure?.isFromCall && !failure.isFromPeer)
    const isAnyInBody = this.ranks.some(({ part, end }) => part < TEARDOWN_PART && !end)
    return hasMismatch || (hasRefusedCall && isAnyInBody) || this.stranded.length > 0
  }

  /** Not every call is known, so a failure may have left one unmatched. */
  get isUncertain(): boolean {
    return this.#hooked.hasUnordered || this.groups.unwatchedReason !== undefined
  }

  /** Why these processes must not run another test. Ask once all have ended. */
  get restartReason(): string | undefined {
    if (
      !this.groups.unwatchedReason &&
      this.#ask((calls) => (calls.isOutOfStep ? [calls] : [])).length > 0
    )
      return "some calls had no match, and could pair with the next test's"
    if (this.ranks.some(({ failure }) => failure?.isFromCall))
      return 'a call raised, which may have broken its group'
    if (this.hasFailure && this.isUncertain) return 'not every call could be matched'
    const isCutShort = this.hasFailure || this.ranks.some(({ end }) => end?.isSkipped)
    const counts = new Set(this.ranks.flatMap(({ end }) => end?.groups ?? []))
    return isCutShort && counts.size > 1 ? 'they had made different numbers of groups' : undefined
  }

  /** The longest that the program itself has said these calls may take. */
  ownTimeoutMs({ calls }: Pick<Conflict, 'calls'>): number {
    const given = calls.flatMap(({ rank, timeoutMs }) => [
      timeoutMs ?? 0,
      this.of(rank).waitTimeoutMs ?? 0,
    ])
    return Math.max(0, ...given.filter((each) => each <= LONGEST_OWN_TIMEOUT_MS))
  }

  /** The hook knows more of a call than the log does, and also which calls have no order. */
  #ask<Found>(find: (calls: WatchedCalls<SeenCall>) => Found[]): Found[] {
    const found = find(this.#hooked)
    return found.length > 0 || this.#hooked.hasUnordered ? found : find(this.#logged)
  }

  get #conflicts(): Conflict[] {
    const mismatches = this.#ask((calls) => calls.mismatches).map((mismatch) => ({
      mismatch,
      calls: mismatch.calls,
    }))
    const reasonOf = (rank: number): Absence | undefined => {
      const { end, failure } = this.of(rank)
      return end && !failure ? (end.isSkipped ? 'skipped' : 'finished') : undefined
    }
    const hasAbsent = this.ranks.some(({ rank }) => reasonOf(rank))
    const ended = hasAbsent ? findDeadlocks(this.waits, reasonOf) : []
    const left =
      this.#communicators.hasAnyLeft && !this.#hooked.hasUnordered
        ? findDeadlocks(this.#logged.waits, (rank, group) =>
            this.of(rank).failure ? undefined : this.#communicators.reasonOf(rank, group),
          )
        : []
    return [...mismatches, ...ended, ...left]
  }

  #hasFailedPast(rank: number, part: number): boolean {
    const own = this.of(rank)
    return own.failure !== undefined && (own.end !== undefined || own.part > part)
  }

  #placeIn(
    own: RankProgress,
    signature: Signature,
    group: GroupLabel,
    site: string,
  ): Omit<SeenCall, 'backend' | 'timeoutMs'> {
    const { rank, part, failure } = own
    const call: Call = {
      group,
      site,
      phase: part === TEARDOWN_PART ? TEARDOWN : BODY,
      ...signature,
    }
    return { rank, call, part, isAfterFailure: failure !== undefined }
  }

  #addCall(own: RankProgress, group: GroupLabel, event: CallEvent): void {
    const { signature, ...reading } = readOperator(event)
    const { timeout } = event.arguments
    const placed = this.#placeIn(own, signature, group, event.site)
    own.hasLeftCall = false
    this.log.add(own.rank, placed.call, 'unchecked')
    this.#hooked.record({
      ...placed,
      ...reading,
      backend: event.backend,
      timeoutMs:
        typeof timeout === 'number' && timeout > 0 ? timeout : (event.timeoutMs ?? undefined),
      seenAt: awakeNow(),
      inFlight: event.inFlight,
    })
  }

  #addCommunicator(own: RankProgress, event: CommunicatorEvent & { pid: number }): void {
    const communicator = this.groups.addCommunicator(own.rank, event.pid, event)
    this.#communicators.onMember(communicator)
    if (this.groups.hookedRanks.has(own.rank) || event.isSplit) return
    const making = { kind: 'ncclCommInitRank', ranks: range(event.size), site: '', timeoutMs: null }
    if (event.isReady) own.making = undefined
    else this.#addMaking(own, making)
  }

  #addLogged(
    own: RankProgress,
    { pid, signature, bytes, ...event }: LoggedEvent & { pid: number },
  ): void {
    const communicator = this.groups.findCommunicator(own.rank, pid, event.communicator)
    if (!communicator || communicator.isAbandoned) return
    const then = { ...own }
    const record = (group: GroupLabel): void => {
      const placed = this.#placeIn(then, signature, group, '')
      if (!this.groups.hookedRanks.has(own.rank)) this.log.add(own.rank, placed.call, 'unchecked')
      this.#logged.record({ ...placed, bytes, backend: 'nccl', timeoutMs: undefined })
    }
    if (!this.groups.hookedRanks.has(own.rank)) own.hasLeftCall = false
    this.#communicators.add(communicator, record)
  }

  #addLeaving(rank: number, { pid, reason, ...event }: LeavingEvent & { pid: number }): void {
    const communicator = this.groups.findCommunicator(rank, pid, event.communicator)
    if (communicator) this.#communicators.leave(rank, communicator, reason)
  }

  #addMaking(own: RankProgress, { kind, ranks, site, timeoutMs }: Omit<MakingEvent, 'type'>): void {
    const isWorld = kind !== 'new_group'
    // The members of some other world have numbers that mean nothing here.
    if (
      isWorld ? ranks.length !== this.ranks.length : ranks.some((rank) => rank >= this.ranks.length)
    )
      return
    const number = (own.made.get(ranks.join()) ?? 0) + 1
    own.made.set(ranks.join(), number)
    const group = { communicator: NO_COMMUNICATOR, name: 'world', ranks }
    const call = this.#placeIn(own, { kind, ...(!isWorld && { ranks }) }, group, site)
    own.hasLeftCall = false
    own.making = { ...call, backend: '', timeoutMs: timeoutMs ?? undefined, number }
  }
}
