import { UncheckedCalls } from '../../engine/matching/unchecked-calls.ts'
import { deadlockCulprits } from '../../shared/protocol/call-text.ts'
import type { Call, Phase, Refusal, Wait } from '../../shared/protocol/calls.ts'
import { errorFromRefusal } from '../../shared/protocol/errors.ts'
import type { Clearance, OrRefusal } from '../../shared/protocol/messages/backend.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'
import type { Groups } from './communicators/groups.ts'
import { RoundCalls } from './round-calls.ts'

/** The same under `checkCalls: false`, where most calls go straight to the backend and are compared afterwards. */
export class UncheckedRoundCalls extends RoundCalls {
  readonly #replay = new UncheckedCalls()

  override get hasRefusals(): boolean {
    return super.hasRefusals || this.#replay.hasRefusals
  }

  /** A mismatch or deadlock among those calls, unless the ranks have already thrown it. */
  get conflict(): Fault | undefined {
    const refusal = this.#replay.conflict
    if (!refusal || this.hasToldOfConflict) return undefined
    const { name, message } = errorFromRefusal(refusal)
    const isMismatch = refusal.type === 'mismatch'
    const ranks = isMismatch ? refusal.mismatch.culprits : deadlockCulprits(refusal.deadlock)
    const calls = isMismatch ? refusal.mismatch.calls : refusal.deadlock.waits
    const place = (calls.find(({ rank }) => ranks.includes(rank)) ?? calls[0])?.call.site
    const detail = isMismatch ? refusal.mismatch.field : undefined
    return { kind: refusal.type, ranks, error: { name, message }, origin: { place, detail }, calls }
  }

  override waits(): Wait[] {
    return this.#replay.waits()
  }

  override hasStopped(rank: number): boolean {
    return this.#replay.hasStopped(rank)
  }

  record(rank: number, call: Call): void {
    this.#replay.record(rank, call)
  }

  override clear(rank: number, call: Call, payload: unknown): Promise<OrRefusal<Clearance>> {
    this.#replay.record(rank, call)
    return super.clear(rank, call, payload)
  }

  override depart(rank: number, reason: 'finished' | 'skipped'): void {
    this.#replay.record(rank, reason)
    super.depart(rank, reason)
  }

  override fail(rank: number, phase: Phase, culprits: number[] | undefined): void {
    this.#replay.record(rank, { failedIn: phase, culprits })
    super.fail(rank, phase, culprits)
  }

  override closeGroup(communicator: number, refusal: Refusal): void {
    this.#replay.closeGroup(communicator, refusal)
    super.closeGroup(communicator, refusal)
  }

  /** Calls that need an answer from the parent are in both referees, which must refuse them together. */
  override refuse(): void {
    this.#replay.refuse()
    super.refuse()
  }

  /** Replays all that has been recorded, for a round that is over. */
  finishReplay(): void {
    while (this.#replay.hasRefusals) this.#replay.refuse()
  }

  /** Unmatched calls wait inside the backend, where only an abort can reach them. */
  abortUnmatched(groups: Groups, hasFailure: boolean): void {
    for (const [communicator, refusal] of this.#replay.unmatched) {
      const isConflict = refusal.type === 'mismatch' || refusal.type === 'deadlock'
      const culprits = (): number[] => this.conflict?.ranks ?? []
      if (!isConflict) void groups.abort(communicator, refusal)
      else if (hasFailure)
        void groups.abort(communicator, { type: 'peerFailed', culprits: culprits() })
      else groups.retire(communicator, refusal)
    }
  }
}
