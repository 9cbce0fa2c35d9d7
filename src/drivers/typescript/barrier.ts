import type { Arrival, SyncReply } from '../../shared/protocol/messages/lifecycle.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'
import { groupBy, minorityRanks, nameRanks, type NonEmpty, ranksOf } from '../../shared/ranks.ts'
import { indentedTable } from '../../shared/text.ts'

/** Holds each rank until all have arrived and the parent has answered. */
export class Barrier {
  readonly #size: number
  #arrivals: Arrival[] = []
  #waiters: ((answer: SyncReply) => void)[] = []
  #onFull: (() => void) | undefined

  constructor(size: number) {
    this.#size = size
  }

  arrive(rank: number, arrival: Arrival): Promise<SyncReply> {
    this.#arrivals[rank] = arrival
    return new Promise((resolve) => {
      if (this.#waiters.push(resolve) === this.#size) this.#onFull?.()
    })
  }

  /** Every rank's arrival, in rank order. */
  async full(): Promise<NonEmpty<Arrival>> {
    if (this.#waiters.length < this.#size) {
      await new Promise<void>((resolve) => {
        this.#onFull = resolve
      })
    }
    return this.#arrivals as NonEmpty<Arrival>
  }

  release(answer: SyncReply): void {
    this.#arrivals = []
    for (const resolve of this.#waiters.splice(0)) resolve(answer)
  }
}

const POINTS: Record<Arrival['point'], string> = {
  started: 'its start',
  collected: 'the end of collection',
  suiteEnter: 'the start of',
  suiteReady: 'the end of the beforeAll hooks of',
  testEnter: 'the start of',
  testExit: 'the end of',
  snapshots: 'the saving of snapshots',
  suiteExit: 'the end of',
  finished: 'the end of the file',
  stopped: 'its shutdown',
}

/** Detects ranks that wait at different sync points. */
export function findDivergence(
  arrivals: Arrival[],
  nameOf: (id: string) => string,
): Fault | undefined {
  const buckets = groupBy(
    arrivals.map(({ point, id }, rank) => ({ rank, point, id })),
    ({ point, id }) => `${point} ${id}`,
  )
  if (buckets.length === 1) return undefined
  const rows = buckets.map((bucket) => {
    const [{ point, id }] = bucket
    return [
      nameRanks(ranksOf(bucket)),
      `reached ${POINTS[point]}${id === undefined ? '' : ` ${nameOf(id)}`}`,
    ]
  })
  const message = `The ranks fell out of step:\n${indentedTable(rows)}\nHooks must not add, remove or reorder tasks on some ranks alone.`
  return { kind: 'error', ranks: minorityRanks(buckets), error: { name: 'LockstepError', message } }
}
