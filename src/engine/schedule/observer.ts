import type { Stream } from '../../shared/process/process-tree.ts'
import type { WorldFacts } from '../../shared/protocol/facts.ts'
import type { HookName } from '../../shared/protocol/messages/lifecycle.ts'
import type { TaskResult, TaskShape } from '../../shared/protocol/verdicts.ts'

/** Hears of one file's run. Each task starts and finishes once, however often the ranks restart. */
export interface FileObserver {
  worldStarted(world: WorldFacts): void
  collected(tasks: TaskShape[]): void
  started(task: TaskShape, result: TaskResult): void
  retried(task: TaskShape, result: TaskResult): void
  /** `isInSkippedSuite`: nothing of its suite ran, and it was not announced as started. */
  finished(task: TaskShape, result: TaskResult, isInSkippedSuite: boolean): void
  hook(task: TaskShape, hook: HookName, edge: 'start' | 'end'): void
  /** `source` is a rank, or the name of a process that is none. */
  output(
    task: TaskShape,
    source: number | string,
    stream: Stream,
    text: string,
    origin?: string,
  ): void
  /** Resolves once everything so far has been reported, and `bail` has had its say. */
  flushed(): Promise<void>
}
