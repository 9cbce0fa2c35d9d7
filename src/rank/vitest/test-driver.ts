import type { RunnerTestCase } from 'vitest'
import { Owner } from '../comm/owner.ts'
import { TEARDOWN } from '../../shared/protocol/calls.ts'
import type { Answer, Attempt } from '../../shared/protocol/messages.ts'
import type { Outcome } from '../../shared/protocol/verdicts.ts'
import { entryOutcome, meet, type Steering, teardownStage } from './driver.ts'
import { RankStretch } from './rank-round.ts'

type Flags = Pick<RunnerTestCase, 'retry' | 'repeats' | 'fails'>

const ONE_PLAIN_ATTEMPT: Flags = { retry: 0, repeats: 0, fails: false }

/**
 * Has Vitest run a test once for each attempt that the parent asks for. Retries, repeats and
 * `fails` act on the merged verdict, so the parent applies them, and Vitest here must not.
 */
export class TestSteering {
  readonly test: RunnerTestCase

  readonly #steering: Steering
  readonly #flags: Flags
  #attempt: Attempt = { retry: 0, repeat: 0 }
  #stretch: RankStretch | undefined
  /** Vitest swaps the result of a skipped test for one without its errors. */
  #result: RunnerTestCase['result']
  #signal: AbortController | undefined

  constructor(steering: Steering, test: RunnerTestCase) {
    this.test = test
    this.#steering = steering
    this.#flags = { retry: test.retry, repeats: test.repeats, fails: test.fails }
  }

  get hasTimeout(): boolean {
    return this.test.timeout > 0 && this.test.timeout < Infinity
  }

  /** The parent's answer to the end of one test can also let the ranks into the next, which this then resolves to. */
  async run(
    runOnce: () => Promise<unknown>,
    countAssertions: () => number,
    entered: Answer['entered'],
  ): Promise<Answer['entered']> {
    const { test } = this
    const { rank } = this.#steering
    if (entered && entered.id !== test.id)
      throw new Error(
        'This version of Vitest runs tests in an order that vitest-pool-nccl does not know.',
      )
    let answer: Answer =
      entered ??
      (await meet(rank, { point: 'testEnter', id: test.id, outcome: entryOutcome(test) }))
    while (answer.attempt) {
      const outcome = await this.#runAttempt(answer.attempt, runOnce)
      const details = {
        assertions: countAssertions(),
        meta: test.meta as Record<string, unknown>,
        heap: test.result?.heap,
      }
      const next = this.#steering.testAfter(test)
      answer = await meet(rank, {
        point: 'testExit',
        id: test.id,
        outcome: { ...outcome, ...details },
        next: next && entryOutcome(next).state === 'pass' ? next.id : undefined,
      })
    }
    Object.assign(test, this.#flags)
    test.result = { ...test.result, state: answer.state }
    // Vitest keeps the snapshots of a skipped test, and one that failed may not have reached them.
    if (answer.state !== 'pass' && test.mode !== 'todo') test.mode = 'skip'
    return answer.entered
  }

  /** From here until `onTried`, the test's code sees its own flags. */
  onTry(): void {
    this.#result = this.test.result
    Object.assign(this.test, this.#flags)
  }

  /** Vitest has just written its own counts, which are always 0. */
  showCounts(): void {
    if (this.test.result)
      Object.assign(this.test.result, {
        retryCount: this.#attempt.retry,
        repeatCount: this.#attempt.repeat,
      })
  }

  async onBodyEnded(): Promise<void> {
    const { timeout } = this.test
    const stretch = this.#stretch
    if (!stretch) return
    if (stretch.hasTimedOut) this.#signal?.abort(new Error(`Test timed out in ${timeout}ms.`))
    const own = this.hasTimeout ? { timeoutMs: timeout, remainingMs: timeout } : 'none'
    // After a timeout it is the parent's abort that ends the calls, under its own deadline.
    await stretch.settle(stretch.hasTimedOut ? 'start' : own)
    stretch.phase = TEARDOWN
  }

  onTried(): void {
    Object.assign(this.test, ONE_PLAIN_ATTEMPT)
  }

  async #runAttempt(attempt: Attempt, runOnce: () => Promise<unknown>): Promise<Outcome> {
    const { test } = this
    const { rank, processError } = this.#steering
    Object.assign(test, ONE_PLAIN_ATTEMPT, { result: undefined, mode: 'run' })
    this.#attempt = attempt
    this.#result = undefined
    if (test.context.signal.aborted) {
      this.#signal = new AbortController()
      Object.assign(test.context, { signal: this.#signal.signal })
    }

    const owner = new Owner(`test '${test.name}'`)
    const stretch = new RankStretch(rank, owner, () => this.#result ?? test.result, processError)
    this.#stretch = stretch
    stretch.skipTest = (note) => test.context.skip(note)
    const stage = teardownStage(this.#steering, test)
    if (this.#steering.aroundTimeouts(test).length > 0) rank.progress.enter(stage)
    else rank.progress.assume(stage)
    await rank.activity.runAs({ owner, stretch }, runOnce)
    const outcome = await stretch.finish({ endsOwner: true })
    // An aroundEach hook that swallows its own failure to run the test must not make it pass.
    return outcome.state === 'pass' && test.result?.state !== 'pass'
      ? { ...outcome, state: 'blocked' }
      : outcome
  }
}
