import type { RunnerTask, RunnerTestCase, RunnerTestFile } from 'vitest'
import type { RetryPolicy, TaskShape } from '../../shared/protocol/verdicts.ts'

/** `task` first, and every suite before its contents. */
export function flatten(task: RunnerTask): RunnerTask[] {
  return task.type === 'suite' ? [task, ...task.tasks.flatMap(flatten)] : [task]
}

export function parentOf(task: RunnerTask): RunnerTask['suite'] {
  return task === task.file ? undefined : (task.suite ?? task.file)
}

/** The suites around a task, from the innermost to the file. */
export function ancestorsOf(task: RunnerTask): NonNullable<RunnerTask['suite']>[] {
  const parent = parentOf(task)
  return parent ? [parent, ...ancestorsOf(parent)] : []
}

export function isRunnable({ mode }: RunnerTask): boolean {
  return mode === 'run' || mode === 'queued'
}

function retryPolicy(retry: RunnerTestCase['retry']): RetryPolicy {
  if (typeof retry !== 'object') return { count: retry ?? 0, delay: 0 }
  const { count = 0, delay = 0, condition } = retry
  if (condition instanceof RegExp) return { count, delay, condition }
  return { count, delay, ...(condition && count > 0 && { isConditionIgnored: true }) }
}

/** What the user wrote, which Vitest rewrites before the collection ends. */
export interface AsWritten {
  /** The tasks marked `only`. */
  focused: WeakSet<RunnerTask>
  retries: WeakMap<RunnerTask, RunnerTestCase['retry']>
}

export function describeTasks(file: RunnerTestFile, { focused, retries }: AsWritten): TaskShape[] {
  return flatten(file).map((task) => {
    const test = task.type === 'test' ? task : undefined
    return {
      id: task.id,
      parent: parentOf(task)?.id,
      type: task.type,
      name: task.name,
      mode: isRunnable(task) ? 'run' : task.mode === 'todo' ? 'todo' : 'skip',
      only: focused.has(task),
      fails: Boolean(test?.fails),
      shuffle: !test && Boolean(task.shuffle),
      retry: retryPolicy(retries.get(task) ?? test?.retry),
      repeats: test?.repeats ?? 0,
      ...(Reflect.get(task.meta, 'races') === false && { forbidsDelays: true }),
      tags: task.tags ?? [],
    }
  })
}
