import type { Absence } from '../../shared/protocol/calls.ts'
import type { Ending } from '../../shared/protocol/programs.ts'
import type { Pairing } from './call-pairs.ts'
import { type Conflict, findDeadlocks, type SeenCall, type SeenWait } from './conflicts.ts'
import { RanksHistory, TEARDOWN_PART } from './ranks-history.ts'
import { hasCompleted, isOverdue } from './unpaired.ts'

/** A program's own timeout is waited for, up to this. */
export const LONGEST_OWN_TIMEOUT_MS = 60_000

/** What follows from a history: which calls wait, and which conflict. */
export class Evidence extends RanksHistory {
  /** PyTorch's watchdog answers an NCCL call's timeout by aborting. */
  noteEnding(rank: number, ending: Ending | undefined, atMs: number): void {
    if (ending?.how !== 'signal' || ending.signal !== 'SIGABRT') return
    const overdue = this.waits.find(
      (wait) => wait.rank === rank && wait.backend.startsWith('nccl') && isOverdue(wait, atMs),
    )
    if (!overdue) return
    const message = `SIGABRT, once its timeout of ${overdue.timeoutMs}ms had run out`
    this.fail(rank, { message, waitedMs: Infinity })
  }

  get hasFailure(): boolean {
    return this.ranks.some(({ failure }) => failure)
  }

  /** The calls that have no partner, and should have. Some may have returned all the same. */
  get unmatched(): SeenWait[] {
    const isGone = (rank: number): boolean => this.ranks[rank]?.end?.isGone === true
    const making = this.ranks.flatMap(({ making: call }) => {
      const members = call?.call.group.ranks ?? []
      const awaited = members.filter(
        (rank) => (this.ranks[rank]?.made.get(members.join()) ?? 0) < (call?.number ?? 0),
      )
      return call && awaited.length > 0 && !this.groups.cannotMatchCalls ? { ...call, awaited } : []
    })
    // A transfer that nothing waits for may get its match for as long as both processes live.
    const heads = this.#ask(({ heads }) =>
      heads.filter(
        ({ stage, rank, awaited }) => stage !== 'posted' || [rank, ...awaited].some(isGone),
      ),
    )
    const mayHaveReturned = (wait: SeenWait): boolean =>
      wait.stage === 'posted' || hasCompleted(wait, this.ranks)
    return [
      ...heads.map((wait) => ({ ...wait, mayHaveReturned: mayHaveReturned(wait) })),
      ...making,
    ].sort((left, right) => left.rank - right.rank)
  }

  /** The calls in which ranks wait for a partner. */
  get waits(): SeenWait[] {
    return this.unmatched.filter(({ mayHaveReturned }) => !mayHaveReturned)
  }

  /** Calls that could not be paired, through no fault of the program's. */
  get unchecked(): SeenCall[] {
    // The log of a rank that has the hook mostly repeats calls which that has checked.
    const isNews = ({ rank, isFromLog }: SeenCall): boolean =>
      !isFromLog || !this.groups.hookedRanks.has(rank)
    return this.#ask(({ unchecked }) => unchecked.filter(isNews))
  }

  /** Calls that a rank which has failed will never make. */
  get stranded(): SeenWait[] {
    if (!this.hasFailure) return []
    return this.waits.filter(({ awaited, part }) =>
      awaited.some((rank) => this.#hasFailedPast(rank, part)),
    )
  }

  /** Calls that gave up waiting for ranks which are still busy, or were until something stopped them. */
  get abandoned(): SeenWait[] {
    if (!this.hasFailure) return []
    return this.waits.filter(({ rank, awaited }) => {
      const { failure } = this.of(rank)
      return failure?.isFromPeer && awaited.some((other) => this.isBusy(other, failure.order))
    })
  }

  /** Whether the rank has neither finished nor failed, unless it was stopped after the failure of this `order`. */
  isBusy(rank: number, order = Infinity): boolean {
    const { failure, end } = this.of(rank)
    return failure ? failure.silently === 'stopped' && failure.order > order : !end
  }

  /** Whether or not it counts against the case. */
  get conflict(): Conflict | undefined {
    const all = this.#conflicts
    return all.find((each) => !this.isExcused(each)) ?? all[0]
  }

  /** The conflict, unless it is excused. */
  get faultyConflict(): Conflict | undefined {
    const { conflict } = this
    return conflict && !this.isExcused(conflict) ? conflict : undefined
  }

  /** Suites test their error paths on purpose. */
  isExcused({ calls }: Conflict): boolean {
    if (!this.checksCalls) return true
    const members = calls.flatMap(({ call }) => call.group.ranks)
    return !this.hasFailure && members.some((rank) => this.ranks[rank]?.hasRaised)
  }

  /** The case has failed, and some rank may wait for ever. */
  get peerMayWaitForEver(): boolean {
    if (!this.hasFailure) return false
    const past = this.ranks.filter(({ failure, part, end }) => failure && (part > 0 || end))
    const hasMismatch =
      past.length > 0 && this.conflict !== undefined && 'mismatch' in this.conflict
    // The other ranks' calls were already matched with the one that raised.
    const hasRefusedCall = past.some(({ failure }) => failure?.isFromCall && !failure.isFromPeer)
    const isAnyInBody = this.ranks.some(({ part, end }) => part < TEARDOWN_PART && !end)
    return hasMismatch || (hasRefusedCall && isAnyInBody) || this.stranded.length > 0
  }

  /** Not every call is known, so a failure may have left one unmatched. */
  get hasUnknownCalls(): boolean {
    return this.pairs.hasUnordered || this.groups.cannotMatchCalls
  }

  /** Why these processes must not run another test. Ask once all have ended. */
  get restartReason(): string | undefined {
    const { groups, pairs } = this
    const isCutShort = this.hasFailure || this.ranks.some(({ end }) => end?.isSkipped)
    // A case that failed may have skipped the match of a transfer that is still posted.
    const hasLeftovers =
      pairs.hasLeftovers(groups.usesLog) || (this.hasFailure && pairs.posted.length > 0)
    if (!groups.cannotMatchCalls && hasLeftovers)
      return "some calls had no match, and could pair with the next test's"
    if (this.ranks.some(({ failure }) => failure?.isFromCall))
      return 'a call raised, which may have broken its group'
    if (this.hasFailure && this.hasUnknownCalls) return 'not every call could be matched'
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

  /** The hook knows more of a call than the log does. */
  #ask<Found>(find: (pairing: Pairing) => Found[]): Found[] {
    const found = this.groups.cannotMatchCalls ? [] : find(this.pairs.byHook)
    return found.length > 0 || !this.groups.usesLog ? found : find(this.pairs.byLog)
  }

  get #conflicts(): Conflict[] {
    const mismatches = this.#ask((pairing) => pairing.mismatches).map((mismatch) => ({
      mismatch,
      calls: mismatch.calls,
    }))
    const reasonOf = (rank: number): Absence | undefined => {
      const { end, failure } = this.of(rank)
      return end && !failure ? (end.isSkipped ? 'skipped' : 'finished') : undefined
    }
    const hasAbsent = this.ranks.some(({ rank }) => reasonOf(rank))
    const ended = hasAbsent ? findDeadlocks(this.unmatched, reasonOf) : []
    const left =
      this.communicators.hasAnyLeft && this.groups.usesLog
        ? findDeadlocks(this.pairs.byLog.heads, (rank, group) =>
            this.of(rank).failure ? undefined : this.communicators.reasonOf(rank, group),
          )
        : []
    return [...mismatches, ...ended, ...left]
  }

  #hasFailedPast(rank: number, part: number): boolean {
    const own = this.of(rank)
    return own.failure !== undefined && (own.end !== undefined || own.part > part)
  }
}
