import { deadlockCulprits } from '../../shared/protocol/call-text.ts'
import {
  type Call,
  type Head,
  type Phase,
  type Refusal,
  TEARDOWN,
  type Wait,
} from '../../shared/protocol/calls.ts'
import { errorFromRefusal } from '../../shared/protocol/errors.ts'
import type { Clearance, Ruled } from '../../shared/protocol/messages.ts'
import type { Fault, Outcome } from '../../shared/protocol/verdicts.ts'
import { Audit } from '../matching/unchecked-calls.ts'
import { Referee, type Ruling } from '../matching/referee.ts'
import { CallLog } from './call-log.ts'

export interface RoundServices {
  /** The answer for each of these heads, which agree and are in group order. */
  grant(heads: Head[], payloads: unknown[]): Promise<Ruled<Clearance>[]> | Ruled<Clearance>[]
  /** Stops the calls that are inside the backend on this communicator. */
  abort(communicator: number, refusal: Refusal): void
  /** Keeps the communicator from any later test. */
  retire(communicator: number, refusal: Refusal): void
}

interface Petition {
  payload: unknown
  answer(ruling: Ruled<Clearance>): void
}

/** What happens between two meetings of the ranks: their calls, and how each of them ended. */
export class Round {
  readonly startTime = Date.now()
  readonly log: CallLog
  /** In the order in which the ranks first reported. */
  readonly outcomes = new Map<number, Outcome>()

  readonly #services: RoundServices
  readonly #referee = new Referee()
  readonly #audit: Audit | undefined
  readonly #petitions = new Map<number, Petition>()
  #hasFailure = false
  #inquiries = 0
  #hasToldRanksOfFinding = false

  constructor(worldSize: number, checkCalls: boolean, services: RoundServices) {
    this.log = new CallLog(worldSize)
    this.#services = services
    this.#audit = checkCalls ? undefined : new Audit()
  }

  clear(rank: number, call: Call, payload: unknown): Promise<Ruled<Clearance>> {
    return new Promise((answer) => {
      this.#petitions.set(rank, { payload, answer })
      this.log.add(rank, call, 'waiting')
      this.#audit?.record(rank, call)
      this.#carryOut(this.#referee.announce(rank, call))
    })
  }

  record(rank: number, call: Call): void {
    this.log.add(rank, call, 'unchecked')
    this.#audit?.record(rank, call)
    this.#carryOut([])
  }

  /** Releases whoever needs this rank in this phase. */
  fail(rank: number, phase: Phase, culprits?: number[]): void {
    this.#hasFailure = true
    this.#audit?.record(rank, { failedIn: phase, culprits })
    this.#carryOut(this.#referee.fail(rank, phase, culprits))
  }

  arrive(rank: number, outcome: Outcome): void {
    this.outcomes.set(rank, outcome)
    if (outcome.state === 'fail') this.fail(rank, TEARDOWN)
    const reason = outcome.state === 'skip' ? 'skipped' : 'finished'
    this.#audit?.record(rank, reason)
    this.#carryOut(this.#referee.depart(rank, reason))
  }

  closeGroup(communicator: number, refusal: Refusal): void {
    this.#audit?.closeGroup(communicator, refusal)
    this.#carryOut(this.#referee.closeGroup(communicator, refusal))
  }

  /** Aborts nothing until `inquiry` is over, since an abort erases what RAS knows. */
  async preserveScene(inquiry: Promise<void>): Promise<void> {
    this.#inquiries++
    await inquiry
    this.#inquiries--
  }

  waits(): Wait[] {
    return (this.#audit ?? this.#referee).waits()
  }

  /** What comparing the unchecked calls has shown, unless the ranks were told of it already. */
  get finding(): Fault | undefined {
    const refusal = this.#audit?.finding
    if (!refusal || this.#hasToldRanksOfFinding) return undefined
    const { name, message } = errorFromRefusal(refusal)
    const ranks =
      refusal.type === 'mismatch' ? refusal.mismatch.culprits : deadlockCulprits(refusal.deadlock)
    return { kind: refusal.type, ranks, error: { name, message } }
  }

  #carryOut(rulings: Ruling[]): void {
    for (const { heads, refusal } of rulings) {
      const petitions = heads.map(({ rank }) =>
        this.#takePetition(rank, refusal ? 'refused' : 'cleared'),
      )
      if (refusal?.type === 'mismatch' || refusal?.type === 'deadlock')
        this.#hasToldRanksOfFinding = true
      const answers = refusal
        ? heads.map(() => ({ refusal }))
        : this.#services.grant(
            heads,
            petitions.map((petition) => petition?.payload),
          )
      const deliver = (list: Ruled<Clearance>[]): void => {
        for (const [index, answer] of list.entries()) petitions[index]?.answer(answer)
      }
      // A grant is rejected only when the ranks are lost, and then nobody is waiting for it.
      if (answers instanceof Promise) answers.then(deliver, () => {})
      else deliver(answers)
    }
    this.#tendUnmatched()
  }

  /** Unchecked calls wait inside the backend, where only an abort can reach them. */
  #tendUnmatched(): void {
    if (this.#inquiries > 0) return
    for (const [communicator, refusal] of this.#audit?.unmatched ?? []) {
      const isFinding = refusal.type === 'mismatch' || refusal.type === 'deadlock'
      if (!isFinding) this.#services.abort(communicator, refusal)
      else if (this.#hasFailure)
        this.#services.abort(communicator, {
          type: 'peerFailed',
          culprits: this.finding?.ranks ?? [],
        })
      else this.#services.retire(communicator, refusal)
    }
  }

  #takePetition(rank: number, state: 'cleared' | 'refused'): Petition | undefined {
    const petition = this.#petitions.get(rank)
    this.#petitions.delete(rank)
    this.log.rule(rank, state)
    return petition
  }
}
