import type { Attempt } from '../../shared/protocol/messages/lifecycle.ts'
import type {
  JudgedAttempt,
  RetryPolicy,
  TaskResult,
  TaskShape,
  Verdict,
} from '../../shared/protocol/verdicts.ts'
import { ranksOf } from '../../shared/ranks.ts'
import { mayHaveRace, type RaceSetting, type Search, searchForRace } from './races.ts'
import { withFailures } from './verdict.ts'

/** `test.fails` turns the merged verdict over, unless the parent had to step in. */
function invert(verdict: Verdict): Verdict {
  const isMisuse = verdict.errors.some((error) => '__vitest_test_syntax_error__' in error)
  if (verdict.state === 'skip' || verdict.isFault || isMisuse) return verdict
  if (verdict.state === 'fail')
    return { ...verdict, state: 'pass', ...withFailures([]), cause: undefined }
  const ranks = ranksOf(verdict.ranks)
  const cause = { kind: 'assertion', ranks } as const
  const error = { name: 'Error', message: 'Expect test to fail' }
  return { ...verdict, state: 'fail', ...withFailures([{ ...cause, error }]), cause }
}

/** Whether another attempt follows this one, before which there were `retry` others. */
export function mayRetry(
  { count, condition }: RetryPolicy,
  retry: number,
  verdict: Verdict,
): boolean {
  if (verdict.state !== 'fail' || verdict.forbidsRetry) return false
  const message = verdict.failures.at(-1)?.error.message ?? ''
  return retry < count && (!condition || message.search(condition) >= 0)
}

/** Applies a test's `retry`, `repeats` and `fails`, and the run's `races`, to its merged verdicts. It outlives restarts. */
export class Attempts {
  readonly made: JudgedAttempt[] = []
  /** None, once the test is decided. */
  next: Attempt | undefined

  readonly #test: TaskShape
  readonly #races: RaceSetting | undefined
  #firstFailedRepeat: JudgedAttempt | undefined
  #search: Search<JudgedAttempt> | undefined

  /** Without `races`, whoever runs the test has looked for them already. */
  constructor(test: TaskShape, races?: RaceSetting) {
    this.#test = test
    this.#races = test.forbidsDelays || test.fails ? undefined : races
    this.next = this.#plan(0, 0)
  }

  record(merged: Verdict, startTime: number): void {
    const { retry, repeat } = this.next ?? { retry: 0, repeat: 0 }
    const attempt = {
      retry,
      repeat,
      verdict: this.#test.fails ? invert(merged) : merged,
      startTime,
    }
    if (this.#races && mayHaveRace(this.#races, attempt.verdict))
      this.#search ??= searchForRace(this.#races, attempt)
    const step = this.#search?.next(attempt) ?? { done: true, value: attempt }
    if (step.done) this.#settle(step.value)
    else this.next = { retry, repeat, isTrial: true, schedule: step.value }
  }

  #plan(retry: number, repeat: number): Attempt {
    const schedule = this.#races?.replayed
    return { retry, repeat, ...(schedule && { schedule }) }
  }

  #settle(attempt: JudgedAttempt): void {
    const { retry, repeat, verdict } = attempt
    this.#search = undefined
    this.made.push(attempt)
    if (mayRetry(this.#test.retry, retry, verdict)) {
      this.next = this.#plan(retry + 1, repeat)
      return
    }
    if (verdict.state === 'fail') this.#firstFailedRepeat ??= attempt
    const isRepeating = verdict.state !== 'skip' && repeat < this.#test.repeats
    this.next = isRepeating ? this.#plan(0, repeat + 1) : undefined
  }

  /** The attempt that decides the test: a repeat that failed, or else the last. */
  get deciding(): JudgedAttempt | undefined {
    return this.#firstFailedRepeat ?? this.made.at(-1)
  }

  /** As in Vitest, a test that passes on a retry keeps its earlier errors. */
  get result(): TaskResult {
    const verdict = this.deciding?.verdict
    const state = verdict?.state ?? 'skip'
    return {
      state,
      errors: state === 'skip' ? [] : this.made.flatMap((each) => each.verdict.errors),
      note: verdict?.note,
      attempts: this.made,
      verdicts: verdict ? [verdict] : [],
      durationMs: this.made.reduce((total, each) => total + each.verdict.durationMs, 0),
    }
  }
}
