import { awakeNow, AwakeTimer } from '../awake-time.ts'

/** A rank that has sent nothing for this long is not waited for. Half a second is promised. */
export const PATIENCE_MS = 750
/** Ranks that keep making calls among themselves are not waited for beyond this. */
const LONGEST_WAIT_MS = 10_000
/** Released ranks need a moment to throw before their own timeout fires. */
const MARGIN_MS = 100

export interface PeerWaitServices {
  /** Something has gone wrong that the ranks have not yet been told. */
  isNeeded(): boolean
  haveAllStopped(): boolean
  /** The nearest deadline of any rank, by `awakeNow`. */
  nextDeadline(): number
  /** Must leave `isNeeded` false, or bring that nearer. */
  act(): void
}

/**
 * Delays the response to a failure until every rank has reached its next call or its end. The
 * blame then depends on the program alone, and not on which rank got there first.
 */
export class PeerWait {
  readonly #services: PeerWaitServices
  #timer: AwakeTimer | undefined
  #startedAt: number | undefined
  #hasGivenUp = false

  constructor(services: PeerWaitServices) {
    this.#services = services
  }

  /** Call it after each message that shows a rank's progress. */
  update(): void {
    const services = this.#services
    this.#timer?.clear()
    while (services.isNeeded()) {
      if (!this.#hasGivenUp && !services.haveAllStopped()) return this.#arm()
      services.act()
    }
    this.#startedAt = undefined
  }

  /** From now on failures are acted on at once. */
  giveUp(): void {
    this.#hasGivenUp = true
    this.update()
  }

  #arm(): void {
    const now = awakeNow()
    this.#startedAt ??= now
    const until = Math.min(
      now + PATIENCE_MS,
      this.#startedAt + LONGEST_WAIT_MS,
      this.#services.nextDeadline() - MARGIN_MS,
    )
    // Past it, a timer that each message sets anew might never fire.
    if (until <= now) this.giveUp()
    else this.#timer = new AwakeTimer(until - now, () => this.giveUp())
  }
}
