// Puts what a program's children did into the terms in which ranks that the pool starts are judged.

import type { PythonError } from '../../shared/protocol/python.ts'
import type { Fault, Outcome } from '../../shared/protocol/verdicts.ts'
import { summarizeException, toErrorData } from '../../shared/pytest/errors.ts'
import { groupBy } from '../../shared/ranks.ts'
import { explainDeaths } from '../verdicts/deaths.ts'
import type { Job } from '../watching/jobs.ts'
import { hasEndedBadly, wasStopped, type WatchedProcess } from '../watching/process-table.ts'
import { deathOf, hasUnexpectedStatus, skipReasonOf } from './child-ends.ts'
import { listFailures, type RanksRound } from './ranks.ts'

export interface ChildrenRound {
  /** Timeouts, and calls that gave up waiting. */
  late: readonly Fault[]
  /** Whether this child's failure counts. A test that passes may have expected it. */
  counts: (child: WatchedProcess) => boolean
  hasGivenUp: boolean
}

export function describeRanks(
  { evidence, members }: Job,
  { late, counts, hasGivenUp }: ChildrenRound,
): RanksRound {
  const failures = listFailures(evidence)
  const isOwn = (rank: number): boolean =>
    !failures.some((each) => each.rank === rank && each.isFromPeer)
  const failed = [...members]
    .sort(([left], [right]) => left - right)
    .filter(([, child]) => counts(child) && (child.exception ?? hasEndedBadly(child)))
  // Once it has failed, a rank may well crash on its way out, or be stopped.
  const isExplained =
    late.length > 0 ||
    failed.some(([rank, child]) => isOwn(rank) && (child.exception ?? !wasStopped(child)))
  const [firstStopped] = failed
    .filter(([, child]) => wasStopped(child) && !child.exception)
    .sort(([, left], [, right]) => (left.endedAt ?? 0) - (right.endedAt ?? 0))
  const wasNeeded = (rank: number): boolean =>
    evidence.hasFailure && evidence.waits.some(({ awaited }) => awaited.includes(rank))
  const isStopCause =
    firstStopped &&
    !isExplained &&
    (wasNeeded(firstStopped[0]) || hasUnexpectedStatus(firstStopped[1]))
  const dead = [
    ...failed.filter(([, child]) => !child.exception && !wasStopped(child)),
    ...(isStopCause ? [firstStopped] : []),
  ]

  const outcomeOf = (rank: number): Outcome => {
    const child = members.get(rank)
    const note = child && skipReasonOf(child)
    if (child?.exception && counts(child))
      return { state: 'fail', errors: [toErrorData(child.exception)] }
    if (note !== undefined) return { state: 'skip', errors: [], note }
    // mpirun may kill a rank and exit without waiting for it, so that nobody learns how it ended.
    const hasVanished = child?.endedAt !== undefined && !child.ending
    const isUnfinished = hasVanished || !evidence.of(rank).end
    const isCutShort =
      child &&
      counts(child) &&
      (hasEndedBadly(child) || ((hasGivenUp || failed.length + late.length > 0) && isUnfinished))
    return { state: isCutShort ? 'blocked' : 'pass', errors: [] }
  }
  return {
    worldSize: evidence.ranks.length,
    outcomes: new Map(evidence.ranks.map(({ rank }) => [rank, outcomeOf(rank)])),
    deaths: dead.map(([rank, child]) => deathOf(child, rank, evidence.log.of(rank))),
    faults: late,
  }
}

/** Children that are no ranks, by their names. */
export function describeOthers(others: WatchedProcess[]): Fault[] {
  const alike = groupBy(
    others.filter(({ exception }) => exception),
    ({ exception }) => exception && summarizeException(exception),
  )
  const raised = alike.map((children): Fault => {
    const exception = children[0].exception as PythonError
    const names = children.map(({ name }) => name).join(', ')
    const error = toErrorData({ ...exception, message: `[${names}] ${exception.message}` })
    return { kind: error.name === 'AssertionError' ? 'assertion' : 'error', ranks: [], error }
  })
  const dead = others.filter(({ exception }) => !exception)
  return [...explainDeaths(dead.map((child) => deathOf(child, undefined, []))), ...raised]
}
