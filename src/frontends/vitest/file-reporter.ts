import { relative } from 'node:path'
import type { RunnerTask, RunnerTaskResultPack, RunnerTestFile } from 'vitest'
import type { TestProject } from 'vitest/node'
import type { FileRecord } from '../../engine/report/file-record.ts'
import type { FileObserver } from '../../engine/schedule/observer.ts'
import { labelLines } from '../../engine/schedule/output-budget.ts'
import { shapeOf } from '../../engine/schedule/tasks.ts'
import { maskData, maskText } from '../../shared/known-secrets.ts'
import type { Stream } from '../../shared/process/process-tree.ts'
import type { WorldFacts } from '../../shared/protocol/facts.ts'
import type { HookName } from '../../shared/protocol/messages/lifecycle.ts'
import type { TaskResult, TaskShape } from '../../shared/protocol/verdicts.ts'
import { isPytestFile, PythonFiles } from './pytest/python-files.ts'
import type { Relay } from './relay.ts'
import { toVitestMeta, toVitestResult } from './task-results.ts'

/** The file as Vitest would queue it. A rank may die before it can say anything. */
function queuedFile(project: TestProject, filepath: string): RunnerTestFile {
  const name = relative(project.config.root, filepath)
  const { taskId: id } = project.createSpecification(filepath)
  const file = {
    id,
    name,
    fullName: name,
    filepath,
    type: 'suite',
    mode: 'queued',
    tasks: [],
    meta: {},
    projectName: project.name,
    pool: 'nccl',
  }
  return Object.assign(file, { file }) as unknown as RunnerTestFile
}

/** Tells Vitest of one file's run, in the words that a single worker would use. */
export class FileReporter implements FileObserver {
  readonly shape: TaskShape
  /** pytest's `-x` or `--maxfail`. */
  maxfail = 0

  readonly #relay: Relay
  readonly #project: TestProject
  /** None when tests are only being listed. */
  readonly #record: FileRecord | undefined
  readonly #isListing: boolean
  readonly #tasks = new Map<string, RunnerTask>()
  #file: RunnerTestFile
  /** Rank 0's tree, which counts only once every rank has collected. */
  #offered: RunnerTestFile | undefined
  #world: WorldFacts | undefined
  #isCollected = false
  #sent: Promise<void> = Promise.resolve()

  constructor(
    relay: Relay,
    project: TestProject,
    filepath: string,
    record: FileRecord | undefined,
  ) {
    this.#relay = relay
    this.#project = project
    this.#record = record
    this.#isListing = !record
    this.#file = queuedFile(project, filepath)
    const { id, name } = this.#file
    this.shape = shapeOf({ id, name, type: 'suite' })
    if (isPytestFile(filepath)) PythonFiles.of(project.vitest).onStart(filepath)
    this.#send('onQueued', this.#file)
  }

  worldSize(): number {
    return this.#world?.size ?? 1
  }

  onCollected(file: RunnerTestFile): void {
    this.#offered = file
  }

  worldStarted(world: WorldFacts): void {
    this.#world = world
    this.#record?.addWorld(world)
  }

  /** For a pytest file, which has no runner to make its tasks. */
  growFile<Tree>(grow: (file: RunnerTestFile) => Tree): Tree {
    this.#offered = queuedFile(this.#project, this.#file.filepath)
    return grow(this.#offered)
  }

  /** The modules of the project that a pytest file has imported. */
  addImports(modules: string[]): void {
    PythonFiles.of(this.#project.vitest).addImports(this.#file.filepath, modules)
  }

  collected(tasks: TaskShape[]): void {
    if (tasks.length > 1) PythonFiles.of(this.#project.vitest).onCollected(this.#file.filepath)
    this.#record?.addTasks(tasks)
    this.#file = this.#offered ?? this.#file
    this.#announceTasks(new Set(tasks.flatMap(({ id, leftOut }) => (leftOut ? id : []))))
  }

  #announceTasks(leftOut?: ReadonlySet<string>): void {
    if (this.#isCollected) return
    this.#isCollected = true
    const index = (task: RunnerTask): void => {
      this.#tasks.set(task.id, task)
      // A case's name has its parameters.
      for (const key of task === this.#file ? [] : (['name', 'fullName', 'fullTestName'] as const))
        task[key] &&= maskText(task[key])
      if (leftOut?.has(task.id)) task.mode = 'skip'
      if (task.type === 'suite') task.tasks.forEach(index)
    }
    index(this.#file)
    if (this.#file.mode === 'queued') this.#file.mode = 'run'
    this.#send('onCollected', [this.#file])
  }

  started(task: TaskShape, result: TaskResult): void {
    this.#record?.addStart(task)
    if (!this.#isListing) this.#update(task, result, `${task.type}-prepare`)
  }

  retried(task: TaskShape, result: TaskResult): void {
    this.#update(task, result, 'test-retried')
  }

  finished(task: TaskShape, result: TaskResult, isInSkippedSuite: boolean): void {
    if (this.#isListing && result.state !== 'fail') return
    this.#record?.addResult(task, result)
    // Vitest announces the contents of a skipped suite by itself.
    this.#update(task, result, isInSkippedSuite ? undefined : `${task.type}-finished`)
    if (task.type === 'test' && result.state === 'fail') this.#then(() => this.#applyBail())
  }

  hook({ id }: TaskShape, hook: HookName, edge: 'start' | 'end'): void {
    this.#send(
      'onTaskUpdate',
      [],
      [[id, `${hook.startsWith('before') ? 'before' : 'after'}-hook-${edge}`, undefined]],
    )
  }

  output(
    { id }: TaskShape,
    source: number | string,
    type: Stream,
    text: string,
    origin?: string,
  ): void {
    const content = labelLines(text, source)
    this.#record?.addOutput(id, source, text)
    this.#send('onUserConsoleLog', {
      type,
      content,
      taskId: id,
      time: Date.now(),
      size: content.length,
      origin,
    })
  }

  flushed(): Promise<void> {
    return this.#sent
  }

  #update(task: TaskShape, result: TaskResult, event: string | undefined): void {
    this.#announceTasks()
    const { vitest } = this.#project
    if (isPytestFile(this.#file.filepath) && result.errors.length > 0)
      this.#then(() =>
        PythonFiles.of(vitest).prepareFrames(this.#project, this.#file.filepath, result.errors),
      )
    const meta = toVitestMeta(task, result, this.#tasks.get(task.id)?.meta)
    const pack: RunnerTaskResultPack = [task.id, toVitestResult(task, result), meta]
    this.#send('onTaskUpdate', [maskData(pack)], event ? [[task.id, event, undefined]] : [])
  }

  #applyBail(): void {
    const { vitest, serializedConfig } = this.#project
    const bail = serializedConfig.bail || this.maxfail
    if (bail && vitest.state.getCountOfFailedTests() >= bail)
      void vitest.cancelCurrentRun('test-failure')
  }

  #send(method: string, ...parameters: unknown[]): void {
    this.#then(() => this.#relay.call(method, ...parameters))
  }

  /** One at a time, so that a slow reporter still sees events in order. */
  #then(step: () => unknown): void {
    this.#sent = this.#sent.then(step).then(
      () => {},
      (error: unknown) => this.#project.vitest.state.catchError(error, 'Unhandled Reporter Error'),
    )
  }
}
