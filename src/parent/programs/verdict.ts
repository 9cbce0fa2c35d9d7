import { basename } from 'node:path'
import type {
  LaunchFailure,
  LaunchOutcome,
  LoggedCalls,
  ProgramCase,
  ProgramLibrary,
  ProgramReport,
  RunningProgram,
} from '../../shared/protocol/programs.ts'
import type { CauseKind, Origin } from '../../shared/protocol/states.ts'
import { groupBy, nameRanks, ranksOf } from '../../shared/ranks.ts'
import { firstLine, indent, plural } from '../../shared/text.ts'
import { type CallDifference, describeLastCalls, findCallDifference } from './calls.ts'
import { findStrayLibraries } from './launch-plan.ts'
import { isPeerLoss, mergeCases, mergeGroups, titleOfCase } from './merge.ts'
import { describeStacks, isWaiting, lineOf } from './stacks.ts'

const CASES_SHOWN = 5
const LONGEST_COMMAND = 80

export interface LaunchFacts {
  command: string[]
  hasCases: boolean
  /** The library that the programs were made to load. */
  forced: ProgramLibrary | undefined
  /** Set if the time ran out. */
  timeoutMs: number | undefined
  reports: ProgramReport[]
  stillRunning: RunningProgram[]
  calls: LoggedCalls[]
}

/** `headline` follows the program's name. */
interface LaunchProblem {
  kind: CauseKind
  culprits: number[]
  headline: string
  details?: string[]
  isFatal?: boolean
  origin?: Origin
}

export function hasFailed({ ending, wasStopped }: ProgramReport): boolean {
  return !wasStopped && !(ending.how === 'exit' && ending.status === 0)
}

function describeEnding({ ending, wasStopped }: ProgramReport): string {
  if (wasStopped || ending.how === 'killed' || ending.how === 'lost') return 'was stopped'
  if (ending.how === 'unrunnable') return `could not be run: ${ending.reason}`
  return ending.how === 'exit'
    ? `exited with status ${ending.status}`
    : `was killed by ${ending.signal}`
}

/** PyTorch often aborts on its way out after an exception, and a crash may also follow one that was handled. */
function finalOutput({ traceback, lastOutput, ending }: ProgramReport): string[] {
  if (traceback.length === 0) return lastOutput
  const end = lastOutput.findLastIndex((line) => line.endsWith(traceback.at(-1) ?? ''))
  return ending.how === 'exit' ? traceback : [...traceback, ...lastOutput.slice(end + 1)]
}

/** An exception's class and innermost line. Without one, the line of the launch tells causes apart. */
function originOfDeath({ traceback, ending }: ProgramReport): Origin {
  const frame = traceback.map((line) => /^\s*File "(.*)", line (\d+)/.exec(line)).findLast(Boolean)
  const signal = ending.how === 'signal' ? ending.signal : undefined
  if (!frame) return { detail: signal }
  return {
    place: `${basename(frame[1] ?? '')}:${frame[2]}`,
    detail: /^[\w.]+/.exec(traceback.at(-1) ?? '')?.[0],
  }
}

function findDeaths(failed: ProgramReport[]): LaunchProblem[] {
  const headlineOf = (report: ProgramReport): string =>
    `${describeEnding(report)}${report.traceback.length > 0 ? `${report.ending.how === 'exit' ? ':' : ', after'} ${report.traceback.at(-1)}` : ''}`
  return groupBy(failed, headlineOf).map((bucket) => {
    const first = bucket.reduce((lowest, each) => (each.rank < lowest.rank ? each : lowest))
    const { how } = first.ending
    return {
      kind: how === 'unrunnable' ? 'setup' : how === 'exit' ? 'exit' : 'crash',
      culprits: ranksOf(bucket),
      headline: headlineOf(first),
      details: finalOutput(first).length > 0 ? [indent(finalOutput(first).join('\n'))] : [],
      isFatal: how === 'unrunnable',
      origin: originOfDeath(first),
    }
  })
}

function findFailedCases(cases: ProgramCase[]): LaunchProblem[] {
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

function findStrayPrograms({ reports, forced }: LaunchFacts): LaunchProblem[] {
  return findStrayLibraries(reports, forced).map(({ ranks, text }) => ({
    kind: 'backend',
    culprits: ranks,
    headline: text,
    details: ["Have it load libnccl.so.2 by that name, or pass library: 'own' to let it choose."],
    isFatal: true,
  }))
}

/** A program that said nothing against itself must still have run its cases. */
function findMissingCases(
  { reports, hasCases }: LaunchFacts,
  cases: ProgramCase[],
): LaunchProblem[] {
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

/** The ranks that the others were waiting for, by NCCL's calls or else by their stacks. */
function findAwaited(
  { reports, stillRunning }: LaunchFacts,
  difference: CallDifference | undefined,
): number[] {
  if (difference) return difference.culprits
  const busy = stillRunning.filter((running) => !isWaiting(running))
  const gone = reports.filter(({ wasStopped }) => !wasStopped)
  return ranksOf([busy, gone, reports].find((some) => some.length > 0) ?? [])
}

function describeAwaited({ reports, stillRunning }: LaunchFacts, [culprit]: number[]): string {
  const report = reports.find(({ rank }) => rank === culprit)
  const line = lineOf(stillRunning.find(({ rank }) => rank === culprit))
  if (report && !report.wasStopped)
    return `, with rank ${culprit} gone: it ${describeEnding(report)}`
  return line ? `, with rank ${culprit} at ${line}` : ''
}

function findCauses(
  facts: LaunchFacts,
  cases: ProgramCase[],
  difference: CallDifference | undefined,
): LaunchProblem[] {
  const { reports, timeoutMs } = facts
  const failed = reports.filter(hasFailed).sort((left, right) => left.failedAtMs - right.failedAtMs)
  const isInCases = ({ rank, ending }: ProgramReport): boolean =>
    ending.how === 'exit' &&
    cases.some(({ ranks }) =>
      ranks.some(
        (each) => each.rank === rank && (each.state === 'fail' || isPeerLoss(each.message)),
      ),
    )
  const unreported = failed.filter((report) => !isInCases(report))
  const own = [
    ...findDeaths(unreported.filter((report) => !isPeerLoss(finalOutput(report).join('\n')))),
    ...findFailedCases(cases),
  ]
  if (own.length > 0) return own

  const left = reports.filter((report) => !report.wasStopped && !hasFailed(report))
  if (timeoutMs !== undefined) {
    const culprits = findAwaited(facts, difference)
    return [
      {
        kind: 'timeout',
        culprits,
        headline: `timed out in ${timeoutMs}ms${describeAwaited(facts, culprits)}`,
      },
    ]
  }
  if (unreported.length === 0 || left.length === 0) return findDeaths(unreported)
  const headline = `exited with status 0 while ${nameRanks(ranksOf(unreported))} still needed it`
  return [
    {
      kind: 'exit',
      culprits: ranksOf(left),
      headline,
      details: [indent(finalOutput(unreported[0] as ProgramReport).join('\n'))],
    },
  ]
}

function describeOtherRanks({ reports, stillRunning }: LaunchFacts, culprits: number[]): string[] {
  const textOf = (report: ProgramReport): string => {
    const line = lineOf(stillRunning.find(({ rank }) => rank === report.rank))
    return `${describeEnding(report)}${line ? ` at ${line}` : ''}${hasFailed(report) ? ', after losing a peer' : ''}`
  }
  const others = reports.filter(({ rank }) => !culprits.includes(rank))
  return groupBy(others, textOf).map(
    (bucket) => `On ${nameRanks(ranksOf(bucket))} it ${textOf(bucket[0])}.`,
  )
}

function explain(facts: LaunchFacts, cases: ProgramCase[]): LaunchFailure | undefined {
  const difference = findCallDifference(facts.calls)
  const causes = findCauses(facts, cases, difference)
  const missing = findMissingCases(facts, cases)
  const problems = [...findStrayPrograms(facts), ...causes, ...missing]
  const [first] = problems
  if (!first) return undefined

  const whole = facts.command.join(' ').replaceAll('\n', ' ')
  const program = whole.length > LONGEST_COMMAND ? `${whole.slice(0, LONGEST_COMMAND)}…` : whole
  const culprits = [...new Set(problems.flatMap((problem) => problem.culprits))]
  const lines = [
    ...problems.flatMap(({ headline, details = [], culprits: ranks }, index) => [
      index === 0 ? `${program} ${headline}` : `On ${nameRanks(ranks)} it ${headline}`,
      ...details,
    ]),
    ...describeOtherRanks(facts, culprits),
    difference?.text,
    describeLastCalls(facts.calls),
    ...describeStacks(facts.stillRunning),
  ]
  return {
    kind: first.kind,
    origin: first.origin ?? {},
    culprits,
    message: lines.filter(Boolean).join('\n'),
    isFatal: problems.some(({ isFatal }) => isFatal),
  }
}

/** The outcome of a launch. Its message leads with the rank that caused the failure. */
export function judgeLaunch(facts: LaunchFacts): LaunchOutcome {
  const { command, reports, timeoutMs } = facts
  const cases = mergeCases(reports)
  const failure = explain(facts, cases)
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
      hasCases: facts.hasCases,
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
