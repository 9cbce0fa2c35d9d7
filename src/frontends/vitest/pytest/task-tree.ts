// A pytest file's cases as Vitest's tasks, chosen and ordered as Vitest's runner would.

import { createHash } from 'node:crypto'
import type { RunnerTask, RunnerTestFile, RunnerTestSuite } from 'vitest'
import { retryPolicyOf, type SessionCase } from '../../../drivers/pytest/case-settings.ts'
import { WHOLE_FILE } from '../../../drivers/pytest/collections.ts'
import { shapeOf } from '../../../engine/schedule/tasks.ts'
import type { RetryPolicy, TaskShape } from '../../../shared/protocol/verdicts.ts'
import type { FilesRequest, StartRequest } from '../start-message.ts'
import { readTagsFilter } from './tags-filter.ts'

/** What Vitest asks of one file. Only Vitest 5 has `testNames`. */
export type FileFilters = FilesRequest['context']['files'][number] & { testNames?: string[] }

export interface TreeSetting {
  filters: FileFilters
  config: StartRequest['context']['config']
  /** Between a suite's name and its test's, for `-t`. */
  separator: string
  /** For shuffling. */
  seed: number
}

export interface TaskTree {
  /** The file first, and every suite before its contents. */
  shapes: TaskShape[]
  /** By the id of its test. */
  cases: Map<string, SessionCase>
  /** The lines that were asked for, and on which no case is. */
  missedLines: number[]
}

export function retryOf({ retry }: TreeSetting['config']): RetryPolicy {
  if (typeof retry !== 'object') return { count: retry ?? 0, delay: 0 }
  const { count = 0, delay = 0, condition } = retry
  return { count, delay, ...(condition instanceof RegExp && { condition }) }
}

function shuffled(cases: SessionCase[], seed: number): SessionCase[] {
  const hashOf = (names: string[]): string =>
    createHash('sha256').update(`${seed} ${names.join()}`).digest('hex')
  // The cases of a class stay together.
  const keyOf = ({ suites, name }: SessionCase): string =>
    [...suites, name].map((_, depth, names) => hashOf(names.slice(0, depth + 1))).join()
  return cases
    .map((each) => ({ each, key: keyOf(each) }))
    .sort((left, right) => (left.key < right.key ? -1 : 1))
    .map(({ each }) => each)
}

function chooser({
  filters,
  config,
  separator,
}: TreeSetting): (each: SessionCase, id: string) => boolean {
  const {
    testLocations = [],
    testIds,
    testNames,
    testNamePattern = config.testNamePattern,
  } = filters
  const tagFilters = (filters.testTagsFilter ?? config.tagsFilter ?? []).map(readTagsFilter)
  return ({ suites, name, line, tags }, id) => {
    const fullName = [...suites, name].join(separator)
    return (
      (testLocations.length === 0 || testLocations.includes(line ?? 0)) &&
      (!testNamePattern || fullName.match(testNamePattern) !== null) &&
      (testIds?.includes(id) ?? true) &&
      (testNames?.includes(fullName) ?? true) &&
      tagFilters.every((filter) => filter(tags))
    )
  }
}

function addTask(
  file: RunnerTestFile,
  parent: RunnerTestSuite,
  own: Pick<RunnerTask, 'name' | 'type'> & object,
): RunnerTask {
  const fullTestName = parent === file ? own.name : `${parent.fullTestName} > ${own.name}`
  const task = {
    id: `${parent.id}_${parent.tasks.length}`,
    fullTestName,
    fullName: `${file.name} > ${fullTestName}`,
    mode: 'skip',
    meta: {},
    file,
    suite: parent === file ? undefined : parent,
    ...(own.type === 'test'
      ? { annotations: [], artifacts: [], benchmarks: [], timeout: 0 }
      : { tasks: [] }),
    ...own,
  } as RunnerTask
  parent.tasks.push(task)
  return task
}

/** Fills `file`. A class's cases need not be next to each other, and then its suite is opened again. */
export function growTree(
  file: RunnerTestFile,
  given: SessionCase[],
  isSkipped: boolean,
  setting: TreeSetting,
): TaskTree {
  const { config, filters, seed } = setting
  const { shuffle = false } = config.sequence
  const isChosen = chooser(setting)
  const shapes = new Map([
    [file.id, shapeOf({ id: file.id, name: file.name, type: 'suite', mode: 'skip', shuffle })],
  ])
  const cases = new Map<string, SessionCase>()
  const add = (
    parent: RunnerTestSuite,
    own: Parameters<typeof addTask>[2],
    rest?: Partial<TaskShape>,
  ): RunnerTask => {
    const task = addTask(file, parent, own)
    shapes.set(
      task.id,
      shapeOf({
        id: task.id,
        parent: parent.id,
        name: task.name,
        type: task.type,
        mode: 'skip',
        ...rest,
      }),
    )
    return task
  }
  const choose = (task: RunnerTask): void => {
    for (const each of [task, shapes.get(task.id) as TaskShape]) each.mode = 'run'
    if (task !== file) choose(task.suite ?? file)
  }
  file.mode = 'skip'
  for (const each of shuffle ? shuffled(given, seed) : given) {
    let parent: RunnerTestSuite = file
    for (const name of each.suites) {
      const last = parent.tasks.at(-1)
      parent = (
        last?.type === 'suite' && last.name === name ? last : add(parent, { name, type: 'suite' })
      ) as RunnerTestSuite
    }
    const { name, tags, line } = each
    const own = {
      name,
      type: 'test' as const,
      tags,
      location: line ? { line, column: 1 } : undefined,
    }
    const task = add(parent, own, { tags, retry: retryPolicyOf(each, retryOf(config)) })
    cases.set(task.id, each)
    if (isChosen(each, task.id)) choose(task)
  }
  if (isSkipped) choose(add(file, { name: WHOLE_FILE, type: 'test' }))
  const missedLines = (filters.testLocations ?? []).filter(
    (line) => !given.some((each) => each.line === line),
  )
  return { shapes: [...shapes.values()], cases, missedLines }
}
