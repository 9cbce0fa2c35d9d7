import { groupBy } from '../../shared/ranks.ts'
import { firstLine } from '../../shared/text.ts'
import { errorsOfCase, titleOfCase } from '../verdicts/program-cases.ts'
import { type CauseGroup, groupByCause } from './causes.ts'
import { type Change, findChanges, ofRuns, ofTest, ofWorld, worldOf } from './circumstances.ts'
import { identify } from './digest.ts'
import type { Failure, Report, ReportedTest } from './types.ts'

export interface VerdictChange extends Pick<Failure, 'project' | 'file' | 'name'> {
  /** A state, or `'absent'`, `'not run'` or, outside tests, `'no failure'`. */
  good: string
  bad: string
  /** The first line of the error, on the side that failed. */
  error: string | null
}

export interface Diff {
  tests: VerdictChange[]
  /** Of the failures that the good run lacks, as the bad run's own summary groups them. */
  causes: (Omit<CauseGroup, 'failures'> & { count: number })[]
  changes: Change[]
}

type Pair<Entry> = [good: Entry | undefined, bad: Entry | undefined]

/** Tests may share a name, and are then matched in order. */
function pairBy<Entry>(pairs: Pair<Entry>[], keyOf: (entry: Entry) => string): Pair<Entry>[] {
  const lone = pairs.filter(([good, bad]) => !good || !bad)
  const matched = groupBy(lone, ([good, bad]) => keyOf((good ?? bad) as Entry)).flatMap((group) => {
    const [goods, bads] = [
      group.flatMap(([good]) => good ?? []),
      group.flatMap(([, bad]) => bad ?? []),
    ]
    return Array.from(
      { length: Math.max(goods.length, bads.length) },
      (_, index): Pair<Entry> => [goods[index], bads[index]],
    )
  })
  return [...pairs.filter(([good, bad]) => good && bad), ...matched]
}

/** By project if possible, and then by file and name alone: two projects of a matrix can be compared. */
function pairUp<Entry extends Failure>(good: Entry[], bad: Entry[]): Pair<Entry>[] {
  const lone = [
    ...good.map((entry): Pair<Entry> => [entry, undefined]),
    ...bad.map((entry): Pair<Entry> => [undefined, entry]),
  ]
  return pairBy(pairBy(lone, identify), (entry) => identify({ ...entry, project: '' }))
}

function describeChange([good, bad]: Pair<Failure>, states: [string, string]): VerdictChange {
  const { project, file, name } = (bad ?? good) as Failure
  const error = (states[1] === 'fail' ? bad : states[0] === 'fail' ? good : undefined)?.errors[0]
  return {
    project,
    file,
    name,
    good: states[0],
    bad: states[1],
    error: error ? `${error.name}: ${firstLine(error.message)}` : null,
  }
}

function changedCases(good: ReportedTest, bad: ReportedTest): VerdictChange[] {
  const states = new Map(good.cases.map((each) => [titleOfCase(each), each.state]))
  return bad.cases.flatMap((each) => {
    const before = states.get(titleOfCase(each)) ?? 'absent'
    const error = each.state === 'fail' ? firstLine(errorsOfCase(each)[0]?.[0].message ?? '') : null
    const name = `${bad.name} > ${titleOfCase(each)}`
    return before === each.state
      ? []
      : { project: bad.project, file: bad.file, name, good: before, bad: each.state, error }
  })
}

function changedVerdicts(good: Report, bad: Report, pairs: Pair<ReportedTest>[]): VerdictChange[] {
  const [goodNotRun, badNotRun] = [good, bad].map(({ notRun }) => new Set(notRun.map(identify)))
  const tests = pairs.flatMap(([before, after]) => {
    const key = identify((before ?? after) as ReportedTest)
    const states: [string, string] = [
      before?.state ?? (goodNotRun?.has(key) ? 'not run' : 'absent'),
      after?.state ?? (badNotRun?.has(key) ? 'not run' : 'absent'),
    ]
    const own = states[0] === states[1] ? [] : [describeChange([before, after], states)]
    return [...own, ...(before && after ? changedCases(before, after) : [])]
  })
  const outside = pairUp(good.errors, bad.errors).flatMap(([before, after]) =>
    before && after
      ? []
      : describeChange([before, after], before ? ['fail', 'no failure'] : ['no failure', 'fail']),
  )
  return [...outside, ...tests].sort(
    (left, right) => Number(right.bad === 'fail') - Number(left.bad === 'fail'),
  )
}

function changedWorlds(good: Report, bad: Report, pairs: Pair<ReportedTest>[]): Change[] {
  const shared = pairs.filter(
    ([before, after]) => (before?.world ?? -1) >= 0 && (after?.world ?? -1) >= 0,
  )
  const ids = groupBy(
    shared.map(([before, after]) => [before?.world ?? null, after?.world ?? null] as const),
    String,
  ).map(([first]) => first)
  // A file that fails as it loads has no tests to pair.
  const fallback = [
    good.worlds[0]?.id ?? null,
    bad.errors[0]?.world ?? bad.worlds[0]?.id ?? null,
  ] as const
  return (ids.length > 0 ? ids : [fallback]).flatMap(([goodId, badId]) => {
    const [before, after] = [worldOf(good, goodId), worldOf(bad, badId)]
    return before && after ? findChanges(ofWorld(before), ofWorld(after)) : []
  })
}

/** Many groups change in the same way, and are then named together. */
function foldGroups(changes: Change[]): Change[] {
  const subjectOf = ({ fact }: Change): string => fact.replace(/ of group .*/s, '')
  return groupBy(changes, (change) =>
    JSON.stringify([subjectOf(change), change.good, change.bad]),
  ).map((group) => {
    const others = new Set(group.map(({ fact }) => fact)).size - 1
    return { ...group[0], fact: `${group[0].fact}${others > 0 ? ` and ${others} more` : ''}` }
  })
}

function newCauses(good: Report, bad: Report, pairs: Pair<ReportedTest>[]): Diff['causes'] {
  const failures = [
    ...pairUp(good.errors, bad.errors).flatMap(([before, after]) => (before ? [] : (after ?? []))),
    ...pairs.flatMap(([before, after]) =>
      after?.state === 'fail' && before?.state !== 'fail' ? after : [],
    ),
  ]
  return groupByCause(failures).map(({ failures: { length: count }, ...cause }) => ({
    ...cause,
    count,
  }))
}

export function diffReports(good: Report, bad: Report): Diff {
  const pairs = pairUp(good.tests, bad.tests)
  const changes = [
    ...changedWorlds(good, bad, pairs),
    ...pairs.flatMap(([before, after]) =>
      before && after ? findChanges(ofTest(before), ofTest(after)) : [],
    ),
    ...findChanges(ofRuns(good.runs), ofRuns(bad.runs)),
  ]
  return {
    tests: changedVerdicts(good, bad, pairs),
    causes: newCauses(good, bad, pairs),
    changes: foldGroups(changes),
  }
}
