// The verdict on a test or program that starts its own ranks.

import type { Fault, Outcome, Verdict } from '../../shared/protocol/verdicts.ts'
import { toErrorData } from '../../shared/pytest/errors.ts'
import { ascending, range } from '../../shared/ranks.ts'
import { explainDeaths } from '../verdicts/deaths.ts'
import { amend, mergeOutcomes, type RoundOutcomes, withFailures } from '../verdicts/verdict.ts'
import {
  deathOf,
  hasCrashedUnseen,
  hasUnexpectedStatus,
  isCrash,
  mayFollowFromPeer,
  noteCrashes,
  skipReasonOf,
  wasStopped,
} from './child-ends.ts'
import { findBlocked, judgeWatched, noteExcused } from './explain.ts'
import type { Job } from './jobs.ts'
import { hasEndedBadly, type WatchedProcess } from './process-table.ts'
import { describeAbandoned, describeStuck, findPositions } from './stuck.ts'
import type { Watch, WatchServices } from './watch.ts'

/** What torchrun's variables, or a group that it would have made, were needed for. */
const NEEDS_TORCHRUN =
  /KeyError: '(LOCAL_)?(RANK|WORLD_SIZE)'|environment variable (RANK|WORLD_SIZE|MASTER_\w+) expected, but not set|Default process group has not been initialized/

export interface Children {
  jobs: Job[]
  /** The one whose ranks the verdict shows, unless another's turn a pass into a failure. */
  job: Job | undefined
  /** Those that are no ranks. */
  others: WatchedProcess[]
}

function isMissed(child: WatchedProcess): boolean {
  return hasCrashedUnseen(child) || hasUnexpectedStatus(child)
}

/** Its calls differ or have no match, and nothing suggests that the test meant it. */
function hasSilentConflict({ evidence }: Job): boolean {
  const { conflict } = evidence
  return conflict !== undefined && !evidence.hasFailure && !evidence.isExcused(conflict)
}

/** The ranks that kept a call waiting until it raised, and that were then stopped or still are busy. */
function findAbandoning(watch: Watch, { evidence, members }: Job): Fault[] {
  const isIdle = (rank: number): boolean => {
    const child = members.get(rank)
    return (
      child !== undefined && !child.exception && (child.endedAt === undefined || wasStopped(child))
    )
  }
  const wait = evidence.waits.find(
    ({ rank, awaited }) =>
      evidence.of(rank).failure?.isFromPeer &&
      awaited.some(
        (other) =>
          isIdle(other) &&
          (members.get(other)?.endedAt ?? Infinity) > (members.get(rank)?.failedAt ?? 0),
      ),
  )
  if (!wait) return []
  const { running } = watch
  const positions = findPositions(evidence, running, (rank) =>
    isIdle(rank) ? 'the test' : undefined,
  )
  const headline = describeAbandoned(wait.rank, evidence.of(wait.rank).failure?.message ?? '')
  return [describeStuck({ positions, running, late: [wait.rank] }, headline)]
}

/** What each rank did, in the terms in which the pool's own ranks are judged. */
function describeRanks(
  job: Job,
  late: readonly Fault[],
  counts: (child: WatchedProcess) => boolean,
  hasGivenUp: boolean,
): RoundOutcomes {
  const { evidence, members } = job
  const children = [...members].sort(([left], [right]) => left - right)
  for (const [rank, child] of children)
    if (!child.exception && mayFollowFromPeer(child.ending)) evidence.excuseExit(rank)
  const failed = children.filter(
    ([, child]) => counts(child) && (child.exception ?? hasEndedBadly(child)),
  )
  const own = failed.filter(
    ([rank, child]) => !wasStopped(child) && !evidence.of(rank).failure?.isFromPeer,
  )
  // Once it has failed, a rank may well crash on its way out, or be stopped.
  const isKnown = failed.some(
    ([rank, { exception }]) => exception && !evidence.of(rank).failure?.isFromPeer,
  )
  const [firstStopped] = failed
    .filter(([, child]) => wasStopped(child) && !child.exception)
    .sort(([, left], [, right]) => (left.endedAt ?? 0) - (right.endedAt ?? 0))
  const wasNeeded = (rank: number): boolean =>
    evidence.hasFailure && evidence.waits.some(({ awaited }) => awaited.includes(rank))
  const isStopCause =
    firstStopped &&
    own.length === 0 &&
    !isKnown &&
    late.length === 0 &&
    (wasNeeded(firstStopped[0]) || hasUnexpectedStatus(firstStopped[1]))
  const dead = [
    ...failed.filter(([, child]) => !child.exception && !wasStopped(child)),
    ...(isStopCause ? [firstStopped] : []),
  ]
  const gone = [...late.flatMap(({ ranks }) => ranks), ...(isStopCause ? [firstStopped[0]] : [])]
  const blocked = findBlocked(evidence, gone)
  const deaths = dead.flatMap(([rank, child]) =>
    blocked.includes(rank) ? [] : deathOf(child, rank, evidence.log.of(rank)),
  )

  const outcomeOf = (rank: number): Outcome => {
    const child = members.get(rank)
    const note = child && skipReasonOf(child)
    if (child?.exception && counts(child))
      return { state: 'fail', errors: [toErrorData(child.exception)] }
    if (note !== undefined) return { state: 'skip', errors: [], note }
    const isCutShort =
      child &&
      counts(child) &&
      (hasEndedBadly(child) ||
        ((hasGivenUp || failed.length + late.length > 0) && !evidence.of(rank).end))
    return { state: isCutShort ? 'blocked' : 'pass', errors: [] }
  }
  return {
    worldSize: evidence.ranks.length,
    outcomes: new Map(evidence.ranks.map(({ rank }) => [rank, outcomeOf(rank)])),
    faults: [...explainDeaths(deaths), ...late],
  }
}

/** Children that are no ranks, by their names. */
function describeOthers(others: WatchedProcess[]): Fault[] {
  const raised = others.flatMap(({ exception, name }): Fault | [] => {
    const error =
      exception && toErrorData({ ...exception, message: `[${name}] ${exception.message}` })
    return error
      ? { kind: error.name === 'AssertionError' ? 'assertion' : 'error', ranks: [], error }
      : []
  })
  const dead = others.filter(({ exception }) => !exception)
  return [...explainDeaths(dead.map((child) => deathOf(child, undefined, []))), ...raised]
}

/** Harnesses raise an error that only quotes their child's, or says how it ended. */
function repeats({ error }: Fault, children: WatchedProcess[]): boolean {
  return (
    ['ProcessExitedException', 'ProcessRaisedException', 'ChildFailedError'].includes(error.name) ||
    /\n\s+at _(check_return_codes|check_no_test_errors|join_processes) /.test(error.stack ?? '') ||
    children.some(
      ({ exception }) => exception?.message && error.message.includes(exception.message.trim()),
    )
  )
}

/** `round` is that of the process that started them, which is to blame only where they are not. */
export function judgeChildren(
  watch: Watch,
  children: Children,
  round: RoundOutcomes,
  { root, overrulesPass }: WatchServices,
): Verdict {
  const late = round.faults.filter(({ kind }) => kind === 'timeout')
  const isStopped = watch.hasGivenUp || late.length > 0
  const outcomes = new Map(round.outcomes)
  for (const rank of isStopped ? range(round.worldSize) : [])
    if (outcomes.get(rank)?.state !== 'fail')
      outcomes.set(rank, { ...outcomes.get(rank), state: 'pass', errors: [] })
  const own = mergeOutcomes({
    ...round,
    outcomes,
    faults: round.faults.filter((fault) => !late.includes(fault)),
  })
  const hasFailed = own.state === 'fail' || isStopped

  const overrules = (child: WatchedProcess): boolean =>
    overrulesPass && isMissed(child) && (own.state !== 'skip' || isCrash(child.ending))
  const isOverruled = (job: Job): boolean =>
    [...job.members.values()].some(overrules) || (own.state === 'pass' && hasSilentConflict(job))
  const overruled = hasFailed ? undefined : children.jobs.find(isOverruled)
  const job = overruled ?? children.job
  const members = [...(job?.members.values() ?? [])]
  const counts = (child: WatchedProcess): boolean => hasFailed || overrules(child)
  const ranks =
    job &&
    describeRanks(
      job,
      late.length > 0 || !hasFailed ? late : findAbandoning(watch, job),
      counts,
      watch.hasGivenUp,
    )
  const judged = !ranks
    ? mergeOutcomes({ worldSize: 0, outcomes: new Map(), faults: late })
    : hasFailed || overruled
      ? judgeWatched(watch, job.evidence, ranks, root)
      : mergeOutcomes(ranks)

  const isExplained = judged.failures.some(({ kind }) => kind !== 'timeout')
  const others = children.others.filter(
    (child) =>
      overrules(child) ||
      (hasFailed &&
        !isExplained &&
        (isCrash(child.ending) || (child.exception && child.isFromMultiprocessing))),
  )
  const theirs = [...describeOthers(others), ...judged.failures]
  const rootRank = [...(job?.members ?? [])].find(([, { isRoot }]) => isRoot)?.[0]
  const remaining = own.failures
    .filter((fault) => theirs.length === 0 || !repeats(fault, [...members, ...others]))
    .map((fault) => ({ ...fault, ranks: rootRank === undefined ? [] : [rootRank] }))
  const failures = [...theirs, ...remaining]
  const [first] = failures
  const all = [...children.jobs.flatMap((each) => [...each.members.values()]), ...children.others]
  const nameOf = (child: WatchedProcess): string => {
    const who = watch.nameOf(child)
    return typeof who === 'number' ? `rank ${who}` : who
  }
  const isSkipped = own.state === 'skip' || (overrulesPass && judged.state === 'skip')
  const verdict: Verdict = {
    ...own,
    ...withFailures(failures),
    state: first ? 'fail' : isSkipped ? 'skip' : 'pass',
    cause: first && {
      kind: first.kind,
      ranks: ascending(failures.flatMap((fault) => fault.ranks)),
    },
    note: first
      ? undefined
      : (own.note ??
        (isSkipped
          ? judged.note
          : (noteCrashes(all, nameOf) ?? (job && noteExcused(job.evidence, root))))),
    isFault: own.isFault || isStopped,
    ranks: job
      ? judged.ranks.map((each) => ({
          ...each,
          durationMs: own.durationMs,
          ...(own.state === 'skip' && !first && { state: 'skip' }),
          ...(each.rank === rootRank && remaining.length > 0 && { state: 'fail' }),
        }))
      : own.ranks.map((each) =>
          first ? { ...each, state: 'fail', errors: failures.map(({ error }) => error) } : each,
        ),
  }
  const needsTorchrun = own.failures.some(({ error }) =>
    NEEDS_TORCHRUN.test(`${error.name}: ${error.message}`),
  )
  return needsTorchrun && !job
    ? amend(
        verdict,
        "It seems to be written for torchrun. To run it on every rank, pass --nproc-per-node or set per: 'rank'.",
      )
    : verdict
}
