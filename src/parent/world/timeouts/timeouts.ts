import type { Expiry, Step } from '../../../shared/protocol/messages.ts'
import type { Fault } from '../../../shared/protocol/verdicts.ts'
import type { Groups } from '../communicators/groups.ts'
import { Inquiry, type Scene } from './diagnosis.ts'
import { Loss } from '../ranks-lost.ts'

/** After a timeout an abort gets this long, and then the ranks are killed. */
const ABORT_TIMEOUT_MS = 5000

interface Case {
  inquiry: Inquiry
  investigated: Promise<void>
}

function timedOut(isHook: boolean, timeoutMs: number): string {
  return `${isHook ? 'Hook' : 'Test'} timed out in ${timeoutMs}ms.`
}

/** What follows when time runs out in a round: an inquiry, then release, abort or SIGKILL. */
export class Timeouts {
  readonly #scene: Scene
  readonly #groups: Groups
  readonly #cases: Case[] = []
  readonly #pending: Promise<void>[] = []

  constructor(scene: Scene, groups: Groups) {
    this.#scene = scene
    this.#groups = groups
  }

  get faults(): Fault[] {
    return this.#cases.map(({ inquiry }) => inquiry.fault)
  }

  /** The verdict must wait for these. */
  async settled(): Promise<void> {
    for (const pending of this.#pending) await pending
  }

  /** A rank's own timer has fired, so it is alive and can be released. */
  onExpiry(rank: number, expiry: Expiry): void {
    const { crew, round } = this.#scene
    this.#follow(timedOut(expiry.isHook, expiry.timeoutMs), [rank], expiry, (inquiry) => {
      if (inquiry.hasStuckCulprit) return crew.lose(new Loss())
      const { culprits, busyCommunicators } = inquiry
      for (const communicator of busyCommunicators) {
        void this.#groups.abort(communicator, { type: 'peerFailed', culprits }, ABORT_TIMEOUT_MS)
      }
      for (const late of [rank, ...culprits]) round.fail(late, expiry.phase, culprits)
    })
  }

  /** The parent's deadline has passed with no word from the rank. */
  onOverdueStep(rank: number, step: Step, timeoutMs: number): void {
    const { crew, watchdog } = this.#scene
    const isOutsideTests = step.limit === 'start'
    const headline = isOutsideTests
      ? this.#startTimedOut(step.label, timeoutMs)
      : timedOut(step.hook !== undefined, timeoutMs)
    this.#follow(headline, [rank], undefined, () => {
      if (isOutsideTests || watchdog.stepOf(rank) === step) crew.lose(new Loss())
    })
  }

  onOverdueOrder(ranks: number[], label: string, timeoutMs: number): void {
    this.#follow(this.#startTimedOut(label, timeoutMs), ranks, undefined, () =>
      this.#scene.crew.lose(new Loss()),
    )
  }

  #startTimedOut(label: string, timeoutMs: number): string {
    const cure =
      timeoutMs === this.#scene.plan.startTimeoutMs
        ? ' If it is only slow, raise startTimeout.'
        : ''
    return `Timed out after ${timeoutMs}ms in ${label}.${cure}`
  }

  #follow(
    headline: string,
    late: number[],
    expiry: Expiry | undefined,
    act: (inquiry: Inquiry) => void,
  ): void {
    if (this.#scene.crew.loss) return
    // Deadlines that pass together have one cause, and get one inquiry.
    const earlier = this.#cases.find(
      ({ inquiry }) => inquiry.isOpen || inquiry.headline === headline,
    )
    const inquiry = earlier?.inquiry ?? new Inquiry(this.#scene, headline)
    for (const rank of late) inquiry.addLate(rank, expiry)
    const investigated =
      earlier?.investigated ?? this.#scene.round.preserveScene(inquiry.investigate())
    if (!earlier) this.#cases.push({ inquiry, investigated })
    // An inquiry is cut short only by the loss of the ranks, which leaves nothing to act on.
    this.#pending.push(
      investigated.then(
        () => act(inquiry),
        () => {},
      ),
    )
  }
}
