// Turns what is known of a round's calls into faults.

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
import type { RankError } from '../verdicts/error-merge.ts'
import { mergeErrors, reword } from '../verdicts/error-merge.ts'
import type { RoundOutcomes } from '../verdicts/verdict.ts'
import { amend, mergeOutcomes } from '../verdicts/verdict.ts'
import type { Conflict, SeenWait } from './conflicts.ts'
import type { Evidence } from './evidence.ts'
import { describeStacks } from './stacks.ts'
import type { Watch } from './watch.ts'

interface Explanation {
  /** They come before the ranks' own errors, which follow from them. */
  causes: Fault[]
  faults: Fault[]
  /** Ranks whose errors are only their peers' doing. */
  blocked: number[]
  /** For the leading error. */
  line: string | undefined
  /** For a case that passes. */
  note: string | undefined
}

function faultOf(conflict: Conflict, root: string): Fault {
  const isMismatch = 'mismatch' in conflict
  const ranks = isMismatch ? conflict.mismatch.culprits : deadlockCulprits(conflict.deadlock)
  const name = isMismatch ? 'CallMismatchError' : 'DeadlockError'
  const message = isMismatch
    ? tabulateMismatch(conflict.mismatch)
    : describeDeadlock(conflict.deadlock)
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

function describeWaits(waits: SeenWait[]): string | undefined {
  const lines = groupBy(waits, ({ call }) => describeCall(call)).map(
    (group) => `It left ${nameRanks(ranksOf(group))} waiting in ${describeCall(group[0].call)}.`,
  )
  return lines.join('\n') || undefined
}

function findCounting(evidence: Evidence): Conflict | undefined {
  const { conflict } = evidence
  return conflict && !evidence.isExcused(conflict) ? conflict : undefined
}

/** The ranks whose failures are only their peers' doing. `gone` died or ran out of time. */
export function findBlocked(evidence: Evidence, gone: number[]): number[] {
  const conflict = findCounting(evidence)
  const hasOwn = evidence.ranks.some(({ failure }) => failure && !failure.isFromPeer)
  const hasOtherCause = conflict !== undefined || hasOwn || gone.length > 0
  const isMismatch = conflict !== undefined && 'mismatch' in conflict
  return ranksOf(
    evidence.ranks.filter(
      ({ rank, failure }) =>
        !gone.includes(rank) &&
        (isMismatch ? failure?.isFromCall : hasOtherCause && failure?.isFromPeer),
    ),
  )
}

/** For a test that passes though its calls differ. It follows "passed, but". */
export function noteExcused(evidence: Evidence, root: string): string | undefined {
  const { conflict, checksCalls } = evidence
  return conflict && checksCalls
    ? `only because a call raised or a group was aborted: ${firstLine(faultOf(conflict, root).error.message)}`
    : undefined
}

/** `gone` are the ranks that died or ran out of time. `root` is where call sites count from. */
function explain(evidence: Evidence, gone: number[], root: string): Explanation {
  const conflict = findCounting(evidence)
  const counts = conflict !== undefined
  const isMismatch = counts && 'mismatch' in conflict
  const own = evidence.ranks.filter(({ failure }) => failure && !failure.isFromPeer)
  const faults = counts ? [faultOf(conflict, root)] : []
  const handled = isMismatch ? exceptionsBehind(conflict) : []
  const inFlight = mergeErrors(handled).map((fault) => ({
    ...fault,
    error: reword(
      fault.error,
      `${fault.error.message}\nIt was still in flight, in an except or finally block, when that block made a call that its peers did not.`,
    ),
  }))
  const leads = isMismatch || own.length === 0
  const absent = [...gone, ...ranksOf(own)]
  const waits = evidence.waits.filter(({ awaited }) =>
    awaited.some((rank) => absent.includes(rank)),
  )
  return {
    causes: leads
      ? [
          ...inFlight,
          ...faults.map((fault) =>
            handled.length > 0 ? { ...fault, ranks: ranksOf(handled) } : fault,
          ),
        ]
      : [],
    faults: leads ? [] : faults,
    blocked: findBlocked(evidence, gone),
    line: counts
      ? undefined
      : describeWaits(evidence.stranded.length > 0 ? evidence.stranded : waits),
    note: counts ? undefined : noteExcused(evidence, root),
  }
}

/** The verdict on ranks whose calls were watched. */
export function judgeWatched(
  { hasGivenUp, running }: Pick<Watch, 'hasGivenUp' | 'running'>,
  evidence: Evidence,
  round: RoundOutcomes,
  root: string,
): Verdict {
  const gone = round.faults.flatMap(({ ranks }) => ranks)
  const { causes, faults, blocked, line, note } = explain(evidence, gone, root)
  const outcomes = new Map(round.outcomes)
  for (const rank of blocked)
    outcomes.set(rank, { ...outcomes.get(rank), state: 'blocked', errors: [] })
  const verdict = mergeOutcomes({
    ...round,
    outcomes,
    causes: [...(round.causes ?? []), ...causes],
    faults: [...faults, ...round.faults],
  })
  // A timeout's message has these already.
  const isTimeout = verdict.failures.some(({ kind }) => kind === 'timeout')
  const lines = isTimeout ? [] : [...(line ? [line] : []), ...describeStacks(running)]
  return {
    ...(lines.length > 0 ? amend(verdict, lines.join('\n')) : verdict),
    note: verdict.note ?? note,
    isFault: verdict.isFault || hasGivenUp,
  }
}
