import type {
  CopyReport,
  CopyScene,
  LaunchFailure,
  LaunchOutcome,
  LoggedCalls,
  ProgramCase,
  ProgramLibrary,
} from '../../shared/protocol/programs.ts'
import { groupBy, nameRanks, ranksOf } from '../../shared/ranks.ts'
import { firstLine, indent, plural } from '../../shared/text.ts'
import type { CauseKind } from '../../shared/protocol/verdicts.ts'
import { type CallDifference, describeLastCalls, findCallDifference } from './calls.ts'
import { isEcho, mergeCases, mergeGroups, titleOfCase } from './merge.ts'
import { describeScenes, isWaiting, lineOf } from './stacks.ts'

const CASES_SHOWN = 5
const LONGEST_COMMAND = 80

export interface LaunchEvidence {
  command: string[]
  hasCases: boolean
  /** The library that the copies were made to load. */
  forced: ProgramLibrary | undefined
  /** Set if the time ran out. */
  timeoutMs: number | undefined
  reports: CopyReport[]
  scenes: CopyScene[]
  calls: LoggedCalls[]
}

/** `headline` follows the program's name. */
interface Finding {
  kind: CauseKind
  culprits: number[]
  headline: string
  details?: string[]
  isFatal?: boolean
}

export function hasFailed({ ending, wasStopped }: CopyReport): boolean {
  return !wasStopped && !(ending.how === 'exit' && ending.status === 0)
}

function describeEnding({ ending, wasStopped }: CopyReport): string {
  if (wasStopped || ending.how === 'killed' || ending.how === 'lost') return 'was stopped'
  if (ending.how === 'unrunnable') return `could not be run: ${ending.reason}`
  return ending.how === 'exit'
    ? `exited with status ${ending.status}`
    : `was killed by ${ending.signal}`
}

/** PyTorch often aborts on its way out after an exception, and a crash may also follow one that was handled. */
function lastWords({ traceback, lastOutput, ending }: CopyReport): string[] {
  if (traceback.length === 0) return lastOutput
  const end = lastOutput.findLastIndex((line) => line.endsWith(traceback.at(-1) ?? ''))
  return ending.how === 'exit' ? traceback : [...traceback, ...lastOutput.slice(end + 1)]
}

function findDeaths(failed: CopyReport[]): Finding[] {
  const headlineOf = (report: CopyReport): string =>
    `${describeEnding(report)}${report.traceback.length > 0 ? `${report.ending.how === 'exit' ? ':' : ', after'} ${report.traceback.at(-1)}` : ''}`
  return groupBy(failed, headlineOf).map((camp) => {
    const [first] = camp
    const { how } = first.ending
    return {
      kind: how === 'unrunnable' ? 'setup' : how === 'exit' ? 'exit' : 'crash',
      culprits: ranksOf(camp),
      headline: headlineOf(first),
      details: lastWords(first).length > 0 ? [indent(lastWords(first).join('\n'))] : [],
      isFatal: how === 'unrunnable',
    }
  })
}

function findFailedCases(cases: ProgramCase[]): Finding[] {
  const failed = cases.filter(({ state }) => state === 'fail')
  const blamed = ({ ranks }: ProgramCase): ProgramCase['ranks'] =>
    ranks.filter(({ state }) => state === 'fail')
  const [first] = failed
  if (!first) return []
  const lines = failed
    .slice(0, CASES_SHOWN)
    .map(
      (each) =>
        `${titleOfCase(each)} [${nameRanks(ranksOf(blamed(each)))}]: ${firstLine(blamed(each)[0]?.message ?? '')}`,
    )
  const rest = failed.length > CASES_SHOWN ? [`and ${failed.length - CASES_SHOWN} more`] : []
  const detail = blamed(first)[0]?.detail
  return [
    {
      kind: 'assertion',
      culprits: ranksOf(failed.flatMap(blamed)),
      headline: `failed ${failed.length} of ${plural(cases.length, 'case')}`,
      details: [
        indent([...lines, ...rest].join('\n')),
        ...(detail ? [`${titleOfCase(first)}:\n${indent(detail)}`] : []),
      ],
    },
  ]
}

function findStrayLibraries({ reports, forced }: LaunchEvidence): Finding[] {
  const stray = reports.filter(({ library }) => forced && library && library.path !== forced.path)
  return groupBy(stray, ({ library }) => library?.path).map((camp) => ({
    kind: 'backend',
    culprits: ranksOf(camp),
    headline: `loaded NCCL ${camp[0].library?.version} (${camp[0].library?.path || 'linked into it'}), and not the library option's ${forced?.version} (${forced?.path})`,
    details: ["Have it load libnccl.so.2 by that name, or pass library: 'own' to let it choose."],
    isFatal: true,
  }))
}

/** A program that said nothing against itself must still have run its cases. */
function findMissingCases({ reports, hasCases }: LaunchEvidence, cases: ProgramCase[]): Finding[] {
  const ended = reports.filter(({ ending, wasStopped }) => ending.how === 'exit' && !wasStopped)
  if (!hasCases || ended.length < reports.length) return []
  const unread = reports.filter((report) => typeof report.cases === 'string')
  const reason = unread[0]?.cases
  if (typeof reason === 'string')
    return [{ kind: 'error', culprits: ranksOf(unread), headline: reason, isFatal: true }]
  if (cases.some(({ state }) => state !== 'skip')) return []
  const headline = `executed no case${cases.length > 0 ? `: it skipped all ${cases.length}` : ''}`
  return [{ kind: 'error', culprits: ranksOf(reports), headline, isFatal: true }]
}

/** The copies that the others were waiting for, by NCCL's calls or else by their stacks. */
function findLaggards(
  { reports, scenes }: LaunchEvidence,
  difference: CallDifference | undefined,
): number[] {
  if (difference) return difference.culprits
  const busy = scenes.filter((scene) => !isWaiting(scene))
  const gone = reports.filter(({ wasStopped }) => !wasStopped)
  return ranksOf([busy, gone, reports].find((some) => some.length > 0) ?? [])
}

function describeLaggard({ reports, scenes }: LaunchEvidence, [culprit]: number[]): string {
  const report = reports.find(({ rank }) => rank === culprit)
  const line = lineOf(scenes.find(({ rank }) => rank === culprit))
  if (report && !report.wasStopped)
    return `, with rank ${culprit} gone: it ${describeEnding(report)}`
  return line ? `, with rank ${culprit} at ${line}` : ''
}

function findCauses(
  evidence: LaunchEvidence,
  cases: ProgramCase[],
  difference: CallDifference | undefined,
): Finding[] {
  const { reports, timeoutMs } = evidence
  const failed = reports.filter(hasFailed).sort((left, right) => left.failedAtMs - right.failedAtMs)
  const isTold = ({ rank, ending }: CopyReport): boolean =>
    ending.how === 'exit' &&
    cases.some(({ ranks }) =>
      ranks.some((each) => each.rank === rank && (each.state === 'fail' || isEcho(each.message))),
    )
  const untold = failed.filter((report) => !isTold(report))
  const own = [
    ...findDeaths(untold.filter((report) => !isEcho(lastWords(report).join('\n')))),
    ...findFailedCases(cases),
  ]
  if (own.length > 0) return own

  const left = reports.filter((report) => !report.wasStopped && !hasFailed(report))
  if (timeoutMs !== undefined) {
    const culprits = findLaggards(evidence, difference)
    return [
      {
        kind: 'timeout',
        culprits,
        headline: `timed out in ${timeoutMs}ms${describeLaggard(evidence, culprits)}`,
      },
    ]
  }
  if (untold.length === 0 || left.length === 0) return findDeaths(untold)
  const headline = `exited with status 0 while ${nameRanks(ranksOf(untold))} still needed it`
  return [
    {
      kind: 'exit',
      culprits: ranksOf(left),
      headline,
      details: [indent(lastWords(untold[0] as CopyReport).join('\n'))],
    },
  ]
}

function describeBystanders({ reports, scenes }: LaunchEvidence, culprits: number[]): string[] {
  const textOf = (report: CopyReport): string => {
    const line = lineOf(scenes.find(({ rank }) => rank === report.rank))
    return `${describeEnding(report)}${line ? ` at ${line}` : ''}${hasFailed(report) ? ', after losing a peer' : ''}`
  }
  const others = reports.filter(({ rank }) => !culprits.includes(rank))
  return groupBy(others, textOf).map(
    (camp) => `On ${nameRanks(ranksOf(camp))} it ${textOf(camp[0])}.`,
  )
}

function explain(evidence: LaunchEvidence, cases: ProgramCase[]): LaunchFailure | undefined {
  const difference = findCallDifference(evidence.calls)
  const causes = findCauses(evidence, cases, difference)
  const missing = findMissingCases(evidence, cases)
  const findings = [...findStrayLibraries(evidence), ...causes, ...missing]
  const [first] = findings
  if (!first) return undefined

  const whole = evidence.command.join(' ').replaceAll('\n', ' ')
  const program = whole.length > LONGEST_COMMAND ? `${whole.slice(0, LONGEST_COMMAND)}…` : whole
  const culprits = [...new Set(findings.flatMap((finding) => finding.culprits))]
  const lines = [
    ...findings.flatMap(({ headline, details = [], culprits: ranks }, index) => [
      index === 0 ? `${program} ${headline}` : `On ${nameRanks(ranks)} it ${headline}`,
      ...details,
    ]),
    ...describeBystanders(evidence, culprits),
    difference?.text,
    describeLastCalls(evidence.calls),
    ...describeScenes(evidence.scenes),
  ]
  return {
    kind: first.kind,
    culprits,
    message: lines.filter(Boolean).join('\n'),
    isFatal: findings.some(({ isFatal }) => isFatal),
  }
}

/** One account of a launch, which leads with the copy that caused a failure. */
export function judgeLaunch(evidence: LaunchEvidence): LaunchOutcome {
  const { command, reports, timeoutMs } = evidence
  const cases = mergeCases(reports)
  const failure = explain(evidence, cases)
  const copies = reports.map((report) => {
    const { rank, ending, wasStopped } = report
    const isBlocked = wasStopped || hasFailed(report)
    return {
      rank,
      state: failure?.culprits.includes(rank)
        ? ('fail' as const)
        : isBlocked
          ? ('blocked' as const)
          : ('pass' as const),
      exitCode: ending.how === 'exit' ? ending.status : null,
      signal: ending.how === 'signal' ? ending.signal : ending.how === 'killed' ? 'SIGKILL' : null,
    }
  })
  const libraries = groupBy(
    reports.flatMap(({ library }) => library ?? []),
    ({ path }) => path,
  ).map(([first]) => first)
  return {
    failure,
    record: {
      command,
      hasCases: evidence.hasCases,
      timedOut: timeoutMs !== undefined,
      copies,
      libraries,
      transports: [...new Set(reports.flatMap(({ transports }) => transports))].sort(),
      torch: reports.find(({ torch }) => torch)?.torch ?? null,
      groups: mergeGroups(reports),
      cases,
    },
  }
}
