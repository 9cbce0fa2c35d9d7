import type { RunnerTestCase } from 'vitest'
import { TEARDOWN } from '../../shared/protocol/calls.ts'
import type { Attempt, SyncReply } from '../../shared/protocol/messages/lifecycle.ts'
import { MOST_DELAY_MS, type Schedule, START } from '../../shared/protocol/schedule.ts'
import type { Outcome } from '../../shared/protocol/verdicts.ts'
import { Delays } from '../comm/delays.ts'
import { Owner } from '../comm/owner.ts'
import { entryOutcome, type RunnerServices, sync, teardownStep } from './driver.ts'
import { RankRound } from './rank-round.ts'

type Flags = Pick<RunnerTestCase, 'retry' | 'repeats' | 'fails'>

const ONE_PLAIN_ATTEMPT: Flags = { retry: 0, repeats: 0, fails: false }

/**
 * Has Vitest run a test once for each attempt that the parent asks for. Retries, repeats and
 * `fails` act on the merged verdict, so the parent applies them, and Vitest here must not.
 */
export class TestDriver {
  readonly test: RunnerTestCase

  readonly #runner: RunnerServices
  readonly #flags: Flags
  #attempt: Attempt = { retry: 0, repeat: 0 }
  #round: RankRound | undefined
  /** Vitest swaps the result of a skipped test for one without its errors. */
  #result: RunnerTestCase['result']
  #signal: AbortController | undefined

  constructor(runner: RunnerServices, test: RunnerTestCase) {
    this.test = test
    this.#runner = runner
    this.#flags = { retry: test.retry, repeats: test.repeats, fails: test.fails }
  }

  get hasTimeout(): boolean {
    return this.test.timeout > 0 && this.test.timeout < Infinity
  }

  /** The parent's answer to the end of one test can also let the ranks into the next, which this then resolves to. */
  async run(
    runOnce: () => Promise<unknown>,
    countAssertions: () => number,
    entered: SyncReply['entered'],
  ): Promise<SyncReply['entered']> {
    const { test } = this
    const { rank } = this.#runner
    if (entered && entered.id !== test.id)
      throw new Error(
        'This version of Vitest runs tests in an order that vitest-pool-nccl does not know.',
      )
    let answer: SyncReply =
      entered ??
      (await sync(rank, { point: 'testEnter', id: test.id, outcome: entryOutcome(test) }))
    while (answer.attempt) {
      const outcome = await this.#runAttempt(answer.attempt, runOnce)
      const details = {
        assertions: countAssertions(),
        meta: test.meta as Record<string, unknown>,
        heap: test.result?.heap,
      }
      const next = this.#runner.testAfter(test)
      answer = await sync(rank, {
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
    const round = this.#round
    if (!round) return
    if (round.hasTimedOut) this.#signal?.abort(new Error(`Test timed out in ${timeout}ms.`))
    const own = this.hasTimeout ? { timeoutMs: timeout, remainingMs: timeout } : 'none'
    // After a timeout it is the parent's abort that ends the calls, under its own deadline.
    await round.settle(round.hasTimedOut ? 'start' : own)
    round.phase = TEARDOWN
  }

  onTried(): void {
    Object.assign(this.test, ONE_PLAIN_ATTEMPT)
  }

  #useSchedule(schedule: Schedule | undefined): Delays | undefined {
    const { activity, clock, config } = this.#runner.rank
    // Its peers wait for a late rank, so all get the time.
    clock.allowanceMs = schedule ? MOST_DELAY_MS : 0
    const isLate = schedule?.ranks.includes(config.rank) && !schedule.streams
    activity.delays = schedule && isLate ? new Delays(schedule) : undefined
    return activity.delays
  }

  async #runAttempt(attempt: Attempt, runOnce: () => Promise<unknown>): Promise<Outcome> {
    const { test } = this
    const { rank, processError } = this.#runner
    Object.assign(test, ONE_PLAIN_ATTEMPT, { result: undefined, mode: 'run' })
    this.#attempt = attempt
    this.#result = undefined
    if (test.context.signal.aborted) {
      this.#signal = new AbortController()
      Object.assign(test.context, { signal: this.#signal.signal })
    }

    const owner = new Owner(`test '${test.name}'`)
    const round = new RankRound(rank, owner, () => this.#result ?? test.result, processError)
    this.#round = round
    round.skipTest = (note) => test.context.skip(note)
    const step = teardownStep(this.#runner, test)
    if (this.#runner.aroundTimeouts(test).length > 0) rank.progress.enter(step)
    else rank.progress.assume(step)
    const delays = this.#useSchedule(attempt.schedule)
    await delays?.pause(START)
    await rank.activity.runAs({ owner, round }, runOnce)
    const outcome = { ...(await round.finish({ endsOwner: true })), delayedAt: delays?.points }
    this.#useSchedule(undefined)
    // An aroundEach hook that swallows its own failure to run the test must not make it pass.
    return outcome.state === 'pass' && test.result?.state !== 'pass'
      ? { ...outcome, state: 'blocked' }
      : outcome
  }
}
