// Lets ranks begin their next case before the verdict on the last, if that verdict will be a pass.
//
// While a case runs, the engine asks the judge whether the case would pass if it ended now. If so, the
// engine writes down how far it has read each rank's events and log. A rank that has passed, and has
// written nothing since, accepts the offer of the next case. The ranks begin once all have accepted.

import { closeSync, readSync, writeSync } from 'node:fs'
import { TEARDOWN_PART } from '../../engine/watching/ranks-history.ts'
import type { WorldPlan } from '../../engine/world/world-plan.ts'
import { loadAddon } from '../../shared/addon/load.ts'
import type { ReadPosition } from '../../shared/protocol/process-events.ts'
import type { EarlyStartSetting } from '../../shared/protocol/pytest.ts'
import type { Outcome } from '../../shared/protocol/verdicts.ts'
import type { PytestFindings } from './findings.ts'
import type { PytestRound } from './round.ts'

/** While every call has its match, none of these events can change a verdict. */
const HARMLESS = [
  '"type": "partEnded"',
  '"type": "deviceIdle"',
  '"type": "startedEarly"',
  '"stage": "completed"',
]
const PASSED: Outcome = { state: 'pass', errors: [] }

/** Whether the round would pass, and leave its ranks fit for another, if each rank passed and did no more. */
function wouldPass({ steps, watch }: PytestRound, findings: PytestFindings): boolean {
  const { ownRanks: evidence, active } = watch.state
  // A child has a log of its own, and may yet die.
  const hasChildren = [...active].some(({ isRoot }) => !isRoot)
  if (!evidence || evidence.hasFailure || hasChildren) return false
  if (evidence.unmatched.length > 0 || evidence.restartReason) return false
  const { verdict } = watch.judge({
    worldSize: steps.length,
    outcomes: new Map(steps.map(({ rank }) => [rank, PASSED])),
    faults: findings.findStrayLibraries(),
  })
  return verdict.state === 'pass'
}

/** The engine and the ranks share a file of doubles: two for each rank's position, and then the last offer that each has accepted. */
export class EarlyStarts {
  readonly setting: EarlyStartSetting
  /** The ranks have accepted the last step's offer, so the next step must be the one that was offered. */
  isAccepted = false

  readonly #findings: PytestFindings
  readonly #positions: Float64Array
  readonly #accepted: Float64Array
  #descriptor: number | undefined
  #offers = 0
  #isOnOffer = false
  #hasPassedCase = false

  /** Ranks on other nodes cannot share the file. Debugging and the search for races need no speed. */
  static open(plan: WorldPlan, findings: PytestFindings): EarlyStarts | undefined {
    const { started, isDebugging, mayDelay } = plan
    const addon = started[0]?.host.binaries.addon
    if (!addon || isDebugging || mayDelay || started.some(({ host }) => host.isRemote))
      return undefined
    const descriptor = loadAddon(addon).openMemoryFile('vitest-nccl-starts')
    return new EarlyStarts(descriptor, started.length, findings)
  }

  private constructor(descriptor: number, size: number, findings: PytestFindings) {
    this.setting = { path: `/proc/${process.pid}/fd/${descriptor}`, harmless: HARMLESS }
    this.#findings = findings
    this.#descriptor = descriptor
    this.#positions = new Float64Array(2 * size)
    this.#accepted = new Float64Array(size)
    writeSync(descriptor, new Float64Array(3 * size))
  }

  /**
   * Gives the number of an offer for the step that is about to begin. No offer is made unless the last
   * case passed, since the engine may learn only at the end of the first case which NCCL is loaded.
   */
  offer(round: PytestRound): number | undefined {
    if (!this.#hasPassedCase) return undefined
    this.#isOnOffer = true
    // The events of earlier rounds have had their verdict.
    if (round.watch.state.active.size === 0) this.#approve()
    return ++this.#offers
  }

  /** The round must have taken in the rank's events already. */
  onRead(round: PytestRound, rank: number, { eventBytes, logBytes }: ReadPosition): void {
    this.#positions.set([eventBytes, logBytes], 2 * rank)
    // After a rank's body, an approval would come too late.
    const isInTime = round.watchedRanks?.evidence.ranks.every(({ part }) => part < TEARDOWN_PART)
    if (this.#isOnOffer && isInTime && wouldPass(round, this.#findings)) this.#approve()
  }

  /** Each rank accepts before its last message, so `isAccepted` is settled by the end of the step. */
  endStep(hasPassedCase: boolean): void {
    if (this.#isOnOffer && this.#descriptor !== undefined)
      readSync(this.#descriptor, this.#accepted, { position: this.#positions.byteLength })
    this.isAccepted = this.#isOnOffer && this.#accepted.every((number) => number === this.#offers)
    this.#isOnOffer = false
    this.#hasPassedCase = hasPassedCase
  }

  /** The ranks must be gone, since the file's path may then come to mean another file. */
  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor)
    this.#descriptor = undefined
  }

  #approve(): void {
    if (this.#descriptor !== undefined)
      writeSync(this.#descriptor, this.#positions, 0, this.#positions.byteLength, 0)
  }
}
