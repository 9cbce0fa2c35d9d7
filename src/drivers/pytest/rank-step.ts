import { awakeNow, AwakeTimer } from '../../engine/awake-time.ts'
import type { CaseResult, RankReport } from '../../shared/protocol/pytest.ts'
import type { PythonError } from '../../shared/protocol/python.ts'
import type { ErrorData, Outcome } from '../../shared/protocol/verdicts.ts'
import { toErrorData } from '../../shared/pytest/errors.ts'

/** On an error that a rank has raised: that rank, and which of its errors in the step it is. */
export const RAISED_BY = Symbol('raised by')

export interface RaisedBy {
  rank: number
  failure: number
}

/** What ranks are asked to do, and how long they may take. */
export interface Limit {
  /** Follows "in", as in "in the test". */
  label: string
  /** 0 means no limit. */
  timeoutMs: number
  /** The time is a case's own, and not the pool's `startTimeout`. */
  isOfCase?: boolean
}

/** One pytest process's part in a step: the collection, an attempt at a case, or the session's end. */
export class RankStep {
  readonly rank: number
  readonly errors: ErrorData[] = []
  /** The reports that came with this rank's errors. `result` has all its reports. */
  readonly earlyReports: RankReport[] = []
  result: CaseResult | undefined
  /** The rank's session has ended, so its process may exit. */
  isLeaving = false
  /** What it is in, or nothing while it waits for the engine. */
  limit: Limit | undefined
  hasFailedInBody = false
  /** pytest-rerunfailures would not run the case again after one of this rank's errors. */
  forbidsRerun = false

  readonly #onOverdue: ((limit: Limit) => void) | undefined
  #main: Limit | undefined
  #timer: AwakeTimer | undefined
  #leftMs = 0
  #startedAt = 0
  #durationMs: number | undefined

  /** With no `onOverdue`, time never runs out. */
  constructor(rank: number, onOverdue: ((limit: Limit) => void) | undefined) {
    this.rank = rank
    this.#onOverdue = onOverdue
  }

  get isDone(): boolean {
    return this.#durationMs !== undefined
  }

  get dueAt(): number {
    return this.#timer?.dueAt ?? Infinity
  }

  /** Nothing, if it has neither failed nor got to the end. */
  get outcome(): Outcome | undefined {
    const { errors, result } = this
    const durationMs = this.#durationMs
    if (errors.length > 0) return { state: 'fail', errors, durationMs }
    if (!this.isDone) return undefined
    const note = result?.hasPassed === false ? 'pytest did not run its body' : undefined
    const reason = result?.skipReason ?? note
    return { state: reason === undefined ? 'pass' : 'skip', errors, note: reason, durationMs }
  }

  /** This method may be called again, to give the rank its time anew. */
  begin(limit: Limit): void {
    this.#main = limit
    this.#startedAt ||= awakeNow()
    this.#arm(limit, limit.timeoutMs)
  }

  /** Puts another limit in the place of the step's, whose clock stops. With none, that goes on. */
  interpose(limit: Limit | undefined): void {
    if (!this.#main || this.isDone) return
    if (this.limit === this.#main) this.#leftMs = this.dueAt - awakeNow()
    this.#arm(limit ?? this.#main, limit?.timeoutMs ?? this.#leftMs)
  }

  addError(error: PythonError, report: RankReport | null): void {
    const raisedBy: RaisedBy = { rank: this.rank, failure: this.errors.length }
    this.errors.push({ ...toErrorData(error), [RAISED_BY]: raisedBy })
    if (report) this.earlyReports.push(report)
  }

  /** Takes in the step in which the case's wider fixtures were torn down. */
  addLate({ errors, earlyReports, result }: RankStep): void {
    const offset = this.errors.length
    for (const error of errors) (Reflect.get(error, RAISED_BY) as RaisedBy).failure += offset
    const failed = (result?.reports ?? earlyReports).flatMap((report) =>
      report.failure === null ? [] : { ...report, failure: report.failure + offset },
    )
    this.errors.push(...errors)
    if (!this.result) return
    const isReplaced = ({ data }: RankReport): boolean =>
      failed.length > 0 && data.when === 'teardown' && data.outcome === 'passed'
    this.result.reports = [...this.result.reports.filter((each) => !isReplaced(each)), ...failed]
    this.result.warnings.push(...(result?.warnings ?? []))
  }

  finish(): void {
    this.#durationMs ??= awakeNow() - this.#startedAt
    this.limit = undefined
    this.stopClock()
  }

  stopClock(): void {
    this.#timer?.clear()
    this.#timer = undefined
  }

  #arm(limit: Limit, delayMs: number): void {
    const onOverdue = this.#onOverdue
    this.stopClock()
    this.limit = limit
    if (onOverdue && limit.timeoutMs > 0 && limit.timeoutMs < Infinity)
      this.#timer = new AwakeTimer(delayMs, () => onOverdue(limit))
  }
}
