import type { Call, Phase, Refusal, Wait } from '../../shared/protocol/calls.ts'
import { type Decision, Referee } from './referee.ts'

/** What a rank did, in its own order. */
type RankEvent = Call | 'finished' | 'skipped' | { failedIn: Phase; culprits: number[] | undefined }

/**
 * Judges calls that went to the backend unchecked, by replaying each rank's record through a
 * referee. It stops nothing; it says what a referee would have said.
 */
export class UncheckedCalls {
  /** The first mismatch or deadlock. */
  conflict: Extract<Refusal, { type: 'mismatch' | 'deadlock' }> | undefined
  /** Communicators on which some call has no true partner, and which are therefore out of step. */
  readonly unmatched = new Map<number, Refusal>()

  readonly #referee = new Referee()
  readonly #backlogs = new Map<number, RankEvent[]>()
  readonly #waiting = new Set<number>()

  record(rank: number, event: RankEvent): void {
    const backlog = this.#backlogs.get(rank) ?? []
    this.#backlogs.set(rank, backlog)
    backlog.push(event)
    this.#replay([rank])
  }

  closeGroup(communicator: number, refusal: Refusal): void {
    this.#replay(this.#note(this.#referee.closeGroup(communicator, refusal)))
  }

  /** In the replay, it is waiting in a call or has ended. The rank itself may be further on. */
  hasStopped(rank: number): boolean {
    return this.#referee.hasStopped(rank)
  }

  get hasRefusals(): boolean {
    return this.#referee.hasRefusals
  }

  /** Notes the calls that can never match, and replays what their ranks did next. */
  refuse(): void {
    this.#replay(this.#note(this.#referee.refuse()))
  }

  waits(): Wait[] {
    return this.#referee.waits()
  }

  #replay(ready: number[]): void {
    for (let rank = ready.pop(); rank !== undefined; rank = ready.pop()) {
      const event = this.#waiting.has(rank) ? undefined : this.#backlogs.get(rank)?.shift()
      if (event) ready.push(rank, ...this.#note(this.#submit(rank, event)))
    }
  }

  #submit(rank: number, event: RankEvent): Decision[] {
    if (typeof event === 'string') this.#referee.depart(rank, event)
    else if ('failedIn' in event) this.#referee.fail(rank, event.failedIn, event.culprits)
    else {
      this.#waiting.add(rank)
      return this.#referee.announce(rank, event)
    }
    return []
  }

  /** Returns the ranks whose next event can now be replayed. */
  #note(decisions: Decision[]): number[] {
    return decisions.flatMap(({ nextCalls, refusal }) => {
      if (refusal?.type === 'mismatch' || refusal?.type === 'deadlock') this.conflict ??= refusal
      return nextCalls.map(({ rank, call }) => {
        const { communicator } = call.group
        if (refusal && !this.unmatched.has(communicator)) this.unmatched.set(communicator, refusal)
        this.#waiting.delete(rank)
        return rank
      })
    })
  }
}
