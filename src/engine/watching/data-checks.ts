// What `sanitize` has found in the data of one set of ranks.

import type {
  BufferEvent,
  NonFiniteEvent,
  ReplicasEvent,
  SanitizerEvent,
} from '../../shared/protocol/sanitizer.ts'
import { ascending } from '../../shared/ranks.ts'

/** A parameter that two ranks should hold alike, and do not. */
export interface Drift extends Pick<ReplicasEvent, 'step' | 'site'> {
  parameter: string
  ranks: number[]
}

type Ranked<Event> = Event & { rank: number }

export class DataChecks {
  /** The uses of a buffer that can change a result. To read a call's input is in order. */
  readonly touches: Ranked<BufferEvent>[] = []
  /** By the kind of value, the earliest. */
  readonly nonFinite = new Map<string, Ranked<NonFiniteEvent>>()
  /** By model, the earliest. */
  readonly drifts = new Map<string, Drift>()
  /** For each model and step, the first rank's digests, and how many ranks have given theirs. */
  readonly #awaited = new Map<string, { first: Ranked<ReplicasEvent>; count: number }>()

  add(rank: number, event: SanitizerEvent): void {
    if (event.type === 'replicas') this.#compare({ ...event, rank })
    else if (event.type === 'nonFinite') {
      if (event.atMs < (this.nonFinite.get(event.value)?.atMs ?? Infinity))
        this.nonFinite.set(event.value, { ...event, rank })
    } else if (event.isWrite || event.isOutput) this.touches.push({ ...event, rank })
  }

  #compare(own: Ranked<ReplicasEvent>): void {
    const { step, site, ranks } = own
    const model = `${ranks.join()} ${own.model}`
    const key = `${model} ${step}`
    const { first, count } = this.#awaited.get(key) ?? { first: own, count: 0 }
    if (count + 1 < ranks.length) this.#awaited.set(key, { first, count: count + 1 })
    else this.#awaited.delete(key)
    const [parameter] =
      Object.entries(own.digests).find(
        ([name, digest]) => (first.digests[name] ?? digest) !== digest,
      ) ?? []
    if (parameter !== undefined && step < (this.drifts.get(model)?.step ?? Infinity))
      this.drifts.set(model, { parameter, step, site, ranks: ascending([first.rank, own.rank]) })
  }
}
