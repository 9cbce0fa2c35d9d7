import type { Attempt } from '../../shared/protocol/messages/lifecycle.ts'
import type { ProgramRecord } from '../../shared/protocol/programs.ts'
import { describeGivenUp, type WhyNotRun } from '../../shared/protocol/states.ts'
import type { TaskResult, TaskShape, Verdict } from '../../shared/protocol/verdicts.ts'
import { groupBy } from '../../shared/ranks.ts'
import { Attempts } from '../verdicts/attempts.ts'
import type { RaceSetting } from '../verdicts/races.ts'
import { amend } from '../verdicts/verdict.ts'
import type { FileObserver } from './observer.ts'

/** A test's own reason to skip, or the pool's for giving it up. */
type Skip = Pick<Verdict, 'note' | 'givenUp'>

export const CANCELLED: WhyNotRun = { code: 'cancelled', reason: 'the run was cancelled' }
export const NOT_COLLECTED: WhyNotRun = {
  code: 'notCollected',
  reason: 'its file could not be collected',
}

/** Two verdicts on whether a task should run. */
export const NOT_RUN: Verdict = {
  state: 'skip',
  failures: [],
  errors: [],
  isFault: false,
  ranks: [],
  durationMs: 0,
  meta: {},
}
export const AGREED: Verdict = { ...NOT_RUN, state: 'pass' }

const SUITE_FAILED: Skip = { givenUp: { code: 'suiteFailed', reason: 'its suite failed' } }
const HOOK_FAILED: Skip = { givenUp: { code: 'suiteFailed', reason: 'a beforeAll hook failed' } }

function explain({ note, givenUp }: Skip): Pick<TaskResult, 'note' | 'givenUp'> {
  return givenUp ? { note: describeGivenUp(givenUp), givenUp } : { note }
}

interface Entry {
  task: TaskShape
  children: Entry[]
  startTime?: number
  result?: TaskResult
  attempts?: Attempts
  /** A suite's own failures. */
  failures: Verdict[]
}

/**
 * The one record of a file's results. It lives in the parent, so that a crash loses nothing that
 * was decided, and a test passes only through a verdict written here.
 */
export class FileResults {
  readonly #observer: FileObserver
  readonly #races: RaceSetting | undefined
  readonly #file: Entry
  readonly #entries = new Map<string, Entry>()
  /** The suites that the present ranks are inside, and last the test that they are running. */
  #path: Entry[] = []
  #isInBeforeAll = false
  /** Launches that belong to the running test, or to the next if a beforeAll hook made them. */
  #programs: ProgramRecord[] = []

  constructor(file: TaskShape, observer: FileObserver, races?: RaceSetting) {
    this.#races = races
    this.#observer = observer
    this.#file = { task: file, children: [], failures: [] }
    this.#entries.set(file.id, this.#file)
  }

  /** `tasks` has the file first, and every suite before its contents. */
  adopt(tasks: TaskShape[]): void {
    const [file, ...rest] = tasks
    if (file) this.#file.task = file
    this.#entries.set(this.#file.task.id, this.#file)
    for (const task of rest) this.#entries.set(task.id, { task, children: [], failures: [] })
    for (const siblings of groupBy(rest, ({ parent }) => parent)) {
      this.#entry(siblings[0].parent ?? '').children = siblings.map(({ id }) => this.#entry(id))
    }
    this.#observer.collected(tasks)
  }

  get current(): TaskShape {
    return this.#innermost.task
  }

  /** With the names of its suites. It is empty for the file itself. */
  get currentName(): string {
    const tasks = this.#path.flatMap((entry) => (entry === this.#file ? [] : entry.task))
    return tasks.map(({ name }) => name).join(' > ')
  }

  /** Whether any test or hook can follow. */
  get isInsideFile(): boolean {
    return this.#path.length > 0
  }

  get hasWork(): boolean {
    return this.#hasWork(this.#file)
  }

  /** The ranks are in a test, and it is not the last. */
  get hasOtherTests(): boolean {
    const { current } = this
    return current.type === 'test' && this.#hasWork(this.#file, current)
  }

  nameOf(id: string): string {
    const task = this.#entries.get(id)?.task
    return task ? `${task.type} ${JSON.stringify(task.name)}` : 'a task that was not collected'
  }

  addProgram(record: ProgramRecord): void {
    this.#programs.push(record)
  }

  /** Says whether the ranks are to go in. `entry` is their verdict on whether it should run. */
  enterSuite(id: string, entry: Verdict): boolean {
    const suite = this.#entry(id)
    if (suite.result) return false
    if (entry.state === 'fail') suite.failures.push(entry)
    const isSpent = suite.startTime !== undefined && !this.#hasWork(suite)
    if (entry.state !== 'pass' || isSpent || suite.task.leftOut) {
      this.#skip(suite, entry.state === 'fail' ? SUITE_FAILED : entry)
      return false
    }
    this.#begin(suite)
    this.#path.push(suite)
    this.#isInBeforeAll = true
    return true
  }

  /** The verdict on the suite's `beforeAll` hooks. */
  suiteReady(verdict: Verdict): void {
    const suite = this.#innermost
    this.#isInBeforeAll = false
    if (verdict.state === 'fail') suite.failures.push(verdict)
    const why = verdict.state === 'fail' ? HOOK_FAILED : verdict
    if (verdict.state !== 'pass') for (const child of suite.children) this.#skip(child, why)
  }

  exitSuite(verdict: Verdict): void {
    const suite = this.#path.pop() ?? this.#file
    this.#programs = []
    if (verdict.state === 'fail') suite.failures.push(verdict)
    for (const child of suite.children)
      this.#skip(child, verdict.state === 'fail' ? SUITE_FAILED : {})
    // The file stays open until its ranks have exited cleanly.
    if (suite !== this.#file) this.#finishSuite(suite, {})
  }

  enterTest(id: string, entry: Verdict): Attempt | undefined {
    const test = this.#entry(id)
    if (test.result) return undefined
    if (entry.state === 'skip' || (test.task.leftOut && entry.state === 'pass')) {
      this.#skip(test, entry)
      return undefined
    }
    this.#begin(test)
    if (entry.state === 'fail') {
      const verdicts = [{ ...entry, programs: [...this.#programs] }]
      this.#finish(test, { state: 'fail', errors: entry.errors, attempts: [], verdicts })
      return undefined
    }
    test.attempts ??= new Attempts(test.task, this.#races)
    this.#path.push(test)
    return test.attempts.next
  }

  /** Returns the attempt to make next, if there is one. */
  endAttempt(verdict: Verdict, startTime: number): Attempt | undefined {
    const test = this.#path.at(-1)
    if (!test?.attempts) throw new Error('An attempt ended while no test was running.')
    test.attempts.record({ ...verdict, programs: this.#programs.splice(0) }, startTime)
    if (test.attempts.next?.isTrial) return test.attempts.next
    if (test.attempts.next) {
      this.#observer.retried(test.task, { ...test.attempts.result, state: 'run' })
    } else {
      this.#path.pop()
      this.#finish(test, test.attempts.result)
    }
    return test.attempts.next
  }

  /** The running test gets no further attempt. */
  abandonTest(givenUp?: WhyNotRun): void {
    const test = this.#path.pop()
    if (test) this.#skip(test, { givenUp })
  }

  stateOf(id: string): TaskResult['state'] | undefined {
    return this.#entries.get(id)?.result?.state
  }

  /** The ranks are gone. Records `verdict`, if any, for the test or hook that they were in. */
  interrupt(verdict: Verdict | undefined, startTime: number): void {
    if (verdict && this.current.type === 'test') this.endAttempt(verdict, startTime)
    else if (verdict && this.#isInBeforeAll) this.suiteReady(verdict)
    else if (verdict?.state === 'fail') this.#innermost.failures.push(verdict)
    this.#path = []
    this.#programs = []
    this.#isInBeforeAll = false
  }

  failFile(verdict: Verdict): void {
    this.#file.failures.push(verdict)
  }

  /** Adds a line to the file's latest failure. */
  amendFileFailure(line: string): void {
    const latest = this.#file.failures.pop()
    if (latest) this.#file.failures.push(amend(latest, line))
  }

  /** Finishes the file. Tests that have not run are skipped, with `givenUp` to say why. */
  close(givenUp: WhyNotRun | undefined): void {
    this.#skip(this.#file, { givenUp })
    this.#finishSuite(this.#file, { givenUp })
  }

  get #innermost(): Entry {
    return this.#path.at(-1) ?? this.#file
  }

  #entry(id: string): Entry {
    const entry = this.#entries.get(id)
    if (!entry) throw new Error(`The ranks reached a task that they had not collected (${id}).`)
    return entry
  }

  #hasWork({ task, result, children }: Entry, besides?: TaskShape): boolean {
    return (
      !result &&
      task !== besides &&
      task.mode === 'run' &&
      (task.type === 'test' || children.some((child) => this.#hasWork(child, besides)))
    )
  }

  #begin(entry: Entry): void {
    if (entry.startTime !== undefined) return
    entry.startTime = Date.now()
    this.#observer.started(entry.task, {
      state: 'run',
      errors: [],
      attempts: [],
      verdicts: [],
      startTime: entry.startTime,
    })
  }

  #finish(entry: Entry, result: TaskResult, isInSkippedSuite = false): void {
    entry.result = { startTime: entry.startTime, ...result }
    this.#observer.finished(entry.task, entry.result, isInSkippedSuite)
  }

  /** Settles a task, and all inside it, that will not run or not run further. */
  #skip(entry: Entry, why: Skip, isAnnounced = true): void {
    if (entry.result) return
    const { task, attempts, failures } = entry
    const isUntouched = entry.startTime === undefined && failures.length === 0
    if (isAnnounced && (task.type === 'test' || !isUntouched)) this.#begin(entry)
    if (task.type === 'suite') {
      for (const child of entry.children) this.#skip(child, why, isAnnounced && !isUntouched)
      if (entry !== this.#file) this.#finishSuite(entry, why, !isAnnounced)
    } else if (attempts?.deciding?.verdict.state === 'fail') {
      this.#finish(entry, attempts.result)
    } else {
      const state = task.mode === 'todo' ? 'todo' : 'skip'
      this.#finish(
        entry,
        {
          state,
          ...explain(
            task.leftOut
              ? { note: task.leftOut.reason }
              : task.mode === 'run' || entry.startTime
                ? why
                : {},
          ),
          errors: [],
          attempts: [],
          verdicts: [],
        },
        !isAnnounced,
      )
    }
  }

  #finishSuite(suite: Entry, why: Skip, isInSkippedSuite = false): void {
    const { task, failures, children, startTime } = suite
    const hasFailed = failures.length > 0 || children.some(({ result }) => result?.state === 'fail')
    const unrun = task.mode === 'todo' ? 'todo' : 'skip'
    const state = hasFailed ? 'fail' : startTime === undefined ? unrun : 'pass'
    if (!isInSkippedSuite) this.#begin(suite)
    const errors = failures.flatMap((failure) => failure.errors)
    const durationMs = startTime === undefined ? undefined : Date.now() - startTime
    this.#finish(
      suite,
      {
        state,
        errors,
        ...explain(state === 'skip' ? why : {}),
        attempts: [],
        verdicts: failures,
        durationMs,
      },
      isInSkippedSuite,
    )
  }
}
