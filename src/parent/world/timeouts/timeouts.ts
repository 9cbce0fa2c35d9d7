import type { Expiry, Step } from '../../../shared/protocol/messages.ts'
import type { Fault } from '../../../shared/protocol/verdicts.ts'
import type { Groups } from '../communicators/groups.ts'
import { RanksLostError } from '../ranks-lost.ts'
import { type RoundState, TimeoutDiagnosis } from './diagnosis.ts'

/** After a timeout an abort gets this long, and then the ranks are killed. */
const ABORT_TIMEOUT_MS = 5000

interface OpenDiagnosis {
  diagnosis: TimeoutDiagnosis
  finished: Promise<void>
}

function timedOut(isHook: boolean, timeoutMs: number): string {
  return `${isHook ? 'Hook' : 'Test'} timed out in ${timeoutMs}ms.`
}

/** Handles a round's timeouts: diagnoses each, then rejects calls, aborts them or kills the ranks. */
export class Timeouts {
  readonly #state: RoundState
  readonly #groups: Groups
  readonly #diagnoses: OpenDiagnosis[] = []
  readonly #pending: Promise<void>[] = []

  constructor(state: RoundState, groups: Groups) {
    this.#state = state
    this.#groups = groups
  }

  get faults(): Fault[] {
    return this.#diagnoses.map(({ diagnosis }) => diagnosis.fault)
  }

  /** The verdict must wait for these. */
  async settled(): Promise<void> {
    for (const pending of this.#pending) await pending
  }

  /** A rank's own timer has fired, so it is alive and can be released. */
  onExpiry(rank: number, expiry: Expiry): void {
    const { processes, round } = this.#state
    this.#follow(timedOut(expiry.isHook, expiry.timeoutMs), [rank], expiry, (diagnosis) => {
      if (diagnosis.hasStuckCulprit) return processes.markLost(new RanksLostError())
      const { culprits, busyCommunicators } = diagnosis
      for (const communicator of busyCommunicators) {
        void this.#groups.abort(communicator, { type: 'peerFailed', culprits }, ABORT_TIMEOUT_MS)
      }
      for (const late of [rank, ...culprits]) round.fail(late, expiry.phase, culprits)
    })
  }

  /** The parent's deadline has passed, and the rank has not reported a timeout itself. */
  onOverdueStep(rank: number, step: Step, timeoutMs: number): void {
    const { processes, watchdog } = this.#state
    const isOutsideTests = step.limit === 'start'
    const headline = isOutsideTests
      ? this.#startTimedOut(step.label, timeoutMs)
      : timedOut(step.hook !== undefined, timeoutMs)
    this.#follow(headline, [rank], undefined, () => {
      if (isOutsideTests || watchdog.stepOf(rank) === step) processes.markLost(new RanksLostError())
    })
  }

  onOverdueRequest(ranks: number[], label: string, timeoutMs: number): void {
    this.#follow(this.#startTimedOut(label, timeoutMs), ranks, undefined, () =>
      this.#state.processes.markLost(new RanksLostError()),
    )
  }

  #startTimedOut(label: string, timeoutMs: number): string {
    const cure =
      timeoutMs === this.#state.plan.startTimeoutMs
        ? ' If it is only slow, raise startTimeout.'
        : ''
    return `Timed out after ${timeoutMs}ms in ${label}.${cure}`
  }

  #follow(
    headline: string,
    late: number[],
    expiry: Expiry | undefined,
    act: (diagnosis: TimeoutDiagnosis) => void,
  ): void {
    if (this.#state.processes.lostError) return
    // Deadlines that pass together have one cause, and get one diagnosis.
    const earlier = this.#diagnoses.find(
      ({ diagnosis }) => diagnosis.isOpen || diagnosis.headline === headline,
    )
    const diagnosis = earlier?.diagnosis ?? new TimeoutDiagnosis(this.#state, headline)
    for (const rank of late) diagnosis.addLate(rank, expiry)
    const finished = earlier?.finished ?? this.#state.round.holdAborts(diagnosis.run())
    if (!earlier) this.#diagnoses.push({ diagnosis, finished })
    // A diagnosis rejects only if the ranks are lost, which leaves nothing to act on.
    this.#pending.push(
      finished.then(
        () => act(diagnosis),
        () => {},
      ),
    )
  }
}
