import { deadlockCulprits } from '../../shared/protocol/call-text.ts'
import {
  type Call,
  type NextCall,
  type Phase,
  type Refusal,
  TEARDOWN,
  type Wait,
} from '../../shared/protocol/calls.ts'
import { errorFromRefusal } from '../../shared/protocol/errors.ts'
import type { Clearance, OrRefusal } from '../../shared/protocol/messages.ts'
import type { Fault, Outcome } from '../../shared/protocol/verdicts.ts'
import { type Decision, Referee } from '../matching/referee.ts'
import { UncheckedCalls } from '../matching/unchecked-calls.ts'
import { CallLog } from './call-log.ts'

export interface RoundServices {
  /** The reply to each of these calls, which match and are in group order. */
  grant(
    nextCalls: NextCall[],
    payloads: unknown[],
  ): Promise<OrRefusal<Clearance>[]> | OrRefusal<Clearance>[]
  /** Stops the calls that are inside the backend on this communicator. */
  abort(communicator: number, refusal: Refusal): void
  /** Keeps the communicator from any later test. */
  retire(communicator: number, refusal: Refusal): void
}

interface PendingRequest {
  payload: unknown
  answer(decision: OrRefusal<Clearance>): void
}

/** What happens between two sync points: the ranks' calls, their timeouts, and how each ended. */
export class Round {
  readonly startTime = Date.now()
  readonly log: CallLog
  /** In the order in which the ranks first reported. */
  readonly outcomes = new Map<number, Outcome>()

  readonly #services: RoundServices
  readonly #referee = new Referee()
  readonly #unchecked: UncheckedCalls | undefined
  readonly #requests = new Map<number, PendingRequest>()
  #hasFailure = false
  #diagnoses = 0
  #hasToldRanksOfConflict = false

  constructor(worldSize: number, checkCalls: boolean, services: RoundServices) {
    this.log = new CallLog(worldSize)
    this.#services = services
    this.#unchecked = checkCalls ? undefined : new UncheckedCalls()
  }

  clear(rank: number, call: Call, payload: unknown): Promise<OrRefusal<Clearance>> {
    return new Promise((answer) => {
      this.#requests.set(rank, { payload, answer })
      this.log.add(rank, call, 'waiting')
      this.#unchecked?.record(rank, call)
      this.#apply(this.#referee.announce(rank, call))
    })
  }

  record(rank: number, call: Call): void {
    this.log.add(rank, call, 'unchecked')
    this.#unchecked?.record(rank, call)
    this.#apply([])
  }

  /** Releases whoever needs this rank in this phase. */
  fail(rank: number, phase: Phase, culprits?: number[]): void {
    this.#hasFailure = true
    this.#unchecked?.record(rank, { failedIn: phase, culprits })
    this.#apply(this.#referee.fail(rank, phase, culprits))
  }

  arrive(rank: number, outcome: Outcome): void {
    this.outcomes.set(rank, outcome)
    if (outcome.state === 'fail') this.fail(rank, TEARDOWN)
    const reason = outcome.state === 'skip' ? 'skipped' : 'finished'
    this.#unchecked?.record(rank, reason)
    this.#apply(this.#referee.depart(rank, reason))
  }

  closeGroup(communicator: number, refusal: Refusal): void {
    this.#unchecked?.closeGroup(communicator, refusal)
    this.#apply(this.#referee.closeGroup(communicator, refusal))
  }

  /** Aborts nothing until `diagnosis` is over, since an abort erases what NCCL's RAS knows. */
  async holdAborts(diagnosis: Promise<void>): Promise<void> {
    this.#diagnoses++
    await diagnosis
    this.#diagnoses--
  }

  waits(): Wait[] {
    return (this.#unchecked ?? this.#referee).waits()
  }

  /** A mismatch or deadlock among unchecked calls, unless the ranks have already thrown it. */
  get conflict(): Fault | undefined {
    const refusal = this.#unchecked?.conflict
    if (!refusal || this.#hasToldRanksOfConflict) return undefined
    const { name, message } = errorFromRefusal(refusal)
    const ranks =
      refusal.type === 'mismatch' ? refusal.mismatch.culprits : deadlockCulprits(refusal.deadlock)
    return { kind: refusal.type, ranks, error: { name, message } }
  }

  #apply(decisions: Decision[]): void {
    for (const { nextCalls, refusal } of decisions) {
      const requests = nextCalls.map(({ rank }) =>
        this.#takeRequest(rank, refusal ? 'refused' : 'cleared'),
      )
      if (refusal?.type === 'mismatch' || refusal?.type === 'deadlock')
        this.#hasToldRanksOfConflict = true
      const answers = refusal
        ? nextCalls.map(() => ({ refusal }))
        : this.#services.grant(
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
    this.#abortUnmatched()
  }

  /** Unchecked calls wait inside the backend, where only an abort can reach them. */
  #abortUnmatched(): void {
    if (this.#diagnoses > 0) return
    for (const [communicator, refusal] of this.#unchecked?.unmatched ?? []) {
      const isConflict = refusal.type === 'mismatch' || refusal.type === 'deadlock'
      if (!isConflict) this.#services.abort(communicator, refusal)
      else if (this.#hasFailure)
        this.#services.abort(communicator, {
          type: 'peerFailed',
          culprits: this.conflict?.ranks ?? [],
        })
      else this.#services.retire(communicator, refusal)
    }
  }

  #takeRequest(rank: number, state: 'cleared' | 'refused'): PendingRequest | undefined {
    const request = this.#requests.get(rank)
    this.#requests.delete(rank)
    this.log.decide(rank, state)
    return request
  }
}
