import {
  BODY,
  type Call,
  type GroupLabel,
  NO_COMMUNICATOR,
  type Signature,
  TEARDOWN,
} from '../../shared/protocol/calls.ts'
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
import { CallLog } from '../world/call-log.ts'
import { CallPairs } from './call-pairs.ts'
import type { SeenCall } from './conflicts.ts'
import { DataChecks } from './data-checks.ts'
import { LoggedCalls } from './logged-calls.ts'
import { readOperator } from './operators.ts'
import { isPeerLoss } from './peer-loss.ts'
import type { RankFailure, RankProgress } from './rank-progress.ts'
import { type WatchedGroup, WatchedGroups } from './watched-groups.ts'

/** The part that follows a case's body. Its subtests count up from 0. */
export const TEARDOWN_PART = Number.MAX_SAFE_INTEGER

/** A call that raised after this long was waiting for its peers, and not refusing its arguments. */
const SHORTEST_WAIT_MS = 100

export type Failure = Pick<PythonError, 'message' | 'waitedMs'> & { name?: string }

/** What one set of ranks has done. This class has no timers, and reads no clock. */
export class RanksHistory {
  readonly ranks: RankProgress[] = []
  readonly used = new Set<WatchedGroup>()
  readonly groups: WatchedGroups
  readonly pairs = new CallPairs(this.ranks)
  log: CallLog
  data = new DataChecks()
  /** Otherwise calls are still watched, to know when a failure has left a peer waiting. */
  checksCalls = true
  /** Some call on Gloo reduced, and did not say how. */
  hasUnseenReduction = false
  protected readonly communicators = new LoggedCalls()
  #failureCount = 0

  constructor(groups: WatchedGroups, log: CallLog) {
    this.groups = groups
    this.log = log
    this.grow(groups.size)
  }

  /** Children become known one by one. */
  grow(size: number): void {
    for (let rank = this.ranks.length; rank < size; rank++)
      this.ranks.push({ rank, part: 0, turn: 0, hasRaised: false, made: new Map() })
  }

  of(rank: number): RankProgress {
    const own = this.ranks[rank]
    if (!own) throw new RangeError(`There is no rank ${rank} among ${this.ranks.length}.`)
    return own
  }

  /** For ranks that outlive a case. Their calls still pair up across it. */
  beginCase(liveRanks: number[]): void {
    this.used.clear()
    this.checksCalls = true
    this.data = new DataChecks()
    this.log = new CallLog(this.ranks.length)
    for (const rank of liveRanks)
      Object.assign(this.of(rank), { failure: undefined, end: undefined, hasRaised: false })
  }

  /** `atMs` is on the parent's clock. */
  add(rank: number, event: WatchEvent & { pid: number }, atMs: number): void {
    const own = this.of(rank)
    const { groups } = this
    if (event.type === 'touched' || event.type === 'nonFinite' || event.type === 'replicas')
      return this.data.add(rank, event)
    own.turn++
    own.hasAborted ||= event.type === 'aborted'
    // PyTorch aborts communicators as a matter of course, and its hook reports the other kind.
    const isOwnAbort = event.type === 'aborted' && !groups.hookedRanks.has(rank)
    if (event.type === 'group') groups.add(rank, event.pid, event)
    const group = 'group' in event ? groups.find(rank, event.pid, event.group) : undefined
    if (group) this.used.add(group)
    if (event.type === 'call' && group) this.#addCall(own, group.label, event, atMs)
    else if (event.type === 'stage')
      for (const call of event.calls)
        this.pairs.setStage(`${rank} ${event.pid} ${call}`, event.stage)
    // An abort ends the calls on the GPU, whether or not they have met their peers.
    else if (event.type === 'deviceIdle' && !own.hasRaised) own.idle = { turn: own.turn, atMs }
    else if (event.type === 'reconfigured' && group) groups.reconfigured.add(group.label)
    else if (event.type === 'communicator') this.#addCommunicator(own, event)
    else if (event.type === 'logged') this.#addLogged(own, event)
    else if (event.type === 'leaving') this.#addLeaving(rank, event)
    else if (event.type === 'splitEnded') this.communicators.endSplit(rank)
    else if (event.type === 'making') this.#addMaking(own, event)
    else if (event.type === 'made') own.making = undefined
    else if (event.type === 'raised' || isOwnAbort) own.hasRaised = own.hasLeftCall = true
    else if (event.type === 'timedWait') own.waitTimeoutMs = event.timeoutMs
  }

  fail(
    rank: number,
    { name, message, waitedMs }: Failure,
    silently?: RankFailure['silently'],
  ): void {
    const isFromPeer =
      (waitedMs ?? 0) >= SHORTEST_WAIT_MS || isPeerLoss(name ? `${name}: ${message}` : message)
    const isFromCall = isFromPeer || typeof waitedMs === 'number'
    this.of(rank).failure ??= {
      message,
      isFromCall,
      isFromPeer,
      silently,
      order: ++this.#failureCount,
    }
  }

  /** An exception is ending its process. */
  failForGood(rank: number, failure: Failure, silently?: RankFailure['silently']): void {
    this.fail(rank, failure, silently)
    this.of(rank).part = TEARDOWN_PART
  }

  /** The rank's process is gone. */
  leave(rank: number): void {
    const own = this.of(rank)
    own.end = { isSkipped: false, ...own.end, isGone: true }
  }

  #placeIn(
    own: RankProgress,
    signature: Signature,
    group: GroupLabel,
    site: string,
  ): Pick<SeenCall, 'rank' | 'call' | 'part' | 'turn' | 'isAfterFailure'> {
    const { rank, part, turn, failure } = own
    const call: Call = {
      group,
      site,
      phase: part === TEARDOWN_PART ? TEARDOWN : BODY,
      ...signature,
    }
    return { rank, call, part, turn, isAfterFailure: failure !== undefined }
  }

  #addCall(
    own: RankProgress,
    group: GroupLabel,
    event: CallEvent & { pid: number },
    atMs: number,
  ): void {
    const { signature, ...reading } = readOperator(event)
    const { timeout } = event.arguments
    const placed = this.#placeIn(own, signature, group, event.site)
    own.hasLeftCall = false
    this.log.add(own.rank, placed.call, 'unchecked')
    this.hasUnseenReduction ||=
      event.reduction === null && !/nccl/i.test(event.backend) && group.ranks.length > 1
    this.pairs.record(
      {
        ...placed,
        ...reading,
        isTyped: true,
        isFromLog: false,
        isOnGpu: event.isOnGpu,
        backend: event.backend,
        timeoutMs:
          typeof timeout === 'number' && timeout > 0 ? timeout : (event.timeoutMs ?? undefined),
        seenAt: atMs,
        inFlight: event.inFlight,
        isDdps: event.isDdps,
      },
      `${own.rank} ${event.pid} ${event.call}`,
    )
  }

  #addCommunicator(own: RankProgress, event: CommunicatorEvent & { pid: number }): void {
    const communicator = this.groups.addCommunicator(own.rank, event.pid, event)
    this.communicators.onMember(communicator)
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
    const isHooked = this.groups.hookedRanks.has(own.rank)
    if (communicator?.isUnknown && !isHooked) this.groups.hasUnknownCommunicator = true
    if (!communicator || communicator.isUnknown || communicator.isAbandoned) return
    const then = { ...own }
    const record = (group: GroupLabel): void => {
      const placed = this.#placeIn(then, signature, group, '')
      if (!this.groups.hookedRanks.has(own.rank)) this.log.add(own.rank, placed.call, 'unchecked')
      this.pairs.record({
        ...placed,
        bytes,
        backend: 'nccl',
        timeoutMs: undefined,
        isFromLog: true,
        isOnGpu: true,
      })
    }
    if (!isHooked) own.hasLeftCall = false
    this.communicators.add(communicator, record)
  }

  #addLeaving(rank: number, { pid, reason, ...event }: LeavingEvent & { pid: number }): void {
    const communicator = this.groups.findCommunicator(rank, pid, event.communicator)
    if (communicator) this.communicators.leave(rank, communicator, reason)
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
    own.making = {
      ...call,
      backend: '',
      timeoutMs: timeoutMs ?? undefined,
      isFromLog: false,
      isOnGpu: false,
      number,
    }
  }
}
