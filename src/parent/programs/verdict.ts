// The verdict on a launch, as the one error that `launch` rejects with.

import { basename } from 'node:path'
import type {
  GivenVariables,
  LaunchFailure,
  LaunchOutcome,
  LaunchRequest,
  ProgramCase,
  ProgramLibrary,
  ProgramRecord,
  ProgramReport,
} from '../../shared/protocol/programs.ts'
import type { Origin } from '../../shared/protocol/states.ts'
import type { Fault, Outcome, Verdict } from '../../shared/protocol/verdicts.ts'
import { summarizeException } from '../../shared/pytest/errors.ts'
import { groupBy, nameRanks, range, ranksOf } from '../../shared/ranks.ts'
import { firstLine } from '../../shared/text.ts'
import { type CrashFacts, type Death, describeEnding, explainDeaths } from '../verdicts/deaths.ts'
import { failingLine } from '../verdicts/failing-line.ts'
import { mayFollowFromPeer } from '../watching/child-ends.ts'
import { findBlocked } from '../watching/explain.ts'
import { type GpusInUse, withLimitExplained } from '../watching/limits.ts'
import { hasEndedBadly } from '../watching/process-table.ts'
import { lineOf } from '../watching/stacks.ts'
import { blameStuck, describeAbandoned, describeStuck } from '../watching/stuck.ts'
import type { Watch } from '../watching/watch.ts'
import { mergeGroups } from '../watching/watched-groups.ts'
import { WatchedRanks } from '../watching/watched-ranks.ts'
import { findFailedCases, findMissingCases, mergeCases } from './cases.ts'
import { findStrayLibraries } from './launch-plan.ts'

const LONGEST_COMMAND = 80
/** The pool's own errors say where they are in their messages. */
const OURS = ['ProgramError', 'RankDiedError', 'TimeoutError', 'CallMismatchError', 'DeadlockError']

export interface LaunchSetting extends LaunchRequest, GpusInUse {
  /** The library that the programs were made to load. */
  forced: ProgramLibrary | undefined
  variables: GivenVariables
}

type Report = Omit<ProgramReport, 'crash'> & { crash: CrashFacts | undefined }

export interface LaunchFacts extends LaunchSetting {
  watch: Watch
  worldSize: number
  reports: Report[]
  hasTimedOut: boolean
}

export function hasFailed(report: Pick<Report, 'ending' | 'wasStopped'>): boolean {
  return !report.wasStopped && hasEndedBadly(report)
}

function nameProgram({ command }: LaunchFacts): string {
  const whole = command.join(' ').replaceAll('\n', ' ')
  return whole.length > LONGEST_COMMAND ? `${whole.slice(0, LONGEST_COMMAND)}…` : whole
}

/** PyTorch often aborts on its way out after an exception, and a crash may also follow one that was handled. */
function finalOutput({ traceback, lastOutput, ending }: Report): string[] {
  if (traceback.length === 0) return lastOutput
  const end = lastOutput.findLastIndex((line) => line.endsWith(traceback.at(-1) ?? ''))
  return ending.how === 'exit' ? traceback : [...traceback, ...lastOutput.slice(end + 1)]
}

/** An exception's class and innermost line. Without one or a crash, the line of the launch tells causes apart. */
function originOf({ traceback, crash }: Report): Origin | undefined {
  const frame = traceback.map((line) => /^\s*File "(.*)", line (\d+)/.exec(line)).findLast(Boolean)
  if (!frame) return crash ? undefined : {}
  return {
    place: `${basename(frame[1] ?? '')}:${frame[2]}`,
    detail: /^[\w.]+/.exec(traceback.at(-1) ?? '')?.[0],
  }
}

/** The programs that failed by themselves, unless their cases say why. */
function findDeaths(facts: LaunchFacts, cases: ProgramCase[], gone: number[]): Death[] {
  const ranks = facts.watch instanceof WatchedRanks ? facts.watch : undefined
  const isInCases = ({ rank, ending }: Report): boolean =>
    ending.how === 'exit' &&
    cases.some(
      (each) =>
        each.state === 'fail' &&
        each.ranks.some((own) => own.rank === rank && own.state !== 'pass' && own.state !== 'skip'),
    )
  const failed = facts.reports.filter(
    (report) =>
      (hasFailed(report) && !isInCases(report)) ||
      (report.wasStopped && ranks?.exceptionOf(report.rank)),
  )
  for (const { rank, ending } of failed)
    if (mayFollowFromPeer(ending) && !ranks?.exceptionOf(rank)) ranks?.evidence.excuseExit(rank)
  const blocked = ranks ? findBlocked(ranks.evidence, gone) : []
  return failed.flatMap((report) => {
    const { rank, ending, crash, traceback } = report
    const exception = ranks?.exceptionOf(rank)
    return blocked.includes(rank)
      ? []
      : {
          rank,
          subject: nameProgram(facts),
          ending,
          crash,
          reason: traceback.at(-1) ?? (exception && firstLine(summarizeException(exception))),
          origin: originOf(report),
          calls: traceback.length > 0 ? [] : (ranks?.evidence.log.of(rank) ?? []),
          lastOutput: finalOutput(report),
        }
  })
}

/** The time has run out, or a call has raised as it waited for a rank that is still busy. */
function findLate(facts: LaunchFacts): Fault[] {
  const { watch, reports, hasTimedOut, timeoutMs, graceMs } = facts
  const stuck = watch.locate((rank) =>
    reports.some((report) => report.rank === rank && report.wasStopped) ? 'the program' : undefined,
  )
  const evidence = watch instanceof WatchedRanks ? watch.evidence : undefined
  const [abandoned] = evidence?.abandoned ?? []
  if (abandoned && !evidence?.ranks.some(({ failure }) => failure && !failure.isFromPeer)) {
    const error = evidence?.of(abandoned.rank).failure?.message ?? ''
    const headline = describeAbandoned(abandoned.rank, error, hasTimedOut ? undefined : graceMs)
    return [describeStuck({ ...stuck, late: [abandoned.rank] }, headline)]
  }
  if (!hasTimedOut || evidence?.hasFailure) return []
  const [culprit] = blameStuck(stuck)
  const line = lineOf(stuck.running.find(({ who }) => who === culprit))
  return [
    describeStuck(
      stuck,
      `${nameProgram(facts)} timed out in ${timeoutMs}ms${line ? `, with rank ${culprit} at ${line}` : ''}`,
    ),
  ]
}

function describeFault({ error, ranks }: Fault, isFirst: boolean): string {
  const frames = (error.stack ?? '').slice(`${error.name}: ${error.message}`.length)
  const text = OURS.includes(error.name)
    ? error.message
    : `${error.name}: ${error.message}${frames.replaceAll('\n    at ', '\n  in ')}`
  return isFirst || ranks.length === 0 ? text : `On ${nameRanks(ranks)}: ${text}`
}

function describeOtherRanks({ reports, watch }: LaunchFacts, culprits: number[]): string[] {
  const textOf = (report: Report): string => {
    const line = lineOf(watch.running.find(({ who }) => who === report.rank))
    const ending = report.wasStopped ? 'was stopped' : describeEnding(report.ending)
    return `${ending}${line ? ` at ${line}` : ''}${hasFailed(report) ? ', after losing a peer' : ''}`
  }
  const others = reports.filter(({ rank }) => !culprits.includes(rank))
  return groupBy(others, textOf).map(
    (bucket) => `On ${nameRanks(ranksOf(bucket))} it ${textOf(bucket[0])}.`,
  )
}

function toFailure(
  facts: LaunchFacts,
  verdict: Verdict,
  isFatal: boolean,
): LaunchFailure | undefined {
  const { per, reports, hasCases, command } = facts
  const [first] = verdict.failures
  if (!first) return undefined
  const blamed = [...new Set(verdict.failures.flatMap(({ ranks }) => ranks))]
  const failed = ranksOf(reports.filter((report) => hasFailed(report) || report.wasStopped))
  const culprits = blamed.length > 0 ? blamed : failed.length > 0 ? failed : ranksOf(reports)
  const lines = [
    ...verdict.failures.map((fault, index) => describeFault(fault, index === 0)),
    ...(per === 'rank' ? describeOtherRanks(facts, culprits) : []),
    ...(hasCases && command.some((word) => basename(word) === 'pytest')
      ? [
          'As a pytest file, or under vitest-nccl pytest, each case would be a test with ranks and a verdict of its own.',
        ]
      : []),
  ]
  // A child's exception ends the program as its own would.
  const isRaised = !OURS.includes(first.error.name)
  return {
    kind: first.kind === 'deadlock' ? 'mismatch' : isRaised ? 'exit' : first.kind,
    origin: first.origin ?? { place: failingLine(first.error), detail: first.error.name },
    culprits,
    message: lines.join('\n'),
    isFatal,
  }
}

function toRecord(
  facts: LaunchFacts,
  cases: ProgramCase[],
  failure: LaunchFailure | undefined,
  note: string | undefined,
): ProgramRecord {
  const { command, hasCases, hasTimedOut, reports, per, watch, worldSize } = facts
  const copies = reports.map((report) => {
    const { rank, ending, wasStopped } = report
    const isCutShort = wasStopped || hasFailed(report)
    const isBlamed =
      per === 'node'
        ? failure && (isCutShort || reports.length === 1)
        : failure?.culprits.includes(rank)
    return {
      rank,
      state: isBlamed ? ('fail' as const) : isCutShort ? ('blocked' as const) : ('pass' as const),
      exitCode: ending.how === 'exit' ? ending.status : null,
      signal: ending.how === 'signal' ? ending.signal : ending.how === 'killed' ? 'SIGKILL' : null,
    }
  })
  const unwatched =
    watch.unwatchedReason && `its calls were not watched, because ${watch.unwatchedReason}`
  return {
    command,
    hasCases,
    timedOut: hasTimedOut,
    copies,
    libraries: groupBy(
      reports.flatMap(({ library }) => library ?? []),
      ({ path }) => path,
    ).map(([first]) => first),
    transports: [...new Set(reports.flatMap(({ transports }) => transports))].sort(),
    torch: reports.find(({ torch }) => torch)?.torch ?? null,
    ...(worldSize > 1 && { ranks: Math.max(1, watch.largestGroup) }),
    ...(Object.keys(facts.variables).length > 0 && { variables: facts.variables }),
    notes: [note, unwatched].flatMap((each) => each ?? []),
    groups: mergeGroups(reports),
    cases,
  }
}

/** Its message leads with the rank that caused the failure. */
export function judgeLaunch(facts: LaunchFacts): LaunchOutcome {
  const { watch, reports, forced, hasCases, worldSize } = facts
  const program = nameProgram(facts)
  const cases = mergeCases(reports)
  const strays = findStrayLibraries(reports, forced).map(
    ({ ranks, text }): Fault => ({
      kind: 'backend',
      ranks,
      error: {
        name: 'ProgramError',
        message: `${program} ${text}\nHave it load libnccl.so.2 by that name, or pass library: 'own' to let it choose.`,
      },
      origin: {},
    }),
  )
  const missing = hasCases ? findMissingCases(program, reports, cases) : []
  const failedCases = findFailedCases(program, cases)
  const late = failedCases.length > 0 ? [] : findLate(facts)
  const deaths = explainDeaths(
    findDeaths(
      facts,
      cases,
      [...late, ...failedCases].flatMap(({ ranks }) => ranks),
    ),
  )
  // A case that fails skips its calls. Calls that differ only in their arguments make it fail.
  const conflict = watch.evidence?.conflict
  const casesLead = !(conflict && 'mismatch' in conflict && conflict.mismatch.field !== 'kind')
  const outcomes = range(worldSize).map((rank): Outcome => {
    const report = reports.find((each) => each.rank === rank)
    return {
      state: report && (report.wasStopped || hasFailed(report)) ? 'blocked' : 'pass',
      errors: [],
    }
  })
  const verdict = watch.judge({
    worldSize,
    outcomes: new Map(outcomes.entries()),
    causes: [...strays, ...(casesLead ? failedCases : [])],
    faults: [...deaths, ...late, ...(casesLead ? [] : failedCases), ...missing],
  })
  const isFatal = strays.length + missing.length > 0 || deaths.some(({ kind }) => kind === 'setup')
  const failure = toFailure(facts, withLimitExplained(verdict, facts), isFatal)
  return { failure, record: toRecord(facts, cases, failure, verdict.note) }
}
