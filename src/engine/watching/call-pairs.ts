import type { Call } from '../../shared/protocol/calls.ts'
import type { StageEvent } from '../../shared/protocol/watched-calls.ts'
import { WatchedCalls, type WatchedMismatch } from '../matching/watched-calls.ts'
import type { SeenCall, SeenWait } from './conflicts.ts'
import type { RankProgress } from './rank-progress.ts'
import { findDisproved, isExchange, isTransfer } from './unpaired.ts'

/** A program waits for a call soon after it has made it. Word of an earlier one is dropped. */
const LATEST_CALLS = 8192

export interface Pairing {
  mismatches: WatchedMismatch<SeenCall>[]
  /** In each queue, each rank's first call that has no partner. */
  heads: SeenWait[]
  /** Calls that could not be paired, through no fault of the program's. */
  unchecked: SeenCall[]
}

const NOTHING: Pairing = { mismatches: [], heads: [], unchecked: [] }

/** One set of ranks' calls, paired as PyTorch's hook shows them and as NCCL's log does. */
export class CallPairs {
  readonly #ranks: readonly RankProgress[]
  readonly #hooked = new WatchedCalls<SeenCall>()
  readonly #logged = new WatchedCalls<SeenCall>()
  /** By rank, process and number. */
  readonly #latest = new Map<string, SeenCall>()
  /** The communicators on which the log shows sends or receives, and those on which it shows exchanges. */
  readonly #withTransfers = new Set<number>()
  readonly #withExchanges = new Set<number>()

  constructor(ranks: readonly RankProgress[]) {
    this.#ranks = ranks
  }

  /** `id` is what later events call it by. */
  record(seen: SeenCall, id?: string): void {
    const { communicator } = seen.call.group
    if (seen.isFromLog && isTransfer(seen.call)) this.#withTransfers.add(communicator)
    if (seen.isFromLog && isExchange(seen.call)) this.#withExchanges.add(communicator)
    ;(seen.isFromLog ? this.#logged : this.#hooked).record(seen)
    if (id === undefined) return
    this.#latest.set(id, seen)
    if (this.#latest.size < 2 * LATEST_CALLS) return
    for (const [old, { stage }] of [...this.#latest].slice(0, LATEST_CALLS))
      if (stage !== 'posted') this.#latest.delete(old)
  }

  setStage(id: string, stage: StageEvent['stage']): void {
    const seen = this.#latest.get(id)
    if (seen) seen.stage = stage
    if (stage === 'completed') this.#latest.delete(id)
  }

  /** Takes over the sends and receives that an earlier case left for a later one to match. */
  inherit(earlier: CallPairs): void {
    const posted = earlier.posted
    const ids = new Map(
      posted.length > 0 ? Array.from(earlier.#latest, ([id, seen]) => [seen, id]) : [],
    )
    for (const seen of posted)
      this.record({ ...seen, part: 0, turn: 0, isAfterFailure: false }, ids.get(seen))
  }

  get hasOverflowed(): boolean {
    return this.#hooked.hasOverflowed || this.#logged.hasOverflowed
  }

  get hasUnordered(): boolean {
    return this.#hooked.hasUnordered
  }

  /** The sends and receives that have no partner, and that nothing waits for yet. */
  get posted(): SeenCall[] {
    const hooked = this.#hooked.unpaired.filter(({ stage }) => stage === 'posted')
    if (hooked.length === 0) return []
    const isEcho = ({ rank, call }: SeenCall): boolean =>
      isTransfer(call) && hooked.some((each) => each.rank === rank)
    return [...hooked, ...this.#logged.unpaired.filter(isEcho)]
  }

  /** Whether a later call could wrongly pair with one that has been made. */
  hasLeftovers(usesLog: boolean): boolean {
    const posted = new Set(this.posted)
    const sources = usesLog && !this.hasUnordered ? [this.#hooked, this.#logged] : [this.#hooked]
    return sources.some((calls) => {
      const { mismatches, unchecked } = this.#pair(calls)
      const skipped = new Set(unchecked.map(({ call }) => call.group.communicator))
      const isLeft = (seen: SeenCall): boolean =>
        !posted.has(seen) && !skipped.has(seen.call.group.communicator)
      return mismatches.length > 0 || calls.unpaired.some(isLeft)
    })
  }

  get byHook(): Pairing {
    return this.#pair(this.#hooked)
  }

  /** Only the hook knows which calls have no order, and which transfers nothing waits for. */
  get byLog(): Pairing {
    if (this.hasUnordered) return NOTHING
    const pairing = this.#pair(this.#logged)
    if (pairing.heads.length === 0) return pairing
    const posted = new Set(this.posted.map(({ call }) => call))
    return { ...pairing, heads: pairing.heads.filter(({ call }) => !posted.has(call)) }
  }

  #pair(calls: WatchedCalls<SeenCall>): Pairing {
    const { mismatches, waits } = calls
    if (mismatches.length + waits.length === 0) return NOTHING
    const all = [...mismatches.flatMap((mismatch) => mismatch.calls), ...waits]
    const unchecked = [
      ...findDisproved(waits, this.#ranks),
      ...all.filter(({ isFromLog, call }) => isFromLog && this.#mayBeSpelledOut(call)),
    ]
    const skipped = new Set(unchecked.map(({ call }) => call.group.communicator))
    return {
      mismatches: mismatches.filter((each) => !each.calls.some((one) => unchecked.includes(one))),
      heads: waits.filter(({ call }) => !skipped.has(call.group.communicator)),
      unchecked,
    }
  }

  /** One rank's AlltoAll may meet another's sends and receives, which puts their logs out of step. */
  #mayBeSpelledOut({ group: { communicator } }: Call): boolean {
    return this.#withTransfers.has(communicator) && this.#withExchanges.has(communicator)
  }
}
