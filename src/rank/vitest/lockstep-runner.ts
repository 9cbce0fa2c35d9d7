import type {
  RunnerTask,
  RunnerTestCase,
  RunnerTestFile,
  RunnerTestSuite,
  TestContext,
} from 'vitest'
import type { HookName, Step, SyncReply } from '../../shared/protocol/messages/lifecycle.ts'
import type { RawError } from '../../shared/protocol/verdicts.ts'
import type { Rank } from '../rank.ts'
import { type RunnerServices, sync } from './driver.ts'
import type { VitestModules } from './modules.ts'
import { hookStep } from './progress.ts'
import type { RankRound } from './rank-round.ts'
import {
  deferSharedCounts,
  giveSharedSnapshots,
  type PendingSnapshots,
  takeSharedSnapshots,
} from './snapshots.ts'
import { SuiteDriver } from './suite-driver.ts'
import type { AsWritten } from './tasks.ts'
import { ancestorsOf, describeTasks, flatten } from './tasks.ts'
import { TestDriver } from './test-driver.ts'

const AROUND_TIMEOUT = Symbol.for('VITEST_AROUND_TIMEOUT')

type Span = () => Promise<unknown>
type Attributes = Record<string, unknown>

/**
 * Vitest's runner, in step with the other ranks. It takes hold through `trace`, the one hook
 * that wraps a whole suite, test or set of hooks, and so sees every way out of it.
 */
export function defineLockstepRunner(
  rank: Rank,
  vitest: VitestModules,
  onReady: () => void,
): unknown {
  const { TestRunner } = vitest
  const hooksOf = (
    suite: RunnerTestSuite,
  ): ReturnType<typeof TestRunner.getSuiteHooks> | undefined => TestRunner.getSuiteHooks(suite)

  return class LockstepRunner extends TestRunner implements RunnerServices {
    readonly rank = rank
    readonly #tasks = new Map<unknown, RunnerTask>()
    readonly #asWritten: AsWritten = { focused: new WeakSet(), retries: new WeakMap() }
    readonly #successors = new WeakMap<RunnerTask, RunnerTask>()
    readonly #suites: SuiteDriver[] = []
    #file: RunnerTestFile | undefined
    #test: TestDriver | undefined
    #entered: SyncReply['entered']

    constructor(...parameters: ConstructorParameters<typeof TestRunner>) {
      super(...parameters)
      const trace = this.trace as (
        name: string,
        attributes: Attributes,
        span: Span,
      ) => Promise<unknown>
      this.trace = ((name: string, second: Attributes | Span, third?: Span) => {
        const [attributes, span] =
          typeof second === 'function' ? [{}, second] : [second, third as Span]
        return this.#drive(name, attributes, () => trace(name, attributes, span))
      }) as typeof this.trace
    }

    readonly processError = (error: unknown): RawError => {
      const { diffOptions, _diffOptions } = this.config as {
        diffOptions?: unknown
        _diffOptions?: unknown
      }
      return vitest.processError(error, diffOptions ?? _diffOptions)
    }

    aroundTimeouts(task: RunnerTask): number[] {
      const hooks: object[] =
        task.type === 'test'
          ? ancestorsOf(task).flatMap((suite) => hooksOf(suite)?.aroundEach ?? [])
          : (hooksOf(task)?.aroundAll ?? [])
      return hooks.map((hook) => Reflect.get(hook, AROUND_TIMEOUT) as number)
    }

    /** Unless its suite is shuffled, Vitest goes straight on to a test's next sibling. */
    testAfter(test: RunnerTask): RunnerTask | undefined {
      return this.#successors.get(test)
    }

    onBeforeCollect(): void {
      onReady()
      rank.clock.events ??= {
        onChange: () => rank.activity.round && rank.progress.onClockChange(),
        beforeExpiry: () => rank.parent.ask('mayExpire'),
        onExpiry: (...expiry) =>
          (rank.activity.round as RankRound | undefined)?.onExpiry(...expiry),
      }
    }

    override extendTaskContext(context: TestContext): TestContext {
      const { task } = context
      for (const each of [task, ...ancestorsOf(task)])
        if (each.mode === 'only') this.#asWritten.focused.add(each)
      this.#asWritten.retries.set(task, task.retry)
      return super.extendTaskContext(context)
    }

    async onCollected([file]: RunnerTestFile[]): Promise<void> {
      if (!file) return
      this.#file = file
      this.#tasks.clear()
      for (const task of flatten(file)) {
        this.#tasks.set(task.id, task)
        // Concurrent tests would reach their calls in a different order on each rank.
        task.concurrent = false
        if (task.type === 'suite' && !task.shuffle) this.#noteSuccessors(task.tasks)
      }
      const errors = (file.result?.errors ?? []) as RawError[]
      const outcome = { state: file.result?.state === 'fail' ? 'fail' : 'pass', errors } as const
      await sync(rank, { point: 'collected', tasks: describeTasks(file, this.#asWritten), outcome })
    }

    override onBeforeRunTask(test: RunnerTask): Promise<void> {
      if (this.#test?.test !== test)
        throw new Error(
          'This version of Vitest runs tests in a way that vitest-pool-nccl does not know.',
        )
      return super.onBeforeRunTask(test)
    }

    override onBeforeTryTask(
      ...parameters: Parameters<InstanceType<typeof TestRunner>['onBeforeTryTask']>
    ): void {
      this.#test?.onTry()
      super.onBeforeTryTask(...parameters)
    }

    async onTaskFinished(): Promise<void> {
      await this.#test?.onBodyEnded()
    }

    async onAfterRetryTask(...parameters: unknown[]): Promise<void> {
      this.#test?.onTried()
      const inherited = Reflect.get(TestRunner.prototype, 'onAfterRetryTask') as
        | ((...values: unknown[]) => unknown)
        | undefined
      await inherited?.apply(this, parameters)
    }

    override async onBeforeRunSuite(suite: RunnerTestSuite): Promise<void> {
      await super.onBeforeRunSuite(suite)
      if (suite === suite.file && suite.mode !== 'skip')
        deferSharedCounts(this.#snapshotsOf(suite.file))
    }

    override async onAfterRunSuite(suite: RunnerTestSuite): Promise<void> {
      if (suite === suite.file && suite.mode !== 'skip') {
        const state = this.#snapshotsOf(suite.file)
        const agreed = await this.#suites[0]?.syncSnapshots(takeSharedSnapshots(state))
        if (rank.config.rank === 0) giveSharedSnapshots(state, agreed ?? [])
      }
      await super.onAfterRunSuite(suite)
    }

    #snapshotsOf({ filepath }: RunnerTestFile): PendingSnapshots {
      const client = Reflect.get(this, 'snapshotClient') as {
        getSnapshotState(path: string): PendingSnapshots
      }
      return client.getSnapshotState(filepath)
    }

    #noteSuccessors(siblings: RunnerTask[]): void {
      for (const [index, task] of siblings.entries()) {
        const next = siblings[index + 1]
        if (next?.type === 'test') this.#successors.set(task, next)
      }
    }

    #drive(name: string, attributes: Attributes, span: Span): Promise<unknown> {
      const suite = this.#suites.at(-1)
      switch (name) {
        case 'run.spec':
          return this.#runFile(span)
        case 'run.suite':
          return this.#runSuite(this.#tasks.get(attributes['vitest.suite.id']), span)
        case 'run.test':
          return this.#runTest(this.#tasks.get(attributes['vitest.test.id']), span)
        case 'suite.beforeAll':
          return (
            suite?.runBeforeAll(() => this.#runHooks('beforeAll', [suite.suite], span)) ?? span()
          )
        case 'suite.afterAll':
          suite?.beginAfterAll()
          return this.#runHooks('afterAll', suite ? [suite.suite] : [], span)
        case 'suite.cleanup':
          return rank.progress.during(hookStep('afterAll'), span)
        case 'test.beforeEach':
          this.#test?.showCounts()
          return this.#runHooks('beforeEach', this.#test ? ancestorsOf(this.#test.test) : [], span)
        case 'test.callback':
          return this.#test?.hasTimeout
            ? rank.progress.duringTimed(TEST_BODY, span)
            : rank.progress.during(TEST_BODY, span)
        case 'test.afterEach':
          return this.#runHooks('afterEach', this.#test ? ancestorsOf(this.#test.test) : [], span)
        case 'test.cleanup':
        case 'test.onFinished':
        case 'test.onFailed':
          return rank.progress.during(CLEANUP, span)
        default:
          return span()
      }
    }

    #runHooks(hook: HookName, suites: RunnerTestSuite[], span: Span): Promise<unknown> {
      return suites.some((suite) => hooksOf(suite)?.[hook].length)
        ? rank.progress.during(hookStep(hook), span)
        : span()
    }

    async #runFile(span: Span): Promise<void> {
      await this.#runSuite(this.#file, span)
      // The world lasts as long as the ranks. Other fixtures' groups go back for reuse.
      for (const [key, membership] of rank.fixtureGroups) {
        if (key === 'world') continue
        membership.end('released with the file that used it', true)
        rank.fixtureGroups.delete(key)
      }
    }

    async #runSuite(suite: RunnerTask | undefined, span: Span): Promise<void> {
      if (suite?.type !== 'suite')
        throw new Error('A suite was added after the file had been collected.')
      const driver = new SuiteDriver(this, suite)
      if (suite === suite.file) rank.fileOwner = driver.owner
      this.#suites.push(driver)
      await driver.run(span)
      this.#suites.pop()
    }

    async #runTest(test: RunnerTask | undefined, span: Span): Promise<void> {
      if (test?.type !== 'test')
        throw new Error('A test was added after the file had been collected.')
      this.#test = new TestDriver(this, test)
      this.#entered = await this.#test.run(span, () => countAssertions(vitest, test), this.#entered)
      this.#test = undefined
    }
  }
}

// The body brings its own timeout, unless it was given `timeout: 0`.
const TEST_BODY: Step = { label: 'the test', limit: 'none', isTestBody: true }
const CLEANUP: Step = { label: 'a cleanup callback', limit: 'none' }

function countAssertions({ expect }: VitestModules, { context }: RunnerTestCase): number {
  const local = Reflect.get(context, '_local') ? context.expect.getState().assertionCalls : 0
  return expect.getState().assertionCalls + local
}
