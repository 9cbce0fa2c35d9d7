import { deadlockCulprits, describeDeadlock } from '../../shared/protocol/call-text.ts'
import type { Deadlock } from '../../shared/protocol/calls.ts'
import { CAUSE_KINDS, type CauseKind, type Origin } from '../../shared/protocol/states.ts'
import type { ErrorData, Fault, RawError } from '../../shared/protocol/verdicts.ts'
import { ascending, groupBy, nameRanks, type NonEmpty, ranksOf } from '../../shared/ranks.ts'
import { show } from '../../shared/text.ts'
import { failingLine } from './failing-line.ts'

export interface RankError {
  rank: number
  error: ErrorData
  /** Among its rank's errors. A rank that failed only in its teardown counts from 1. */
  position: number
}

const KINDS_BY_NAME = new Map<string, CauseKind>([
  ['AssertionError', 'assertion'],
  ['CallMismatchError', 'mismatch'],
  ['DeadlockError', 'deadlock'],
  ['NcclError', 'backend'],
  ['CudaError', 'backend'],
  ['RequirementError', 'requirement'],
])

/** Whatever was thrown, with the fields that reporters rely on. */
export function normalizeError(raw: RawError): ErrorData {
  const { name, message, stack, diff, ...rest } = raw
  return {
    ...rest,
    name: typeof name === 'string' ? name : 'Error',
    message: typeof message === 'string' ? message : `A value was thrown: ${show(raw)}`,
    ...(typeof stack === 'string' && { stack }),
    ...(typeof diff === 'string' && { diff }),
  }
}

function framesOf({ stack = '', message }: ErrorData): string {
  const afterMessage = stack.slice(
    Math.max(0, stack.indexOf(message)) + (stack.includes(message) ? message.length : 0),
  )
  const start = afterMessage.search(/\n\s+at /)
  return start < 0 ? '' : afterMessage.slice(start)
}

/** The error with another message. Some reporters print only the stack, so that changes too. */
export function reword(error: ErrorData, message: string, source: ErrorData = error): ErrorData {
  return { ...error, message, stack: `${error.name}: ${message}${framesOf(source)}` }
}

export function labelError(error: ErrorData, ranks: number[]): ErrorData {
  return reword(error, ranks.length > 0 ? `[${nameRanks(ranks)}] ${error.message}` : error.message)
}

/** Whether the referee raised this, as opposed to a test that borrowed the name. */
function namesCulprits({ name, code, culprits }: ErrorData): boolean {
  const isKnown =
    (name === 'CallMismatchError' && code === 'ERR_CALL_MISMATCH') ||
    (name === 'DeadlockError' && code === 'ERR_DEADLOCK') ||
    (name === 'ProgramError' && code === 'ERR_PROGRAM') ||
    code === 'ERR_RANKS_DIFFER'
  return isKnown && Array.isArray(culprits)
}

/** With `<rank>` wherever the message names the rank that threw it. */
function withoutOwnRank({ rank, error }: RankError): string {
  return error.message.replace(
    new RegExp(`(?<=\\branks?[ =:]+\\[?)${rank}(?!\\d|[,.-] ?\\d)`, 'gi'),
    '<rank>',
  )
}

function sameness({ error }: RankError): string {
  // Python's default repr has an object's address, which differs from rank to rank.
  const message = error.message.replace(/ at 0x[\da-f]+>/g, '>')
  if (!namesCulprits(error))
    return JSON.stringify([error.name, message, error.diff, failingLine(error)])
  // Ranks that reach a deadlock at different times each see part of it.
  return error.name === 'DeadlockError' ? `deadlock ${String(error.culprits)}` : error.message
}

function joinDeadlocks(errors: ErrorData[]): Deadlock {
  const parts = errors as (ErrorData & Deadlock)[]
  const firstPerRank = <T extends { rank: number }>(items: T[]): T[] =>
    groupBy(items, ({ rank }) => rank)
      .map(([first]) => first)
      .sort((left, right) => left.rank - right.rank)
  return {
    waits: firstPerRank(parts.flatMap(({ waits }) => waits)),
    absent: firstPerRank(parts.flatMap(({ absent }) => absent)),
    cycles: parts[0]?.cycles,
  }
}

function kindOf(error: ErrorData): CauseKind {
  const isFromMatcher =
    'actual' in error || 'expected' in error || '__vitest_error_context__' in error
  return KINDS_BY_NAME.get(error.name) ?? (isFromMatcher ? 'assertion' : 'error')
}

function mergeGroup(group: NonEmpty<RankError>): Fault {
  const [{ error }] = group
  if (!namesCulprits(error)) return { kind: kindOf(error), ranks: ranksOf(group), error }

  const ranks = error.culprits as number[]
  // The code frame should show the culprit's line, and the message already tells the other facts.
  const source = (group.find(({ rank }) => ranks.includes(rank)) ?? group[0]).error
  const bare = { name: error.name, message: error.message, code: error.code }
  const kind = CAUSE_KINDS.find((each) => each === error.kind) ?? 'mismatch'
  if (error.name !== 'DeadlockError')
    return {
      kind,
      ranks,
      error: reword(bare, error.message, source),
      origin: (error.origin as Origin | undefined) ?? { detail: error.field as string | undefined },
    }
  const deadlock = joinDeadlocks(group.map((member) => member.error))
  return {
    kind: 'deadlock',
    ranks: deadlockCulprits(deadlock),
    error: reword(bare, describeDeadlock(deadlock), source),
  }
}

/** Errors that are the same but for each naming its own rank, such as those about `solo`, become one. */
function unifyRankNames(errors: RankError[]): RankError[] {
  const general = new Map(
    errors.map((each) => [each, { ...each, error: reword(each.error, withoutOwnRank(each)) }]),
  )
  const isUnified = new Set(
    groupBy(errors, (each) => sameness(general.get(each) ?? each))
      .filter((group) => !namesCulprits(group[0].error) && groupBy(group, sameness).length > 1)
      .flat(),
  )
  return errors.map((each) => (isUnified.has(each) ? (general.get(each) ?? each) : each))
}

/** The odd ranks lead, since the others most likely only suffer from them. */
export function minorityFirst(faults: Fault[]): Fault[] {
  return faults.toSorted(
    (left, right) =>
      left.ranks.length - right.ranks.length || (left.ranks[0] ?? 0) - (right.ranks[0] ?? 0),
  )
}

/** One entry for each distinct error, with the ranks to blame. Each rank's errors keep their order. */
export function mergeErrors(errors: RankError[]): Fault[] {
  const merged = groupBy(unifyRankNames(errors), sameness).map((group) => ({
    fault: mergeGroup(group),
    position: Math.max(...groupBy(group, ({ rank }) => rank).map(([first]) => first.position)),
  }))
  return groupBy(
    merged.sort((left, right) => left.position - right.position),
    ({ position }) => position,
  ).flatMap((peers) => minorityFirst(peers.map(({ fault }) => fault)))
}

/** Faults with the same message become one. */
export function mergeFaults(faults: Fault[]): Fault[] {
  return minorityFirst(
    groupBy(faults, ({ error }) => error.message).map((group) => ({
      ...group[0],
      ranks: ascending(group.flatMap(({ ranks }) => ranks)),
    })),
  )
}
