import { type Decision, Referee } from '../../engine/matching/referee.ts'
import type { CallLog } from '../../engine/world/call-log.ts'
import type { Call, NextCall, Phase, Refusal, Wait } from '../../shared/protocol/calls.ts'
import type { Clearance, OrRefusal } from '../../shared/protocol/messages/backend.ts'
import type { LaunchRequest } from '../../shared/protocol/programs.ts'
import type { Launches } from '../program/launches.ts'
import type { Groups } from './communicators/groups.ts'

interface PendingRequest {
  payload: unknown
  answer(decision: OrRefusal<Clearance>): void
}

/** The calls of one round that wait for the referee. */
export class RoundCalls {
  /** The ranks have thrown a mismatch or a deadlock. */
  hasToldOfConflict = false

  readonly #log: CallLog
  readonly #groups: Groups
  readonly #launches: Launches
  readonly #referee = new Referee()
  readonly #requests = new Map<number, PendingRequest>()

  constructor(log: CallLog, { groups, launches }: { groups: Groups; launches: Launches }) {
    this.#log = log
    this.#groups = groups
    this.#launches = launches
  }

  /** Some call can never be matched, and its rank has not been told. */
  get hasRefusals(): boolean {
    return this.#referee.hasRefusals
  }

  waits(): Wait[] {
    return this.#referee.waits()
  }

  hasStopped(rank: number): boolean {
    return this.#referee.hasStopped(rank)
  }

  clear(rank: number, call: Call, payload: unknown): Promise<OrRefusal<Clearance>> {
    return new Promise((answer) => {
      this.#requests.set(rank, { payload, answer })
      this.#log.add(rank, call, 'waiting')
      this.#apply(this.#referee.announce(rank, call))
    })
  }

  depart(rank: number, reason: 'finished' | 'skipped'): void {
    this.#referee.depart(rank, reason)
  }

  fail(rank: number, phase: Phase, culprits: number[] | undefined): void {
    this.#referee.fail(rank, phase, culprits)
  }

  closeGroup(communicator: number, refusal: Refusal): void {
    this.#apply(this.#referee.closeGroup(communicator, refusal))
  }

  refuse(): void {
    this.#apply(this.#referee.refuse())
  }

  #apply(decisions: Decision[]): void {
    for (const { nextCalls, refusal } of decisions) {
      const requests = nextCalls.map(({ rank }) => this.#takeRequest(rank, refusal))
      if (refusal?.type === 'mismatch' || refusal?.type === 'deadlock')
        this.hasToldOfConflict = true
      const answers = refusal
        ? nextCalls.map(() => ({ refusal }))
        : this.#grant(
            nextCalls,
            requests.map((request) => request?.payload),
          )
      const deliver = (list: OrRefusal<Clearance>[]): void => {
        for (const [index, answer] of list.entries()) requests[index]?.answer(answer)
      }
      // A grant is rejected only when the ranks are lost, and then nobody is waiting for it.
      if (answers instanceof Promise) answers.then(deliver, () => {})
      else deliver(answers)
    }
  }

  /** The reply to each of these calls, which match and are in group order. */
  #grant(nextCalls: NextCall[], payloads: unknown[]): ReturnType<Groups['grant']> {
    return nextCalls[0]?.call.kind === 'launch'
      ? this.#launches.grant(payloads as LaunchRequest[])
      : this.#groups.grant(nextCalls, payloads)
  }

  #takeRequest(rank: number, refusal: Refusal | undefined): PendingRequest | undefined {
    const request = this.#requests.get(rank)
    this.#requests.delete(rank)
    this.#log.decide(rank, refusal)
    return request
  }
}
