import type { LeftOut, TaskShape } from '../../shared/protocol/verdicts.ts'
import { groupBy } from '../../shared/ranks.ts'

/**
 * Marks the tests that `rule` leaves out, and the suites that then have nothing to run, whose hooks
 * would otherwise take a GPU. `tasks` has every suite before its contents.
 */
export function leaveOut(
  tasks: readonly TaskShape[],
  rule: (tags: readonly string[]) => LeftOut | undefined,
): TaskShape[] {
  const marked = tasks.map((task) => ({ ...task }))
  const childrenOf = new Map(
    groupBy(marked, ({ parent }) => parent).map((children) => [children[0].parent, children]),
  )
  for (const task of marked.toReversed()) {
    if (task.mode !== 'run') continue
    const children = childrenOf.get(task.id) ?? []
    const isEmptied = children.every(({ mode }) => mode !== 'run')
    const leftOut =
      task.type === 'test'
        ? rule(task.tags)
        : isEmptied && children.find((child) => child.leftOut)?.leftOut
    if (leftOut) Object.assign(task, { mode: 'skip', leftOut })
  }
  return marked
}
