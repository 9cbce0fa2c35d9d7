// One list of pytest's reports from those of all ranks, which says what the verdict does.

import { isDeepStrictEqual } from 'node:util'
import type { Attempted } from '../../drivers/pytest/attempt.ts'
import type { SessionCase } from '../../drivers/pytest/case-settings.ts'
import type { Collector } from '../../drivers/pytest/collections.ts'
import { RAISED_BY, type RaisedBy, type RankStep } from '../../drivers/pytest/rank-step.ts'
import type { Per } from '../../shared/options/types.ts'
import type { RankReport, SerializedReport } from '../../shared/protocol/pytest.ts'
import type { Fault, Verdict } from '../../shared/protocol/verdicts.ts'
import { nameRanks, type NonEmpty } from '../../shared/ranks.ts'
import { describeAlone, describeFault, frame, headlineOf, labelOf } from './failure-text.ts'
import { mergeSections, type Section } from './sections.ts'

/** What `pytest_report_teststatus` said of a report in its rank. It no longer holds once the outcome has changed. */
const STATUS = 'nccl_status'

interface Source {
  fault: Fault
  rank: number
  report: RankReport
}

/** The reports in which the ranks told of these faults, for those that have one. */
function findSources({ failures }: Verdict, byRank: RankReport[][]): Source[] {
  return failures.flatMap((fault) => {
    const { rank = -1, failure } = (Reflect.get(fault.error, RAISED_BY) ?? {}) as Partial<RaisedBy>
    const report = byRank[rank]?.find((each) => each.failure === failure)
    return report ? { fault, rank, report } : []
  })
}

function withOutcome(
  report: SerializedReport,
  outcome: string,
  longrepr: unknown,
): SerializedReport {
  return { ...report, [STATUS]: undefined, wasxfail: undefined, outcome, longrepr }
}

/**
 * The reports of the first rank that has one for a fault, led by the verdict's first fault. Faults that
 * those reports do not show follow the first failed one. `fail` makes a report fail, if none does.
 */
function describeFailure(
  verdict: Verdict,
  byRank: RankReport[][],
  shown: number,
  fail: (reports: SerializedReport[], longrepr: unknown) => SerializedReport[],
): SerializedReport[] {
  const [lead] = verdict.failures as NonEmpty<Fault>
  const sources = findSources(verdict, byRank)
  const own = sources.filter(({ rank }) => rank === shown)
  const others = verdict.failures
    .filter((fault) => fault !== lead && !own.some((each) => each.fault === fault))
    .map((fault): Section => {
      const text = sources.find((each) => each.fault === fault)?.report.text
      return [
        `Also failed${fault.ranks.length > 0 ? ` on ${nameRanks(fault.ranks)}` : ''}`,
        text ?? describeFault(fault),
      ]
    })
  const reports = byRank[shown] ?? []
  const failed = reports.filter(({ data }) => data.outcome === 'failed')
  const first = own.find(({ fault }) => fault === lead)?.report ?? own[0]?.report ?? failed[0]
  if (!first)
    return fail(
      reports.map(({ data }) => data),
      describeAlone(lead, others),
    )
  return reports.map((report) => {
    const { fault } = own.find((each) => each.report === report) ?? {}
    const isLed = report === first && fault !== lead
    if (!fault && !isLed) return report.data
    const framing = {
      label: labelOf(fault?.ranks ?? []),
      isOfSome: fault?.ranks.length !== byRank.length,
      lead: isLed ? describeFault(lead) : (fault?.evidence ?? []).join('\n'),
      others: report === first ? others : [],
    }
    return {
      ...report.data,
      longrepr: frame(report.data.longrepr, framing, isLed ? headlineOf(lead) : undefined),
    }
  })
}

function blankReport({ nodeId, location }: SessionCase, when: string): SerializedReport {
  return {
    $report_type: 'TestReport',
    nodeid: nodeId,
    location,
    keywords: {},
    outcome: 'passed',
    longrepr: null,
    when,
    user_properties: [],
    sections: [],
    duration: 0,
  }
}

function isPhase({ $report_type: type, when }: SerializedReport, phase: string): boolean {
  return type === 'TestReport' && when === phase
}

/** A rank that was killed has not reported every phase. */
function complete(each: SessionCase, reports: SerializedReport[]): SerializedReport[] {
  const unless = (phase: string): SerializedReport[] =>
    reports.some((report) => isPhase(report, phase)) ? [] : [blankReport(each, phase)]
  return [...unless('setup'), ...reports, ...unless('teardown')]
}

/** Gives the case's body this outcome. */
function overrule(
  each: SessionCase,
  reports: SerializedReport[],
  outcome: string,
  longrepr: unknown,
  seconds: number,
): SerializedReport[] {
  const call = reports.find((report) => isPhase(report, 'call')) ?? {
    ...blankReport(each, 'call'),
    duration: seconds,
  }
  const rest = reports
    .filter((report) => report !== call)
    .map((report) => (report.outcome === 'passed' ? report : withOutcome(report, 'passed', null)))
  const isLast = (report: SerializedReport): boolean => isPhase(report, 'teardown')
  return [
    ...rest.filter((report) => !isLast(report)),
    withOutcome(call, outcome, longrepr),
    ...rest.filter(isLast),
  ]
}

/** The rank whose reports stand for all. A rank that only waited has no say. */
function chooseRank(verdict: Verdict, byRank: RankReport[][], steps: RankStep[]): number {
  if (verdict.state !== 'fail')
    return Math.max(
      0,
      steps.findIndex(({ outcome }) => outcome?.state === verdict.state),
    )
  const raising = findSources(verdict, byRank)[0]?.rank
  return raising ?? (steps.length === 1 ? 0 : steps.findIndex(({ errors }) => errors.length === 0))
}

function describeOutcome(
  each: SessionCase,
  { verdict, steps }: Attempted,
  byRank: RankReport[][],
  shown: number,
): SerializedReport[] {
  const seconds = verdict.durationMs / 1000
  const reports = (byRank[shown] ?? []).map(({ data }) => data)
  if (verdict.state === 'fail')
    return complete(
      each,
      describeFailure(verdict, byRank, shown, (own, longrepr) =>
        overrule(each, own, 'failed', longrepr, seconds),
      ),
    )
  const isUnanimous = steps.every(({ outcome }) => outcome?.state === verdict.state)
  if (isUnanimous) return reports
  const [file, line] = each.location
  if (steps[shown]?.outcome?.state !== 'skip')
    return overrule(
      each,
      reports,
      'skipped',
      [file, Number(line) + 1, `Skipped: ${verdict.note}`],
      seconds,
    )
  return reports.map((report) => {
    if (report.outcome !== 'skipped') return report
    if (!Array.isArray(report.longrepr)) return { ...report, wasxfail: verdict.note }
    return { ...report, longrepr: [...report.longrepr.slice(0, 2), `Skipped: ${verdict.note}`] }
  })
}

/** A phase takes as long as its slowest rank, and has the properties and the output of all. */
function addOtherRanks(
  report: SerializedReport,
  { steps, captured, verdict }: Attempted,
  per: Per,
): SerializedReport {
  const peers = steps.map(
    ({ result }) => result?.reports.find(({ data }) => isPhase(data, report.when as string))?.data,
  )
  // Sections add up from phase to phase, so the last report has them all.
  const sections = steps.map(
    ({ result }, rank) =>
      (result && (peers[rank] ?? result.reports.at(-1)?.data)?.sections) as Section[] | undefined,
  )
  const hasOutput = report.when !== 'setup' || report.outcome !== 'passed'
  const properties = [report, ...peers].flatMap(
    (each) => (each?.user_properties ?? []) as unknown[],
  )
  const own = (report.user_properties as unknown[]).length
  return {
    ...report,
    duration: Math.max(...[report, ...peers].map((each) => Number(each?.duration ?? 0))),
    user_properties: properties.filter(
      (each, index) =>
        index < own || properties.findIndex((other) => isDeepStrictEqual(other, each)) === index,
    ),
    sections: mergeSections(sections, hasOutput ? captured : [], {
      per,
      culprits: verdict.cause?.ranks ?? [],
    }),
  }
}

/** `showsCaptured`: what children printed has not been shown as it came. */
export function mergeCaseReports(
  each: SessionCase,
  attempt: Attempted,
  per: Per,
  showsCaptured: boolean,
  attempts: number,
): SerializedReport[] {
  const { verdict, steps, willRetry } = attempt
  const byRank = steps.map(({ result, earlyReports }) => result?.reports ?? earlyReports)
  const captured = attempt.captured.filter(({ kind }) => showsCaptured || kind === 'records')
  const reports = describeOutcome(each, attempt, byRank, chooseRank(verdict, byRank, steps)).map(
    (report) =>
      report.$report_type === 'TestReport'
        ? addOtherRanks(report, { ...attempt, captured }, per)
        : report,
  )
  // pytest's JUnit file would otherwise not show that a pass took a retry.
  const count = (report: SerializedReport): SerializedReport => ({
    ...report,
    user_properties: [...(report.user_properties as unknown[]), ['nccl.attempts', attempts]],
  })
  if (!willRetry) return attempts > 1 ? reports.map(count) : reports
  // As under pytest-rerunfailures, the attempt shows up to its first failure, which counts as a rerun.
  const failed = reports.findIndex(({ outcome }) => outcome === 'failed')
  const report = reports[failed] as SerializedReport
  return [...reports.slice(0, failed), withOutcome(report, 'rerun', report.longrepr)]
}

/** `nodeId` is for a failure of which no rank has a report. */
export function mergeCollectorReports(
  { verdict, reports }: Pick<Collector, 'verdict' | 'reports'>,
  nodeId: string,
): SerializedReport[] {
  if (verdict.state !== 'fail')
    return reports
      .flat()
      .slice(0, 1)
      .map(({ data }) => data)
  const blank = { $report_type: 'CollectReport', nodeid: nodeId, result: null, sections: [] }
  const shown = findSources(verdict, reports)[0]?.rank ?? -1
  return describeFailure(verdict, reports, shown, (_, longrepr) => [
    withOutcome(blank, 'failed', longrepr),
  ])
}
