import type { RunnerTestSuite } from 'vitest'
import { Owner } from '../comm/owner.ts'
import { TEARDOWN } from '../../shared/protocol/calls.ts'
import type { Answer, SharedSnapshot } from '../../shared/protocol/messages.ts'
import { entryOutcome, meet, type Steering, teardownStage } from './driver.ts'
import { type LiveResult, RankStretch } from './rank-round.ts'
import { flatten, isRunnable } from './tasks.ts'

/** Thrown at Vitest so that it skips a suite's contents when another rank's `beforeAll` has failed. */
const NOT_READY = 'vitest-pool-nccl: another rank is not ready'

/** Takes a suite through its meetings, in the same order whatever its hooks do. */
export class SuiteSteering {
  readonly suite: RunnerTestSuite
  readonly owner: Owner

  readonly #steering: Steering
  #stretch: RankStretch | undefined
  #hasMetReady = false
  #hasMetSnapshots = false

  constructor(steering: Steering, suite: RunnerTestSuite) {
    this.suite = suite
    this.owner = new Owner(`${suite === suite.file ? 'file' : 'suite'} '${suite.name}'`)
    this.#steering = steering
  }

  async run(runSuite: () => Promise<unknown>): Promise<void> {
    const { suite, owner } = this
    const { rank } = this.#steering
    const { state } = await meet(rank, {
      point: 'suiteEnter',
      id: suite.id,
      outcome: entryOutcome(suite),
    })
    if (state !== 'pass') {
      for (const task of flatten(suite).filter(isRunnable)) task.mode = 'skip'
      return
    }

    this.#open()
    await rank.activity.runAs({ owner }, runSuite)
    // An aroundAll hook that fails first keeps Vitest from reaching these.
    if (!this.#hasMetReady) await this.#meetReady()
    if (suite === suite.file && !this.#hasMetSnapshots) await this.meetSnapshots([])
    const outcome = await this.#close(true)
    await meet(rank, {
      point: 'suiteExit',
      id: suite.id,
      outcome: { ...outcome, meta: suite.meta as Record<string, unknown> },
    })
  }

  async runBeforeAll<T>(runHooks: () => Promise<T>): Promise<T | undefined> {
    const stretch = this.#stretch
    let cleanups: T | undefined
    try {
      cleanups = await this.#steering.rank.activity.runAs({ owner: this.owner, stretch }, runHooks)
    } catch (error) {
      stretch?.addThrown(error)
    }
    if ((await this.#meetReady()).state !== 'pass') throw new Error(NOT_READY)
    return cleanups
  }

  /** The last child has ended, and the suite's own code runs again. */
  beginAfterAll(): void {
    if (!this.#steering.rank.activity.stretch) this.#open()
  }

  async meetSnapshots(snapshots: SharedSnapshot[]): Promise<SharedSnapshot[]> {
    this.#hasMetSnapshots = true
    const answer = await meet(this.#steering.rank, {
      point: 'snapshots',
      snapshots,
      outcome: await this.#close(true),
    })
    this.#open()
    return answer.snapshots ?? []
  }

  async #meetReady(): Promise<Answer> {
    this.#hasMetReady = true
    const answer = await meet(this.#steering.rank, {
      point: 'suiteReady',
      id: this.suite.id,
      outcome: await this.#close(false),
    })
    if (answer.state !== 'pass') this.#open()
    return answer
  }

  #open(): void {
    const { suite } = this
    const { rank, processError } = this.#steering
    if (suite.result) suite.result.errors = undefined
    // The suite's own state also tells of its tests, so only its errors count here.
    const result: LiveResult = {
      state: 'run',
      get errors() {
        return suite.result?.errors?.filter(({ message }) => message !== NOT_READY)
      },
      set errors(errors) {
        suite.result = {
          state: 'fail',
          ...suite.result,
          errors: errors as NonNullable<typeof suite.result>['errors'],
        }
      },
    }
    this.#stretch = new RankStretch(rank, this.owner, () => result, processError)
    if (this.#hasMetReady) this.#stretch.phase = TEARDOWN
    rank.progress.enter(teardownStage(this.#steering, suite))
  }

  #close(endsOwner: boolean): ReturnType<RankStretch['finish']> {
    this.beginAfterAll()
    return (this.#stretch as RankStretch).finish({ endsOwner })
  }
}
