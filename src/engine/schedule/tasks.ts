import type { TaskShape } from '../../shared/protocol/verdicts.ts'

/** A task that runs once, unless `task` says otherwise. */
export function shapeOf(
  task: Pick<TaskShape, 'id' | 'name' | 'type'> & Partial<TaskShape>,
): TaskShape {
  return {
    mode: 'run',
    only: false,
    fails: false,
    shuffle: false,
    retry: { count: 0, delay: 0 },
    repeats: 0,
    tags: [],
    ...task,
  }
}
