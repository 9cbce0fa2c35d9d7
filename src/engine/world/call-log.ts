import type { Call, GroupLabel, Refusal } from '../../shared/protocol/calls.ts'
import type { CallRecord, Trace } from '../../shared/protocol/verdicts.ts'
import { range } from '../../shared/ranks.ts'

/** For each rank and test. Earlier calls are only counted. */
const CALLS_KEPT = 64

/** The calls of one round, for messages and the report. */
export class CallLog {
  readonly #startedAt = performance.now()
  readonly #ranks: Trace['calls']
  readonly #groups = new Map<string, GroupLabel>()

  constructor(worldSize: number) {
    this.#ranks = range(worldSize).map(() => ({ total: 0, latest: [] }))
  }

  add(rank: number, call: Call, state: CallRecord['state']): void {
    const log = (this.#ranks[rank] ??= { total: 0, latest: [] })
    const madeMs = performance.now() - this.#startedAt
    log.total++
    if (log.latest.push({ call, state, madeMs }) > CALLS_KEPT) log.latest.shift()
    this.noteGroup(call.group)
  }

  noteGroup(group: GroupLabel): void {
    this.#groups.set(`${group.communicator} ${group.name}`, group)
  }

  decide(rank: number, refusal: Refusal | undefined): void {
    const record = this.of(rank).at(-1)
    const decidedMs = performance.now() - this.#startedAt
    if (record)
      Object.assign(record, { state: refusal ? 'refused' : 'cleared', refusal, decidedMs })
  }

  of(rank: number): CallRecord[] {
    return this.#ranks[rank]?.latest ?? []
  }

  get contents(): { calls: Trace['calls']; groups: GroupLabel[] } {
    return { calls: this.#ranks, groups: [...this.#groups.values()] }
  }
}
