import type { Step } from '../../shared/protocol/messages/lifecycle.ts'
import type { CaseEnd } from '../../shared/protocol/messages/pytest.ts'
import type { CaseResult } from '../../shared/protocol/pytest.ts'
import type { PythonError } from '../../shared/protocol/python.ts'
import { toError } from '../../shared/pytest/errors.ts'
import { Rank } from '../rank.ts'
import { RankRound } from '../vitest/rank-round.ts'
import type { SessionListener } from './session.ts'
import { PytestSession } from './session.ts'

/** Runs a case or a teardown in Python, and turns what it reports into this rank's outcome. */
export class CaseRun implements SessionListener {
  readonly #rank: Rank
  readonly #session: PytestSession
  readonly #round: RankRound
  readonly #step: Omit<Step, 'limit'>
  readonly #timeoutMs: number
  #remainingMs: number
  #resumedAt = 0
  #hasFailed = false

  /** The parent keeps the deadline, since only it can end a Python that is stuck. */
  constructor(rank: Rank, session: PytestSession, step: Omit<Step, 'limit'>, timeoutMs: number) {
    this.#rank = rank
    this.#session = session
    this.#round = rank.activity.round as RankRound
    this.#step = step
    this.#timeoutMs = timeoutMs
    this.#remainingMs = timeoutMs
    session.listener = this
  }

  get hasFailed(): boolean {
    return this.#hasFailed
  }

  async run(start: () => Promise<CaseResult & Pick<CaseEnd, 'isGone'>>): Promise<CaseResult> {
    this.#resume()
    const result = await start()
    const { skipReason, groups, isBroken, hasExited, usesCuda, isGone } = result
    this.#rank.parent.tell('caseEnded', { isSkipped: skipReason !== undefined, groups, isGone })
    if (isBroken) this.#round.restartReason = 'pytest itself raised an error'
    if (result.wouldSkipTheRest)
      this.#round.restartReason = 'its class would skip every case that follows a failure'
    if (usesCuda) await this.#checkDevice()
    if (hasExited) this.#round.restartReason = 'pytest was told to exit'
    return result
  }

  failed(error: PythonError): void {
    this.#hasFailed = true
    if (['Exit', 'KeyboardInterrupt'].includes(error.name))
      this.#round.stopReason = `${error.name === 'Exit' ? 'pytest.exit' : error.name} ended the session`
    this.#round.fail(toError(error))
    this.#rank.parent.tell('pythonFailed', error)
  }

  startingWorld(isStarting: boolean): void {
    if (!isStarting) return this.#resume()
    this.#remainingMs -= this.#rank.clock.now() - this.#resumedAt
    this.#rank.progress.enter({ label: 'the start of a group', limit: 'start' })
  }

  #resume(): void {
    const [timeoutMs, remainingMs] = [this.#timeoutMs, this.#remainingMs]
    const isLimited = timeoutMs > 0 && timeoutMs < Infinity
    this.#resumedAt = this.#rank.clock.now()
    this.#rank.progress.enter({
      ...this.#step,
      limit: isLimited ? { timeoutMs, remainingMs } : 'none',
    })
  }

  async #checkDevice(): Promise<void> {
    const error = await this.#session.checkDevice()
    if (!error) return
    this.#round.restartReason = 'the CUDA context is poisoned'
    if (!this.#hasFailed) this.failed(error)
  }
}
