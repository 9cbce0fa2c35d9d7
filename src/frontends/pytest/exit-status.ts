// pytest's exit status for a run, from those of its sessions.

import { RAISED_BY } from '../../drivers/pytest/rank-step.ts'
import type { Per } from '../../shared/options/types.ts'
import { EXIT, type Stop } from '../../shared/protocol/pytest.ts'
import type { Verdict } from '../../shared/protocol/verdicts.ts'

/** Every rank would have failed by itself, so the suite's own harness would show the same. */
function isSuitesOwn({ failures, ranks }: Verdict, per: Per): boolean {
  const isRaised = failures.every(({ error }) => RAISED_BY in error)
  return isRaised && (per === 'node' || ranks.every(({ state }) => state === 'fail'))
}

export class ExitStatus {
  /** Why the run went no further. */
  stop: Stop | undefined
  #hasPass = false
  #hasFailure = false
  /** A failure that the suite's own harness would not have shown, and so no plugin can excuse. */
  #hasFinding = false
  /** What plugins and conftest.py files have made of the sessions' statuses. */
  readonly #changed: number[] = []

  /** A plugin or a conftest.py has turned the suite's own failure into a pass, on every rank. */
  get isExcused(): boolean {
    return (
      !this.#hasFinding &&
      this.#changed.length > 0 &&
      this.#changed.every((each) => each === EXIT.ok)
    )
  }

  /** Before any hook of the session's end has changed it. */
  get plain(): number {
    // `pytest.exit` may ask for a status of 0, whatever has failed.
    const hasFailed = this.stop ? this.#hasFinding : this.#hasFailure
    return this.stop?.status || (hasFailed ? EXIT.failed : EXIT.ok)
  }

  add(verdict: Verdict, per: Per): void {
    this.#hasPass ||= verdict.state === 'pass'
    this.#hasFailure ||= verdict.state === 'fail'
    this.#hasFinding ||= verdict.state === 'fail' && !isSuitesOwn(verdict, per)
  }

  /** Something has failed outside any case. */
  addFinding(): void {
    this.#hasFailure = this.#hasFinding = true
  }

  /** A listing that has found something counts as a pass. */
  addListing(status: number): void {
    this.#hasPass ||= status === EXIT.ok
  }

  /** The ranks were told that their session had come to `given`, and have ended with `statuses`. */
  addSession(given: number, statuses: number[]): void {
    const isUnchanged = statuses.every((status) => status === given)
    // That no case ran is for the whole run to say.
    if (!isUnchanged)
      this.#changed.push(
        ...statuses.filter(
          (status) => status !== EXIT.noTests && (status || given !== EXIT.noTests),
        ),
      )
  }

  /** `own` is the status that the user's pytest has come to, with the plugins that it has. */
  settle(own: number): number {
    if (own === EXIT.internalError || (own === EXIT.interrupted && !this.stop)) return own
    const changed = this.#changed.find((status) => status !== EXIT.ok)
    const status = this.isExcused
      ? EXIT.ok
      : (changed ?? (this.plain || (own === EXIT.noTests ? EXIT.ok : own)))
    return status === EXIT.ok && !this.#hasPass ? EXIT.noTests : status
  }
}
