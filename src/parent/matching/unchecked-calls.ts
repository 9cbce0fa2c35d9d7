import type { Call, Phase, Refusal, Wait } from '../../shared/protocol/calls.ts'
import { Referee, type Ruling } from './referee.ts'

/** What a rank did, in its own order. */
type Deed = Call | 'finished' | 'skipped' | { failedIn: Phase; culprits: number[] | undefined }

/**
 * Judges calls that went to the backend unchecked, by replaying each rank's record through a
 * referee. It stops nothing; it says what a referee would have said.
 */
export class Audit {
  /** The first mismatch or deadlock. */
  finding: Extract<Refusal, { type: 'mismatch' | 'deadlock' }> | undefined
  /** Communicators on which some call has no true partner, and which are therefore out of step. */
  readonly unmatched = new Map<number, Refusal>()

  readonly #referee = new Referee()
  readonly #backlogs = new Map<number, Deed[]>()
  readonly #waiting = new Set<number>()

  record(rank: number, deed: Deed): void {
    const backlog = this.#backlogs.get(rank) ?? []
    this.#backlogs.set(rank, backlog)
    backlog.push(deed)
    this.#replay([rank])
  }

  closeGroup(communicator: number, refusal: Refusal): void {
    this.#replay(this.#note(this.#referee.closeGroup(communicator, refusal)))
  }

  waits(): Wait[] {
    return this.#referee.waits()
  }

  #replay(ready: number[]): void {
    for (let rank = ready.pop(); rank !== undefined; rank = ready.pop()) {
      const deed = this.#waiting.has(rank) ? undefined : this.#backlogs.get(rank)?.shift()
      if (deed) ready.push(rank, ...this.#note(this.#submit(rank, deed)))
    }
  }

  #submit(rank: number, deed: Deed): Ruling[] {
    if (typeof deed === 'string') return this.#referee.depart(rank, deed)
    if ('failedIn' in deed) return this.#referee.fail(rank, deed.failedIn, deed.culprits)
    this.#waiting.add(rank)
    return this.#referee.announce(rank, deed)
  }

  /** Returns the ranks whose next deed can now be replayed. */
  #note(rulings: Ruling[]): number[] {
    return rulings.flatMap(({ heads, refusal }) => {
      if (refusal?.type === 'mismatch' || refusal?.type === 'deadlock') this.finding ??= refusal
      return heads.map(({ rank, call }) => {
        const { communicator } = call.group
        if (refusal && !this.unmatched.has(communicator)) this.unmatched.set(communicator, refusal)
        this.#waiting.delete(rank)
        return rank
      })
    })
  }
}
