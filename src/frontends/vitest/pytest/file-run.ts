import { describeStop, type Next } from '../../../drivers/pytest/attempt.ts'
import type { SessionCase } from '../../../drivers/pytest/case-settings.ts'
import type { SessionListener, SessionRequest } from '../../../drivers/pytest/session.ts'
import { WorkerPlaces } from '../../../drivers/pytest/worker-places.ts'
import { PytestWorkers } from '../../../drivers/pytest/workers.ts'
import { findDuration, readDurations } from '../../../engine/schedule/durations.ts'
import {
  AGREED,
  CANCELLED,
  FileResults,
  NOT_COLLECTED,
  NOT_RUN,
} from '../../../engine/schedule/file-results.ts'
import { OutputBudget, type RunAllowance } from '../../../engine/schedule/output-budget.ts'
import { verdictOf } from '../../../engine/verdicts/verdict.ts'
import { setupFault } from '../../../engine/world/ranks-lost.ts'
import { maskText } from '../../../shared/known-secrets.ts'
import type { OutputKind } from '../../../shared/protocol/process-events.ts'
import type { PytestOptions, Stop } from '../../../shared/protocol/pytest.ts'
import type { WhyNotRun } from '../../../shared/protocol/states.ts'
import type { TaskShape, Verdict } from '../../../shared/protocol/verdicts.ts'
import { groupBy } from '../../../shared/ranks.ts'
import { messageOf } from '../../../shared/text.ts'
import type { FileReporter } from '../file-reporter.ts'
import { ReplayedCases } from './replayed-cases.ts'
import {
  closeSession,
  type OpenSession,
  type SessionFacts,
  type SharedSession,
} from './sessions.ts'
import { growTree, retryOf, type TaskTree, type TreeSetting } from './task-tree.ts'

/** They need pytest's cache, which is not kept here. */
const NEED_CACHE = { lf: '--last-failed', failedfirst: '--failed-first', stepwise: '--stepwise' }

export interface PytestFileJob {
  file: string
  /** The project's. */
  root: string
  outputDir: string
  reporter: FileReporter
  allowance: RunAllowance
  tree: TreeSetting
  /** Only Vitest's list of tests is wanted. */
  isListing: boolean
  /** Marks the tasks that have no part in this run. */
  select(tasks: TaskShape[]): TaskShape[]
  /** For a session that collects these files. */
  prepare(files: string[]): Promise<Omit<SessionRequest, 'claims'>>
  onOptions(options: PytestOptions, logFolder: string | undefined): void
  onDeselected(nodeIds: string[]): void
  warn(warning: string): void
}

/** One pytest file's run for Vitest, in a session of its own or in one that it shares. */
export class PytestFileRun {
  readonly #job: PytestFileJob
  readonly #shared: SharedSession
  readonly #results: FileResults
  readonly #budget: OutputBudget
  #workers: PytestWorkers | undefined
  /** Nothing, where there is one worker. */
  #replayed: ReplayedCases | undefined
  #why: WhyNotRun | undefined

  constructor(job: PytestFileJob, shared: SharedSession) {
    this.#job = job
    this.#shared = shared
    this.#results = new FileResults(job.reporter.shape, job.reporter)
    this.#budget = new OutputBudget(job.allowance)
  }

  /** Never rejects: whatever happens, the file is finished with a verdict for every task. */
  async run(): Promise<void> {
    await this.#shared.inTurn(async () => {
      try {
        if (!this.#why) await this.#runInSession()
      } catch (error) {
        this.#shared.take()
        await this.#workers?.kill()
        this.#results.failFile(verdictOf(setupFault(messageOf(error))))
      }
      this.#workers = undefined
    })
    this.#results.close(this.#why)
    await this.#job.reporter.flushed()
  }

  /** `isUrgent`: even a session that is between its cases gets no time to finish. */
  cancel(isUrgent: boolean): void {
    this.#why ??= CANCELLED
    if (isUrgent || !this.#shared.open || this.#results.current.type === 'test')
      this.#workers?.cancel()
  }

  async #runInSession(): Promise<void> {
    const { file } = this.#job
    const shared = this.#shared
    const open = shared.open?.left.has(file) ? this.#join(shared.open) : await this.#start()
    if (!open) return
    open.left.delete(file)
    await this.#runCases(open)
    open.workers.first.queue.drain(file)
    if (open.left.size > 0 && !this.#why) return
    shared.take()
    for (const verdict of await closeSession(open)) this.#results.failFile(verdict)
  }

  #join(open: OpenSession): OpenSession {
    const listener = this.#listenTo(open, 0)
    this.#workers = open.workers
    open.listenerFor = (worker) => this.#listenTo(open, worker)
    for (const [worker, world] of open.worlds) open.listenerFor(worker).worldStarted(...world)
    if (open.options) listener.configured(open.options)
    listener.imported([...open.imported])
    return open
  }

  async #start(): Promise<OpenSession | undefined> {
    const { file } = this.#job
    const shared = this.#shared
    const earlier = shared.take()
    for (const verdict of earlier ? await closeSession(earlier) : [])
      this.#results.failFile(verdict)
    const files = new Set([file, ...shared.waiting])
    const known: SessionFacts = {
      options: undefined,
      worlds: new Map(),
      imported: new Set(),
      listenerFor: (worker) => this.#listenTo(known, worker),
    }
    const request = {
      ...(await this.#job.prepare([...files])),
      claims: (each: string) => files.has(each),
    }
    const places = await WorkerPlaces.plan(request)
    const workers = new PytestWorkers(request, places, (worker) => known.listenerFor(worker))
    this.#workers = workers
    if (this.#why) workers.cancel()
    const collected = await workers.first.collect()
    const { failure, status } = collected
    if (!failure && status === undefined) {
      shared.waiting.clear()
      const hasFailed = collected.collectors.some(({ verdict }) => verdict.state === 'fail')
      shared.open = Object.assign(known, {
        workers,
        collected,
        left: new Set(files),
        status: Number(hasFailed),
      })
      return shared.open
    }
    await workers.kill()
    // Another file's import has ended the session, and that file fails when its turn comes.
    if (!this.#why && failure?.file && failure.file !== file && shared.waiting.delete(failure.file))
      return this.#start()
    shared.waiting.delete(file)
    const message = 'pytest ended before it ran any case. Check its arguments.'
    if (!this.#why) this.#results.failFile(failure?.verdict ?? verdictOf(setupFault(message)))
    return undefined
  }

  #print(source: number | string, kind: OutputKind, lines: string): void {
    const task = this.#results.current
    const text = this.#budget.admit(task.id, source, maskText(lines))
    if (text) this.#job.reporter.output(task, source, kind === 'stderr' ? kind : 'stdout', text)
  }

  #listenTo(known: SessionFacts, worker: number): SessionListener {
    const { reporter, file } = this.#job
    return {
      worldStarted: (...world) => {
        known.worlds.set(worker, world)
        reporter.worldStarted(world[0])
        if (known.options) this.#job.onOptions(known.options, world[1])
      },
      output: (source, kind, lines, isCaptured) => {
        const running = this.#workers?.runningOn(worker)
        if (running && this.#replayed)
          this.#replayed.addOutput(running, source, kind, lines, isCaptured)
        else this.#print(source, kind, lines)
      },
      configured: (options) => {
        known.options = options
        this.#job.onOptions(options, known.worlds.get(worker)?.[1])
        for (const [name, flag] of Object.entries(NEED_CACHE))
          if (options.values[name])
            this.#job.warn(
              `pytest's ${flag} is ignored. vitest-nccl repro runs the failures of a report again.`,
            )
      },
      imported: (files) => {
        for (const each of files) known.imported.add(each)
        reporter.addImports(files.filter((each) => each !== file))
      },
      wrote: () => {},
      startsAfresh: () => {},
    }
  }

  async #runCases(open: OpenSession): Promise<void> {
    const { file, reporter, isListing } = this.#job
    const results = this.#results
    const { cases, collectors, deselected } = open.collected
    this.#job.onDeselected(deselected)
    const verdicts = collectors.flatMap((each) => (each.file === file ? each.verdict : []))
    const failures = verdicts.filter(({ state }) => state === 'fail')
    const own = failures.length > 0 ? [] : cases.filter((each) => each.file === file)
    const skip = own.length === 0 && failures.length === 0 ? verdicts[0] : undefined
    const tree = reporter.growFile((task) =>
      growTree(task, own, skip !== undefined, this.#job.tree),
    )
    const shapes = this.#job.select(tree.shapes)
    results.adopt(shapes)
    for (const verdict of [...failures, ...findRefusals(open.options, tree, shapes)]) {
      results.failFile(verdict)
      this.#why ??= tree.missedLines.length > 0 ? undefined : NOT_COLLECTED
    }
    if (isListing) return
    const chosen = shapes.flatMap(({ id, mode }) =>
      mode === 'run' ? (tree.cases.get(id) ?? []) : [],
    )
    const childrenOf = new Map(
      groupBy(shapes, ({ parent }) => parent).map((all) => [all[0].parent, all]),
    )
    const nextOf = new Map(chosen.map((each, index) => [each, chosen[index + 1]]))
    if (open.workers.places.count > 1) this.#replayed = this.#startWorkers(open, chosen)
    const visit = async (task: TaskShape): Promise<void> => {
      // Workers may have run a case before they stopped, and they say which they have not.
      const givenUp = this.#replayed ? undefined : this.#why
      const entry = task.mode !== 'run' ? NOT_RUN : givenUp ? { ...NOT_RUN, givenUp } : AGREED
      const each = tree.cases.get(task.id)
      if (task.type === 'test') {
        if (
          !results.enterTest(task.id, each || entry !== AGREED ? entry : (skip ?? NOT_RUN)) ||
          !each
        )
          return
        return this.#runCase(open, each, nextOf.get(each) ?? (open.left.size > 0 ? 'folder' : null))
      }
      if (!results.enterSuite(task.id, entry)) return
      results.suiteReady(AGREED)
      for (const child of childrenOf.get(task.id) ?? []) await visit(child)
      results.exitSuite(AGREED)
    }
    await visit(shapes[0] as TaskShape)
    await this.#replayed?.done
  }

  #startWorkers(open: OpenSession, cases: SessionCase[]): ReplayedCases {
    const { root, outputDir, tree } = this.#job
    const durations = readDurations(outputDir, root)
    return new ReplayedCases(open.workers, cases, {
      retry: retryOf(tree.config),
      last: open.left.size > 0 ? 'folder' : null,
      durationOf: (each) => findDuration(durations, each, root),
      whyStopped: () => this.#why,
      status: () => open.status,
      onOutput: (source, kind, lines) => this.#print(source, kind, lines),
      onFailedStart: (verdict) => this.#results.failFile(verdict),
    })
  }

  async #runCase(open: OpenSession, each: SessionCase, next: Next): Promise<void> {
    const results = this.#results
    let stop: Stop | undefined
    if (!this.#replayed) open.workers.first.queue.remove(each)
    const givenUp = await (this.#replayed ?? open.workers.first).run(each, {
      next,
      retry: retryOf(this.#job.tree.config),
      onFailedStart: (verdict) => results.failFile(verdict),
      onAttempt: async ({ verdict, startTime, willRetry, ...attempt }) => {
        stop = verdict.state === 'fail' ? undefined : attempt.stop
        results.endAttempt(verdict, startTime)
        if (verdict.state !== 'fail' || willRetry) return
        open.status = 1
        // `bail` may want the next case not to begin.
        await this.#job.reporter.flushed()
      },
    })
    if (results.current.type === 'test') results.abandonTest(givenUp?.why)
    this.#why ??= givenUp?.why
    if (givenUp?.failure) results.failFile(givenUp.failure)
    if (stop)
      results.failFile(
        verdictOf({
          kind: 'error',
          ranks: [],
          error: {
            name: 'Error',
            message: `pytest went no further, because ${describeStop(stop)}.`,
          },
        }),
      )
  }
}

/** Why a file that was collected fails all the same. */
function findRefusals(
  options: PytestOptions | undefined,
  { missedLines }: TaskTree,
  [file]: TaskShape[],
): Verdict[] {
  const messages = [
    ...missedLines.map((line) => `No test found in ${file?.name} in line ${line}`),
    ...(options?.values.setuponly
      ? [
          "Under --setup-only or --setup-plan, pytest does not run the body of any case. Take that out of pytest's arguments.",
        ]
      : []),
  ]
  return messages.map((message) => verdictOf(setupFault(message)))
}
