import type { RunnerTestSuite } from 'vitest'
import { TEARDOWN } from '../../shared/protocol/calls.ts'
import type { SyncReply } from '../../shared/protocol/messages/lifecycle.ts'
import type { SharedSnapshot } from '../../shared/protocol/messages/vitest.ts'
import { Owner } from '../comm/owner.ts'
import { entryOutcome, type RunnerServices, sync, teardownStep } from './driver.ts'
import { type LiveResult, RankRound } from './rank-round.ts'
import { flatten, isRunnable } from './tasks.ts'

/** Thrown at Vitest so that it skips a suite's contents when another rank's `beforeAll` has failed. */
const NOT_READY = 'vitest-pool-nccl: another rank is not ready'

/** Takes a suite through its sync points, in the same order whatever its hooks do. */
export class SuiteDriver {
  readonly suite: RunnerTestSuite
  readonly owner: Owner

  readonly #runner: RunnerServices
  #round: RankRound | undefined
  #hasSyncedReady = false
  #hasSyncedSnapshots = false

  constructor(runner: RunnerServices, suite: RunnerTestSuite) {
    this.suite = suite
    this.owner = new Owner(`${suite === suite.file ? 'file' : 'suite'} '${suite.name}'`)
    this.#runner = runner
  }

  async run(runSuite: () => Promise<unknown>): Promise<void> {
    const { suite, owner } = this
    const { rank } = this.#runner
    const { state } = await sync(rank, {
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
    if (!this.#hasSyncedReady) await this.#syncReady()
    if (suite === suite.file && !this.#hasSyncedSnapshots) await this.syncSnapshots([])
    const outcome = await this.#close(true)
    await sync(rank, {
      point: 'suiteExit',
      id: suite.id,
      outcome: { ...outcome, meta: suite.meta as Record<string, unknown> },
    })
  }

  async runBeforeAll<T>(runHooks: () => Promise<T>): Promise<T | undefined> {
    const round = this.#round
    let cleanups: T | undefined
    try {
      cleanups = await this.#runner.rank.activity.runAs({ owner: this.owner, round }, runHooks)
    } catch (error) {
      round?.addThrown(error)
    }
    if ((await this.#syncReady()).state !== 'pass') throw new Error(NOT_READY)
    return cleanups
  }

  /** The last child has ended, and the suite's own code runs again. */
  beginAfterAll(): void {
    if (!this.#runner.rank.activity.round) this.#open()
  }

  async syncSnapshots(snapshots: SharedSnapshot[]): Promise<SharedSnapshot[]> {
    this.#hasSyncedSnapshots = true
    const answer = await sync(this.#runner.rank, {
      point: 'snapshots',
      snapshots,
      outcome: await this.#close(true),
    })
    this.#open()
    return answer.snapshots ?? []
  }

  async #syncReady(): Promise<SyncReply> {
    this.#hasSyncedReady = true
    const answer = await sync(this.#runner.rank, {
      point: 'suiteReady',
      id: this.suite.id,
      outcome: await this.#close(false),
    })
    if (answer.state !== 'pass') this.#open()
    return answer
  }

  #open(): void {
    const { suite } = this
    const { rank, processError } = this.#runner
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
    this.#round = new RankRound(rank, this.owner, () => result, processError)
    if (this.#hasSyncedReady) this.#round.phase = TEARDOWN
    rank.progress.enter(teardownStep(this.#runner, suite))
  }

  #close(endsOwner: boolean): ReturnType<RankRound['finish']> {
    this.beginAfterAll()
    return (this.#round as RankRound).finish({ endsOwner })
  }
}
