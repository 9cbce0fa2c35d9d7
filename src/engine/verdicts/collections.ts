import type { Fault, TaskShape } from '../../shared/protocol/verdicts.ts'
import { groupBy, minorityRanks, nameRanks, ranksOf } from '../../shared/ranks.ts'
import { indentedTable } from '../../shared/text.ts'

/** One line for a task. `skip` is left out: a rank may skip alone. */
function describeShape(task: TaskShape | undefined): string {
  if (!task) return 'nothing more'
  const { count, condition } = task.retry
  const flags = [
    task.only && 'only',
    task.mode === 'todo' && 'todo',
    task.fails && 'fails',
    task.shuffle && 'shuffle',
    count > 0 && `retry ${count}${condition ? ` on ${condition}` : ''}`,
    task.repeats > 0 && `repeats ${task.repeats}`,
    task.tags.length > 0 && `tags ${task.tags.join(' ')}`,
  ].filter(Boolean)
  return `${task.type} ${JSON.stringify(task.name)}${flags.length > 0 ? ` (${flags.join(', ')})` : ''}`
}

function firstDifference(lists: readonly (readonly TaskShape[])[]): number | undefined {
  const longest = Math.max(...lists.map(({ length }) => length))
  for (let index = 0; index < longest; index++) {
    const keys = lists.map((list) => `${list[index]?.id} ${describeShape(list[index])}`)
    if (keys.some((key) => key !== keys[0])) return index
  }
  return undefined
}

function table(
  lists: readonly (readonly TaskShape[] | undefined)[],
  names: string[],
  index: number,
): string {
  const rows = lists.map((list = [], row) => {
    const parent = list.find(({ id }) => id === list[index]?.parent)
    const place = parent?.parent === undefined ? '' : ` in suite ${JSON.stringify(parent.name)}`
    return [names[row] ?? '', describeShape(list[index]) + place]
  })
  return indentedTable(rows)
}

function collectionFault(ranks: number[], message: string): Fault {
  return { kind: 'setup', ranks, error: { name: 'CollectionError', message } }
}

/** The first place where the ranks collected different things. */
export function compareCollections(byRank: readonly (readonly TaskShape[])[]): Fault | undefined {
  const index = firstDifference(byRank)
  if (index === undefined) return undefined
  const buckets = groupBy(
    byRank.map((tasks, rank) => ({ rank, tasks })),
    ({ tasks }) => `${tasks[index]?.id} ${describeShape(tasks[index])}`,
  )
  const difference = table(
    buckets.map(([{ tasks }]) => tasks),
    buckets.map((bucket) => nameRanks(ranksOf(bucket))),
    index,
  )
  return collectionFault(
    minorityRanks(buckets),
    `The ranks collected different tests. The first difference:\n${difference}\n` +
      'Define the same tests on every rank, and branch on the rank inside them.',
  )
}

/** Fresh ranks pick up by position, so they must find what the first ones found. */
export function compareWithFirstCollection(
  first: readonly TaskShape[],
  fresh: readonly TaskShape[],
): Fault | undefined {
  const index = firstDifference([first, fresh])
  if (index === undefined) return undefined
  return collectionFault(
    [],
    `After a restart the ranks collected different tests, so the rest were not run. The first difference:\n${table([first, fresh], ['before', 'after'], index)}\n` +
      'The names and order of tests must not depend on time, chance or earlier runs.',
  )
}
