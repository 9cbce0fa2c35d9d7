import type { Refusal } from '../../../shared/protocol/calls.ts'

/** For each rank. A real communicator holds hundreds of MiB of GPU memory. */
export const MOST_IDLE = 8
export const MOST_OPEN = 128

export interface Entry {
  id: number
  /** World ranks, in group order. */
  ranks: number[]
  /** A split is not served with a communicator made some other way. */
  origin: 'connect' | 'split' | 'loan'
  /** The ranks that have not given it back. */
  holders: Set<number>
  /** Set once it may never be used again: to a refusal, if it must be aborted. */
  retirement?: Refusal | 'destroyed'
}

/** Which communicators exist, who holds them, and which can be reused or must go. */
export class CommunicatorTable {
  /** From the least recently taken. */
  readonly #entries = new Map<number, Entry>()
  /** Kept after removal, since a rank may still name a communicator that has just gone. */
  readonly #members = new Map<number, number[]>()
  #nextId = 1

  get(id: number): Entry | undefined {
    return this.#entries.get(id)
  }

  newId(): number {
    return this.#nextId++
  }

  add(ranks: number[], origin: Entry['origin']): Entry {
    const id = this.newId()
    this.#members.set(id, ranks)
    return this.take({ id, ranks, origin, holders: new Set() })
  }

  membersOf(id: number): number[] | undefined {
    return this.#members.get(id)
  }

  findIdle(ranks: number[], origin: Entry['origin']): Entry | undefined {
    return this.#idle().find(
      (entry) => entry.origin === origin && entry.ranks.join() === ranks.join(),
    )
  }

  take(entry: Entry): Entry {
    entry.holders = new Set(entry.ranks)
    this.#entries.delete(entry.id)
    this.#entries.set(entry.id, entry)
    return entry
  }

  remove(id: number): void {
    this.#entries.delete(id)
  }

  /** One of these ranks that may open no more. */
  findFullRank(ranks: readonly number[]): number | undefined {
    if (this.#entries.size < MOST_OPEN) return undefined
    const all = [...this.#entries.values()]
    return ranks.find(
      (rank) => all.filter((entry) => entry.ranks.includes(rank)).length >= MOST_OPEN,
    )
  }

  /** Removes and returns those that `findSpent` finds. */
  sweep(): Entry[] {
    const spent = this.findSpent()
    for (const { id } of spent) this.remove(id)
    return spent
  }

  /** The retired ones, and the stalest idle ones beyond the bound. */
  findSpent(): Entry[] {
    const swept = [...this.#entries.values()].filter(({ retirement }) => retirement)
    const keptByRank = new Map<number, number>()
    for (const entry of this.#idle().reverse()) {
      if (entry.ranks.some((rank) => keptByRank.get(rank) === MOST_IDLE)) swept.push(entry)
      else for (const rank of entry.ranks) keptByRank.set(rank, (keptByRank.get(rank) ?? 0) + 1)
    }
    return swept
  }

  #idle(): Entry[] {
    return [...this.#entries.values()].filter(
      ({ holders, retirement }) => holders.size === 0 && !retirement,
    )
  }
}
