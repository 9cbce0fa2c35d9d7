// The verdict on one set of ranks, whoever started them.

import { resolve } from 'node:path'
import {
  deadlockCulprits,
  describeCall,
  describeDeadlock,
  tabulateMismatch,
} from '../../shared/protocol/call-text.ts'
import type { Fault, Verdict } from '../../shared/protocol/verdicts.ts'
import { toErrorData } from '../../shared/pytest/errors.ts'
import { groupBy, nameRanks, ranksOf } from '../../shared/ranks.ts'
import { firstLine } from '../../shared/text.ts'
import { type Death, explainDeaths } from '../verdicts/deaths.ts'
import { mergeErrors, type RankError, reword } from '../verdicts/error-merge.ts'
import { amend, fold, mergeOutcomes, type RoundOutcomes } from '../verdicts/verdict.ts'
import type { Conflict, SeenWait } from '../watching/conflicts.ts'
import type { Evidence } from '../watching/evidence.ts'
import type { RankFailure } from '../watching/rank-progress.ts'
import { listRunning } from '../watching/running.ts'
import { describeStacks } from '../watching/stacks.ts'
import type { WatchedState } from '../watching/state.ts'
import { describeLackOfGradients, findLackingGradients } from './gradients.ts'

export interface RanksRound extends RoundOutcomes {
  /** These deaths become faults, unless they only follow from a peer's failure. */
  deaths?: Death[] | undefined
}

type RankedFailure = RankFailure & { rank: number }

function faultOf(conflict: Conflict, root: string): Fault {
  const isMismatch = 'mismatch' in conflict
  const lacking = findLackingGradients(conflict)
  const odd = isMismatch ? conflict.mismatch.culprits : deadlockCulprits(conflict.deadlock)
  const ranks = lacking.length > 0 ? lacking : odd
  const name = isMismatch ? 'CallMismatchError' : 'DeadlockError'
  const table = isMismatch
    ? tabulateMismatch(conflict.mismatch)
    : describeDeadlock(conflict.deadlock)
  const message =
    lacking.length > 0 ? `${table}\n${describeLackOfGradients(conflict, lacking)}` : table
  const place = (conflict.calls.findLast(({ rank }) => ranks.includes(rank)) ?? conflict.calls[0])
    ?.call.site
  const frame = place && /:\d+$/.test(place) ? `\n    at ${resolve(root, place)}:1` : ''
  return {
    kind: isMismatch ? 'mismatch' : 'deadlock',
    ranks,
    error: { name, message, stack: `${name}: ${message}${frame}` },
    origin: { place, detail: isMismatch ? conflict.mismatch.field : undefined },
    calls: conflict.calls,
  }
}

/** An exception that only some ranks were handling is why their calls differ. */
function exceptionsBehind({ calls }: Conflict): RankError[] {
  const handling = calls.flatMap(({ rank, inFlight }) =>
    inFlight ? { rank, error: toErrorData(inFlight), position: 0 } : [],
  )
  return handling.length < calls.length ? handling : []
}

function describeWaits(waits: SeenWait[]): string[] {
  return groupBy(waits, ({ call }) => describeCall(call)).map(
    (group) => `It left ${nameRanks(ranksOf(group))} waiting in ${describeCall(group[0].call)}.`,
  )
}

/** An exit that has no exception to say why is a peer's doing if that peer had left it waiting. */
export function listFailures(evidence: Evidence): RankedFailure[] {
  const { conflict, waits } = evidence
  const hasLeft = (rank: number): boolean => !evidence.isBusy(rank)
  return evidence.ranks.flatMap(({ rank, failure }) => {
    const wasLeftWaiting =
      failure?.silently === 'exited' &&
      !(conflict && 'mismatch' in conflict) &&
      waits.some((wait) => wait.rank === rank && wait.awaited.some(hasLeft))
    if (!failure) return []
    return { ...failure, rank, ...(wasLeftWaiting && { isFromCall: true, isFromPeer: true }) }
  })
}

/** The ranks whose failures are only their peers' doing. `gone` died or ran out of time. */
function findBlocked(evidence: Evidence, gone: number[]): number[] {
  const [conflict, failures] = [evidence.faultyConflict, listFailures(evidence)]
  const hasOwn = failures.some(({ isFromPeer }) => !isFromPeer)
  const hasOtherCause = conflict !== undefined || hasOwn || gone.length > 0
  const isMismatch = conflict !== undefined && 'mismatch' in conflict
  return ranksOf(
    failures.filter(
      ({ rank, isFromCall, isFromPeer }) =>
        !gone.includes(rank) && (isMismatch ? isFromCall : hasOtherCause && isFromPeer),
    ),
  )
}

/** For a test that passes though its calls differ. It follows "passed, but". */
export function noteExcused(evidence: Evidence, root: string): string | undefined {
  const { conflict, checksCalls } = evidence
  return conflict && checksCalls && !evidence.faultyConflict
    ? `only because a call raised or a group was aborted: ${firstLine(faultOf(conflict, root).error.message)}`
    : undefined
}

/** The conflict's fault, after any exception that led to it. */
function explainConflict(conflict: Conflict, root: string): Fault[] {
  const fault = faultOf(conflict, root)
  const handled = 'mismatch' in conflict ? exceptionsBehind(conflict) : []
  const inFlight = mergeErrors(handled).map((each) => ({
    ...each,
    error: reword(
      each.error,
      `${each.error.message}\nIt was still in flight, in an except or finally block, when that block made a call that its peers did not.`,
    ),
  }))
  return handled.length > 0 ? [...inFlight, { ...fault, ranks: ranksOf(handled) }] : [fault]
}

/** Says which calls were left waiting by the ranks that are `absent`. */
function describeStranded(evidence: Evidence, absent: number[]): string[] {
  const { stranded } = evidence
  const waits =
    stranded.length > 0
      ? stranded
      : evidence.waits.filter(({ awaited }) => awaited.some((rank) => absent.includes(rank)))
  return describeWaits(waits)
}

export function judgeRanks(state: WatchedState, evidence: Evidence, round: RanksRound): Verdict {
  const { root } = state.setting
  const { causes = [], deaths = [] } = round
  const ranksIn = (faults: readonly Fault[]): number[] => faults.flatMap(({ ranks }) => ranks)
  const excused = findBlocked(evidence, ranksIn([...causes, ...round.faults]))
  const faults = [
    ...explainDeaths(deaths.filter(({ rank = -1 }) => !excused.includes(rank))),
    ...round.faults,
  ]
  const outcomes = new Map(round.outcomes)
  for (const rank of findBlocked(evidence, ranksIn(faults)))
    outcomes.set(rank, { ...outcomes.get(rank), state: 'blocked', errors: [] })

  const conflict = evidence.faultyConflict
  const conflicts = conflict ? explainConflict(conflict, root) : []
  const own = ranksOf(listFailures(evidence).filter(({ isFromPeer }) => !isFromPeer))
  // The ranks' own errors follow from a mismatch, but a missing call may follow from such an error.
  const leads = conflict !== undefined && ('mismatch' in conflict || own.length === 0)
  const merged = mergeOutcomes({
    ...round,
    outcomes,
    causes: [...causes, ...(leads ? conflicts : [])],
    faults: [...(leads ? [] : conflicts), ...faults],
  })
  // Gloo aborts the process that receives more than it has room for.
  const isBackendsAbort = ({ kind, ranks, origin }: Fault): boolean =>
    kind === 'crash' &&
    origin?.detail === 'SIGABRT' &&
    ranks.some((rank) => ranksOf(conflict?.calls ?? []).includes(rank))
  const verdict = conflict && 'mismatch' in conflict ? fold(merged, isBackendsAbort) : merged

  // A timeout's message has these already.
  const lines = verdict.failures.some(({ kind }) => kind === 'timeout')
    ? []
    : [
        ...(conflict || state.isInDeadEnd
          ? []
          : describeStranded(evidence, [...ranksIn(faults), ...own])),
        ...describeStacks(listRunning(state), verdict.failures[0]?.ranks),
      ]
  return {
    ...(lines.length > 0 ? amend(verdict, lines.join('\n')) : verdict),
    note: verdict.note ?? noteExcused(evidence, root),
    isFault: verdict.isFault || state.hasGivenUp,
  }
}
