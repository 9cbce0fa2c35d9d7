// Sets the verdict on a program's children beside that on the program, which started them.

import type { PythonError } from '../../shared/protocol/python.ts'
import type { Fault, Verdict } from '../../shared/protocol/verdicts.ts'
import { ascending, range } from '../../shared/ranks.ts'
import { explainDeaths } from '../verdicts/deaths.ts'
import { mergeOutcomes, withFailures } from '../verdicts/verdict.ts'
import type { Job } from '../watching/jobs.ts'
import { isCrash, type WatchedProcess } from '../watching/process-table.ts'
import type { WatchedState } from '../watching/state.ts'
import { hasCrashedUnseen, hasUnexpectedStatus } from './child-ends.ts'
import type { RanksRound } from './ranks.ts'

/** What launchers raise when a child has failed, and where PyTorch's test classes do. */
const ECHOES = ['ProcessExitedException', 'ProcessRaisedException', 'ChildFailedError']
const ECHOING_FUNCTIONS = ['_check_return_codes', '_check_no_test_errors', '_join_processes']

/** The program's own result, and what follows from it for its children. */
export interface Starter {
  verdict: Verdict
  /** The program failed, or was stopped. */
  hasFailed: boolean
  /** Whether this child's end fails a test that would have passed. */
  overrules: (child: WatchedProcess) => boolean
  /** The one whose ranks the verdict shows. */
  job: Job | undefined
  /** The program's ranks turn a pass into a failure. */
  isOverruled: boolean
}

/** Whether the job's calls differ or have no match, and nothing suggests that the test meant it. */
function hasSilentConflict({ evidence }: Job): boolean {
  return evidence.faultyConflict !== undefined && !evidence.hasFailure
}

/** `round` has no timeout among its faults: `isLate` says whether there is one. */
export function judgeStarter(state: WatchedState, round: RanksRound, isLate: boolean): Starter {
  const isStopped = state.hasGivenUp || isLate
  const outcomes = new Map(round.outcomes)
  for (const rank of isStopped ? range(round.worldSize) : [])
    if (outcomes.get(rank)?.state !== 'fail')
      outcomes.set(rank, { ...outcomes.get(rank), state: 'pass', errors: [] })
  const faults = [...explainDeaths(round.deaths ?? []), ...round.faults]
  const own = mergeOutcomes({ ...round, outcomes, faults })
  const hasFailed = own.state === 'fail' || isStopped
  const overrules = (child: WatchedProcess): boolean =>
    (hasCrashedUnseen(child) || hasUnexpectedStatus(child)) &&
    (own.state !== 'skip' || isCrash(child.ending))
  const isOverruled = (job: Job): boolean =>
    [...job.members.values()].some(overrules) || (own.state === 'pass' && hasSilentConflict(job))
  const overruled = hasFailed ? undefined : state.jobs.find(isOverruled)
  return {
    verdict: { ...own, isFault: own.isFault || isStopped },
    hasFailed,
    overrules,
    job: overruled ?? state.leadingJob,
    isOverruled: overruled !== undefined,
  }
}

/** Harnesses raise an error that only quotes their child's, or says how it ended. */
function echoes({ error }: Fault, raised: PythonError[], children: WatchedProcess[]): boolean {
  const isFromHarness = ({ name, frames }: PythonError): boolean =>
    name === error.name && frames.some((frame) => ECHOING_FUNCTIONS.includes(frame.name))
  return (
    ECHOES.includes(error.name) ||
    raised.some(isFromHarness) ||
    children.some(
      ({ exception }) => exception?.message && error.message.includes(exception.message.trim()),
    )
  )
}

/** `ofRanks` is the verdict on the job. `others` are the children to blame that are no ranks. */
export function combine(
  state: WatchedState,
  { verdict: own, job }: Starter,
  ofRanks: Verdict,
  others: { processes: WatchedProcess[]; faults: Fault[] },
): Verdict {
  const members = [...(job?.members ?? [])]
  const children = [...members.map(([, child]) => child), ...others.processes]
  const theirs = [...others.faults, ...ofRanks.failures]
  const rootRank = members.find(([, { isRoot }]) => isRoot)?.[0]
  const remaining = own.failures
    .filter((fault) => theirs.length === 0 || !echoes(fault, state.raisedByRoot, children))
    .map((fault) => ({ ...fault, ranks: rootRank === undefined ? [] : [rootRank] }))
  const failures = [...theirs, ...remaining]
  const [first] = failures
  const isSkipped = own.state === 'skip' || ofRanks.state === 'skip'
  return {
    ...own,
    ...withFailures(failures),
    state: first ? 'fail' : isSkipped ? 'skip' : 'pass',
    cause: first && { kind: first.kind, ranks: ascending(failures.flatMap((each) => each.ranks)) },
    note: first ? undefined : (own.note ?? (isSkipped ? ofRanks.note : undefined)),
    ranks: job
      ? ofRanks.ranks.map((each) => ({
          ...each,
          durationMs: own.durationMs,
          ...(own.state === 'skip' && !first && { state: 'skip' }),
          ...(each.rank === rootRank && remaining.length > 0 && { state: 'fail' }),
        }))
      : own.ranks.map((each) =>
          first ? { ...each, state: 'fail', errors: failures.map(({ error }) => error) } : each,
        ),
  }
}
