import { deadlockCulprits, describeDeadlock } from '../../shared/protocol/call-text.ts'
import type { Deadlock } from '../../shared/protocol/calls.ts'
import { CAUSE_KINDS, type CauseKind } from '../../shared/protocol/states.ts'
import type { ErrorData, Fault, RawError } from '../../shared/protocol/verdicts.ts'
import { groupBy, type NonEmpty, nameRanks, ranksOf } from '../../shared/ranks.ts'
import { show } from '../../shared/text.ts'

export interface RankError {
  rank: number
  error: ErrorData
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

function sameness({ error }: RankError): string {
  if (!namesCulprits(error))
    return JSON.stringify([error.name, error.message, error.diff, framesOf(error)])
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
    return { kind, ranks, error: reword(bare, error.message, source) }
  const deadlock = joinDeadlocks(group.map((member) => member.error))
  return {
    kind: 'deadlock',
    ranks: deadlockCulprits(deadlock),
    error: reword(bare, describeDeadlock(deadlock), source),
  }
}

/** One entry for each distinct error, with the ranks to blame for it. */
export function mergeErrors(errors: RankError[]): Fault[] {
  return groupBy(errors, sameness).map(mergeGroup)
}
