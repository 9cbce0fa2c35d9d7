// One collection from those of all ranks.

import { shapeOf } from '../../engine/schedule/tasks.ts'
import { compareCollections } from '../../engine/verdicts/collections.ts'
import { mergeOutcomes, verdictOf, withFailures } from '../../engine/verdicts/verdict.ts'
import type { Per } from '../../shared/options/types.ts'
import type {
  Collection,
  PytestCase,
  RankReport,
  RankWarning,
} from '../../shared/protocol/pytest.ts'
import type { Outcome, Verdict } from '../../shared/protocol/verdicts.ts'
import { groupBy, type NonEmpty } from '../../shared/ranks.ts'
import { messageOf } from '../../shared/text.ts'
import { readCase, readDefaultTimeout, type SessionCase } from './case-settings.ts'
import type { PytestPlan } from './plan.ts'
import type { RankStep } from './rank-step.ts'

/** What a report calls the one test of a module that has skipped itself. */
export const WHOLE_FILE = '(the whole file)'

/** A file, or a class in one, that failed to be collected or that skipped itself. */
export interface Collector {
  file: string
  verdict: Verdict
  /** By rank. None has any if the ranks only disagree. */
  reports: RankReport[][]
}

export interface MergedCollection {
  /** In rank 0's order, since parameters that come from a set are in another on each rank. */
  cases: SessionCase[]
  collectors: Collector[]
  deselected: string[]
}

export function withKeys(cases: PytestCase[]): (PytestCase & { key: string })[] {
  const counts = new Map<string, number>()
  return cases.map((each) => {
    const count = counts.get(each.nodeId) ?? 0
    counts.set(each.nodeId, count + 1)
    return { ...each, key: `${count} ${each.nodeId}` }
  })
}

function mergeCollectors(collections: Collection[], steps: RankStep[], per: Per): Collector[] {
  const all = collections.flatMap(({ reports }, rank) =>
    reports.map((report) => ({ rank, report })),
  )
  return groupBy(all, ({ report }) => report.data.nodeid).map((alike) => {
    const reports = collections.map((_, rank) =>
      alike.flatMap((each) => (each.rank === rank ? each.report : [])),
    )
    const outcomes = reports.map(([report], rank): Outcome => {
      const error = steps[rank]?.errors[report?.failure ?? -1]
      if (error) return { state: 'fail', errors: [error] }
      return report
        ? { state: 'skip', errors: [], note: report.text }
        : { state: 'pass', errors: [] }
    })
    const verdict = mergeOutcomes({
      worldSize: steps.length,
      outcomes: new Map(outcomes.entries()),
      faults: [],
    })
    // A pytest that runs once is no rank.
    const own =
      per === 'node' && withFailures(verdict.failures.map((each) => ({ ...each, ranks: [] })))
    return { file: alike[0].report.file, verdict: { ...verdict, ...own }, reports }
  })
}

/** For each file in which some rank has a case that another lacks. */
function findDifferences(byRank: (PytestCase & { key: string })[][]): Collector[] {
  const keys = byRank.map((cases) => new Set(cases.map(({ key }) => key)))
  const odd = byRank.flatMap((cases, rank) =>
    cases.flatMap((each) => (keys.every((own) => own.has(each.key)) ? [] : { ...each, rank })),
  )
  return groupBy(odd, ({ file }) => file).flatMap((cases) => {
    const shapes = byRank.map((_, rank) =>
      cases
        .filter((each) => each.rank === rank)
        .map(({ key, suites, name }) =>
          shapeOf({ id: key, type: 'test', name: [...suites, name].join('::') }),
        ),
    )
    const fault = compareCollections(shapes)
    return fault ? { file: cases[0].file, verdict: verdictOf(fault), reports: [] } : []
  })
}

export function refuseFile(file: string, error: unknown): Collector {
  const name = error instanceof Error ? error.name : 'Error'
  const verdict = verdictOf({
    kind: 'setup',
    ranks: [],
    error: { name, message: messageOf(error) },
  })
  return { file, verdict, reports: [] }
}

export function mergeCollections(
  collections: NonEmpty<Collection>,
  steps: RankStep[],
  { per, timeoutMs }: PytestPlan,
): MergedCollection {
  const byRank = collections.map(({ cases }) => withKeys(cases))
  const collectors = mergeCollectors(collections, steps, per)
  const differences = findDifferences(byRank)
  const unusable = new Set(differences.map(({ file }) => file))
  const hasFailed = (file: string): boolean =>
    collectors.some((each) => each.file === file && each.verdict.state === 'fail')
  collectors.push(...differences.filter(({ file }) => !hasFailed(file)))
  const cases = (byRank[0] ?? []).flatMap((each) => {
    try {
      return unusable.has(each.file)
        ? []
        : readCase(each, readDefaultTimeout(timeoutMs, collections[0]))
    } catch (error) {
      unusable.add(each.file)
      collectors.push(refuseFile(each.file, error))
      return []
    }
  })
  return {
    cases: cases.filter(({ file }) => !unusable.has(file)),
    collectors,
    deselected: collections[0].deselected,
  }
}

/** Each as often as the rank that has it most often. */
export function mergeWarnings(byRank: RankWarning[][]): RankWarning[] {
  const kept = new Map<string, RankWarning[]>()
  for (const alike of byRank.flatMap((own) => groupBy(own, (each) => JSON.stringify(each)))) {
    const key = JSON.stringify(alike[0])
    if (alike.length > (kept.get(key)?.length ?? 0)) kept.set(key, alike)
  }
  return [...kept.values()].flat()
}
