// Puts a launch to the judge, and turns the verdict into the one error that `launch` rejects with.

import { basename } from 'node:path'
import type { Judgement, WatchedRound } from '../../engine/judge/judge.ts'
import { type GpusInUse, withLimitExplained } from '../../engine/judge/limits.ts'
import { reportCalls } from '../../engine/report/entries.ts'
import { type CrashFacts, type Death, describeEnding } from '../../engine/verdicts/deaths.ts'
import { failingLine } from '../../engine/verdicts/failing-line.ts'
import {
  findFailedCases,
  findMissingCases,
  mergeCases,
} from '../../engine/verdicts/program-cases.ts'
import { hasEndedBadly } from '../../engine/watching/process-table.ts'
import { listRunning } from '../../engine/watching/running.ts'
import { lineOf } from '../../engine/watching/stacks.ts'
import type { WatchedState } from '../../engine/watching/state.ts'
import { mergeGroups } from '../../engine/watching/watched-groups.ts'
import { findStrayLibraries } from '../../engine/world/launch-plan.ts'
import { maskArguments } from '../../shared/known-secrets.ts'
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

const LONGEST_COMMAND = 80

export interface LaunchSetting extends LaunchRequest, GpusInUse {
  /** The library that the programs were made to load. */
  forced: ProgramLibrary | undefined
  variables: GivenVariables
}

type Report = Omit<ProgramReport, 'crash'> & { crash: CrashFacts | undefined }

export interface LaunchFacts extends LaunchSetting {
  state: WatchedState
  worldSize: number
  reports: Report[]
  hasTimedOut: boolean
}

export interface JudgedLaunch extends LaunchOutcome {
  judgement: Judgement
}

export function hasFailed(report: Pick<Report, 'ending' | 'wasStopped'>): boolean {
  return !report.wasStopped && hasEndedBadly(report)
}

function nameProgram({ command }: LaunchFacts): string {
  const whole = maskArguments(command).join(' ').replaceAll('\n', ' ')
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
function listDeaths(facts: LaunchFacts, cases: ProgramCase[]): Death[] {
  const { state, reports } = facts
  const isInCases = ({ rank, ending }: Report): boolean =>
    ending.how === 'exit' &&
    cases.some(
      (each) =>
        each.state === 'fail' &&
        each.ranks.some((own) => own.rank === rank && own.state !== 'pass' && own.state !== 'skip'),
    )
  return reports.flatMap((report) => {
    const { rank, ending, crash, traceback, wasStopped } = report
    const exception = state.ownRanks && state.exceptionOf(rank)
    if (wasStopped ? !exception : !hasFailed(report) || isInCases(report)) return []
    return {
      rank,
      subject: nameProgram(facts),
      ending,
      crash,
      reason: traceback.at(-1) ?? (exception && firstLine(summarizeException(exception))),
      origin: originOf(report),
      calls: traceback.length > 0 ? [] : (state.ownRanks?.log.of(rank) ?? []),
      lastOutput: finalOutput(report),
    }
  })
}

/** Whether the fault is the exception of one of the program's children. The pool's own errors say where they are. */
function isRaised({ kind, error }: Fault): boolean {
  return (kind === 'error' || kind === 'assertion') && error.name !== 'ProgramError'
}

function describeFault(fault: Fault, isFirst: boolean): string {
  const { error, ranks } = fault
  const frames = (error.stack ?? '').slice(`${error.name}: ${error.message}`.length)
  const text = isRaised(fault)
    ? `${error.name}: ${error.message}${frames.replaceAll('\n    at ', '\n  in ')}`
    : error.message
  return isFirst || ranks.length === 0 ? text : `On ${nameRanks(ranks)}: ${text}`
}

function describeOtherRanks({ reports, state }: LaunchFacts, culprits: number[]): string[] {
  const textOf = (report: Report): string => {
    const line = lineOf(listRunning(state).find(({ who }) => who === report.rank))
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
  return {
    // A child's exception ends the program as its own would.
    kind: first.kind === 'deadlock' ? 'mismatch' : isRaised(first) ? 'exit' : first.kind,
    origin: first.origin ?? { place: failingLine(first.error), detail: first.error.name },
    culprits,
    message: lines.join('\n'),
    isFatal,
  }
}

function toRecord(
  facts: LaunchFacts,
  failure: LaunchFailure | undefined,
  verdict: Verdict,
): ProgramRecord {
  const { note, hashSeeds, stacks, delayedAt, streamCount } = verdict
  const { command, hasCases, hasTimedOut, reports, per, state, worldSize } = facts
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
  return {
    command: maskArguments(command),
    hasCases,
    timedOut: hasTimedOut,
    copies,
    libraries: groupBy(
      reports.flatMap(({ library }) => library ?? []),
      ({ path }) => path,
    ).map(([first]) => first),
    transports: [...new Set(reports.flatMap(({ transports }) => transports))].sort(),
    torch: reports.find(({ torch }) => torch)?.torch ?? null,
    ...(worldSize > 1 && { ranks: Math.max(1, state.largestGroup) }),
    ...(Object.keys(facts.variables).length > 0 && { variables: facts.variables }),
    ...(hashSeeds && { hashSeeds }),
    ...(failure &&
      state.evidence && { calls: reportCalls(verdict, state.evidence.log.contents.calls) }),
    ...(stacks && { stacks }),
    ...(delayedAt && { delayedAt }),
    ...(streamCount && { streamCount }),
    notes: note ? [note] : [],
    groups: mergeGroups(reports),
    cases: mergeCases(reports),
  }
}

function findStrays(facts: LaunchFacts): Fault[] {
  return findStrayLibraries(facts.reports, facts.forced).map(({ ranks, text }) => ({
    kind: 'backend',
    ranks,
    error: {
      name: 'ProgramError',
      message: `${nameProgram(facts)} ${text}\nHave it load libnccl.so.2 by that name, or pass library: 'own' to let it choose.`,
    },
    origin: {},
  }))
}

function findMissing(facts: LaunchFacts): Fault[] {
  const { hasCases, reports } = facts
  return hasCases ? findMissingCases(nameProgram(facts), reports, mergeCases(reports)) : []
}

/** How the pool's copies of the program ended, for the judge. */
export function describeRound(facts: LaunchFacts): WatchedRound {
  const { reports, worldSize, hasTimedOut, timeoutMs } = facts
  const [program, cases] = [nameProgram(facts), mergeCases(reports)]
  const outcomes = range(worldSize).map((rank): Outcome => {
    const report = reports.find((each) => each.rank === rank)
    const isCutShort = report && (report.wasStopped || hasFailed(report))
    return { state: isCutShort ? 'blocked' : 'pass', errors: [] }
  })
  return {
    worldSize,
    outcomes: new Map(outcomes.entries()),
    causes: findStrays(facts),
    faults: findMissing(facts),
    deaths: listDeaths(facts, cases),
    failedCases: findFailedCases(program, cases),
    timeout: hasTimedOut ? { program, timeoutMs } : undefined,
  }
}

/** The failure's message leads with the rank that caused it. */
export function describeLaunch(facts: LaunchFacts, judgement: Judgement): JudgedLaunch {
  const { verdict } = judgement
  const isFatal =
    findStrays(facts).length + findMissing(facts).length > 0 ||
    facts.reports.some(({ ending }) => ending.how === 'unrunnable')
  const failure = toFailure(facts, withLimitExplained(verdict, facts), isFatal)
  return { failure, record: toRecord(facts, failure, verdict), judgement }
}
