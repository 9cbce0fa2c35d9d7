import { isDeepStrictEqual } from 'node:util'
import { totalSuspendedMs } from '../../../engine/awake-time.ts'
import type { Located } from '../../../engine/world/live-worlds.ts'
import type { Phase } from '../../../shared/protocol/calls.ts'
import type { Expiry, Step } from '../../../shared/protocol/messages/lifecycle.ts'
import type { Fault } from '../../../shared/protocol/verdicts.ts'
import type { Groups } from '../communicators/groups.ts'
import { type Deadline, locateRanks, type RoundView, TimeoutDiagnosis } from './diagnosis.ts'

/** After a timeout an abort gets this long, and then the ranks are killed. */
const ABORT_TIMEOUT_MS = 5000

/** What a timeout can do to its round. */
export interface RoundControls extends RoundView {
  groups: Groups
  /** Rejects the calls of these ranks, and those that wait for them. */
  release(ranks: number[], phase: Phase, culprits: number[]): void
  /** Time is up, so a failure that is still waiting for the slower ranks must wait no longer. */
  stopWaitingForPeers(): void
}

/** Handles a round's timeouts: diagnoses each, then rejects calls, aborts them or kills the ranks. */
export class Timeouts {
  readonly #round: RoundControls
  readonly #diagnoses: { diagnosis: TimeoutDiagnosis; finished: Promise<void> }[] = []
  readonly #pending: Promise<void>[] = []
  readonly #suspendedAtStartMs = totalSuspendedMs()

  constructor(round: RoundControls) {
    this.#round = round
  }

  get faults(): Fault[] {
    return this.#diagnoses.map(({ diagnosis }) => diagnosis.fault)
  }

  /** Nothing may be aborted meanwhile, since an abort erases what NCCL's RAS knows. */
  get isDiagnosing(): boolean {
    return this.#diagnoses.some(({ diagnosis }) => diagnosis.isOpen)
  }

  locate(): Promise<Located> {
    return locateRanks(this.#round)
  }

  /** The verdict must wait for these. */
  async settled(): Promise<void> {
    for (const pending of this.#pending) await pending
  }

  /** A rank's own timer has fired, so it is alive and can be released. */
  onExpiry(rank: number, expiry: Expiry): void {
    const round = this.#round
    const deadline = { of: expiry.isHook ? 'Hook' : 'Test', timeoutMs: expiry.timeoutMs } as const
    this.#diagnose(deadline, [rank], expiry, ({ hasStuckCulprit, culprits, busyCommunicators }) => {
      if (hasStuckCulprit) return this.#killRanks()
      for (const communicator of busyCommunicators)
        void round.groups.abort(communicator, { type: 'peerFailed', culprits }, ABORT_TIMEOUT_MS)
      round.release([rank, ...culprits], expiry.phase, culprits)
    })
  }

  /** The parent's deadline has passed, and the rank has not reported a timeout itself. */
  onOverdueStep(rank: number, step: Step, timeoutMs: number): void {
    if (step.limit === 'start') return this.onOverdueRequest([rank], step.label, timeoutMs)
    this.#diagnose({ of: step.hook ? 'Hook' : 'Test', timeoutMs }, [rank], undefined, () => {
      if (this.#round.stepTimers.stepOf(rank) === step) this.#killRanks()
    })
  }

  /** Nothing can release these ranks. */
  onOverdueRequest(ranks: number[], label: string, timeoutMs: number): void {
    this.#diagnose({ of: 'step', label, timeoutMs }, ranks, undefined, () => this.#killRanks())
  }

  #killRanks(): void {
    this.#round.processes.markLost()
  }

  #diagnose(
    deadline: Deadline,
    late: number[],
    expiry: Expiry | undefined,
    act: (diagnosis: TimeoutDiagnosis) => void,
  ): void {
    this.#round.stopWaitingForPeers()
    if (this.#round.processes.lostError) return
    // Deadlines that pass together have one cause, and get one diagnosis.
    const earlier = this.#diagnoses.find(
      ({ diagnosis }) => diagnosis.isOpen || isDeepStrictEqual(diagnosis.deadline, deadline),
    )
    const diagnosis = earlier?.diagnosis ?? new TimeoutDiagnosis(this.#round, deadline)
    for (const rank of late) diagnosis.addLate(rank, expiry)
    if (expiry?.wasBlocked) diagnosis.suspendedMs = totalSuspendedMs() - this.#suspendedAtStartMs
    const finished = earlier?.finished ?? diagnosis.run()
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
