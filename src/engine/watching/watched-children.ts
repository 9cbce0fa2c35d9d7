import { findStuck } from './jobs.ts'
import { Watch } from './watch.ts'

/** Watches a program that runs once, and starts the ranks itself. */
export class WatchedChildren extends Watch {
  #hasExaminedEarly = false

  protected lookForStall(): void {
    const waitsMs = this.state.jobs.flatMap((job) => {
      const stuck = findStuck(job)
      return stuck ? job.evidence.ownTimeoutMs(stuck) : []
    })
    if (waitsMs.length > 0)
      this.whenStalled(this.state.setting.graceMs + Math.min(...waitsMs), async () => {
        await this.examineAll()
        this.giveUp()
      })
    else this.#examineIfAbandoned()
  }

  /** A launcher stops the rank that kept its peer waiting, and then it is too late for its stack. */
  #examineIfAbandoned(): void {
    const { state, services } = this
    if (this.#hasExaminedEarly || !state.jobs.some(({ evidence }) => evidence.abandoned.length > 0))
      return
    this.#hasExaminedEarly = true
    this.examine(services.owners, { isToBeStopped: false }).then(
      (examinations) => {
        if (state.examinations.length === 0) this.note(0, { type: 'examined', examinations })
      },
      () => {},
    )
  }
}
