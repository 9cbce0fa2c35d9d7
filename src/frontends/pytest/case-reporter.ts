import { type Attempted, describeStop } from '../../drivers/pytest/attempt.ts'
import type { SessionCase } from '../../drivers/pytest/case-settings.ts'
import { mergeWarnings } from '../../drivers/pytest/collections.ts'
import type { GivenUp } from '../../drivers/pytest/session.ts'
import type { CasesListener } from '../../drivers/pytest/workers.ts'
import { findDuration } from '../../engine/schedule/durations.ts'
import { CANCELLED } from '../../engine/schedule/file-results.ts'
import { Attempts } from '../../engine/verdicts/attempts.ts'
import type { Per } from '../../shared/options/types.ts'
import type { FrontAttempt } from '../../shared/protocol/pytest-front.ts'
import { EXIT, type Stop } from '../../shared/protocol/pytest.ts'
import type { WhyNotRun } from '../../shared/protocol/states.ts'
import type { RetryPolicy, Verdict } from '../../shared/protocol/verdicts.ts'
import type { ExitStatus } from './exit-status.ts'
import type { Front } from './front.ts'
import type { Records } from './records.ts'
import { mergeCaseReports } from './reports.ts'

export interface CaseServices {
  per: Per
  front: Front
  records: Records
  exit: ExitStatus
  retry: RetryPolicy
  /** Each case's place among those that pytest has been told of. */
  places: ReadonlyMap<SessionCase, number>
  /** Earlier runs' times, if several workers run. */
  durations: Map<string, number> | undefined
  /** What children printed has not been shown as it came. */
  showsCaptured: boolean
  isCancelled(): boolean
  isCheckpointDue(): boolean
  findStop(): Stop | undefined
  failOutside(file: string | undefined, verdict: Verdict): void
}

/** On every rank an exception has left pytest itself, as that of `pytest.exit` does. pytest reports no such case. */
function hasLeftTogether({ steps, stop, loss }: Attempted): boolean {
  const isLeaving = stop && stop.kind !== 'shouldfail' && stop.kind !== 'shouldstop'
  return (
    isLeaving === true &&
    !loss &&
    steps.every(({ result, errors }) => result?.stop?.kind === stop.kind && errors.length === 1)
  )
}

/** Passes each attempt at a session's cases to the user's pytest, and to the report. */
export class CaseReporter implements CasesListener {
  readonly retry: RetryPolicy
  readonly last = null

  readonly #services: CaseServices
  readonly #attempts = new Map<SessionCase, Attempts>()

  constructor(services: CaseServices) {
    this.#services = services
    this.retry = services.retry
  }

  durationOf(each: SessionCase): number | undefined {
    return findDuration(this.#services.durations, each, '.')
  }

  whyStopped(): WhyNotRun | undefined {
    const stop = this.#services.findStop()
    if (this.#services.isCancelled()) return CANCELLED
    return stop && { code: 'sessionEnded', reason: describeStop(stop) }
  }

  allowsEarlyStart(): boolean {
    return !this.whyStopped() && !this.#services.isCheckpointDue()
  }

  status(): number {
    return this.#services.exit.plain
  }

  onStart(each: SessionCase, worker: number): void {
    this.#services.records.addStart(each, worker)
    if (!this.#isParallel) this.#announce(each)
  }

  async onAttempt(each: SessionCase, attempt: Attempted, worker: number): Promise<void> {
    const { front, records, exit, per, showsCaptured } = this.#services
    const { verdict, steps, willRetry, stop } = attempt
    exit.stop ??= stop
    if (this.#services.isCancelled()) return
    if (hasLeftTogether(attempt)) {
      if (stop?.kind === 'internalError') records.addOutside(undefined, verdict)
      return
    }
    const attempts = this.#attempts.get(each) ?? new Attempts(records.testOf(each))
    this.#attempts.set(each, attempts)
    attempts.record(verdict, attempt.startTime)
    if (!willRetry) this.#finish(each, attempts, worker)
    const results = steps.flatMap(({ result }) => result ?? [])
    // Under pytest-rerunfailures alone, the JUnit file stays as that plugin has it.
    const made = this.retry.count > 0 ? attempts.made.length : 1
    const describe = (): FrontAttempt => ({
      reports: mergeCaseReports(each, attempt, per, showsCaptured, made),
      warnings: mergeWarnings(results.map(({ warnings }) => warnings)),
      junitAttributes: results[0]?.junitAttributes ?? {},
      junitProperties: results[0]?.junitProperties ?? [],
    })
    if (this.#isParallel) this.#announce(each)
    // After a failure, -x or a plugin may want the next case not to begin.
    if (verdict.state === 'fail') await front.ask('attempted', describe())
    else front.tellAttempted(describe)
  }

  onEnd(each: SessionCase, givenUp: GivenUp | undefined, worker: number): void {
    const { records, exit } = this.#services
    const attempts = this.#attempts.get(each)
    this.#attempts.delete(each)
    if (givenUp?.failure) this.#services.failOutside(each.file, givenUp.failure)
    if (!givenUp || (this.#services.isCancelled() && records.hasStarted(each))) return
    if (!attempts) records.addNotRun(each, givenUp.why)
    else if (attempts.next) this.#finish(each, attempts, worker)
    if (!givenUp.isOfFile)
      exit.stop ??= { kind: 'shouldfail', reason: givenUp.why.reason, status: EXIT.failed }
  }

  onFailedStart(verdict: Verdict, file: string | undefined): void {
    this.#services.failOutside(file, verdict)
  }

  /** pytest shows one case at a time, so it then hears of each only once that has run. */
  get #isParallel(): boolean {
    return this.#services.durations !== undefined
  }

  #announce(each: SessionCase): void {
    this.#services.front.tell('caseStarted', this.#services.places.get(each) as number)
  }

  #finish(each: SessionCase, { result }: Attempts, worker: number): void {
    const { records, exit, per } = this.#services
    records.addResult(each, result, worker)
    for (const verdict of result.verdicts) exit.add(verdict, per)
  }
}
