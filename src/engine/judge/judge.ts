// The one judge of watched programs: pytest's ranks, the children of a case, and launched programs.
// It is a pure function, so the same state and round always give the same verdict.

import type { LostCheck } from '../../shared/protocol/lost-checks.ts'
import type { Fault, Verdict } from '../../shared/protocol/verdicts.ts'
import { explainDeaths } from '../verdicts/deaths.ts'
import { amend, fold, lead, mergeOutcomes } from '../verdicts/verdict.ts'
import type { Evidence } from '../watching/evidence.ts'
import { isCrash, type WatchedProcess } from '../watching/process-table.ts'
import { listRunning } from '../watching/running.ts'
import { describeStacks } from '../watching/stacks.ts'
import type { WatchedState } from '../watching/state.ts'
import { deathOf, hasCrashedUnseen, noteCrashes } from './child-ends.ts'
import { describeOthers, describeRanks } from './children.ts'
import { blameDeadEnd } from './dead-end.ts'
import { blameAbandoning, blameTimeout, stepIn, type Timeout } from './late.ts'
import { adviseOnMpi, blameMpi, warnOfMpi } from './mpi.ts'
import { judgeRanks, noteExcused, type RanksRound } from './ranks.ts'
import { blameTouches, describeDrifts, describeNonFinite } from './sanitizer.ts'
import { combine, judgeStarter } from './starter.ts'
import { findLostChecks } from './unchecked.ts'
import { describeDifferingVariables } from './variables.ts'

/** What torchrun's variables, or a group that it would have made, were needed for. */
const NEEDS_TORCHRUN =
  /KeyError: '(LOCAL_)?(RANK|WORLD_SIZE)'|environment variable (RANK|WORLD_SIZE|MASTER_\w+) expected, but not set|Default process group has not been initialized/

/** How the programs that the pool started have ended, and what was found of them. */
export interface WatchedRound extends RanksRound {
  timeout?: Timeout | undefined
  /** The failed cases in a launched program's JUnit files. */
  failedCases?: Fault[]
}

export interface Judgement {
  verdict: Verdict
  lostChecks: LostCheck[]
  warnings: string[]
}

/** The faults that say who was too slow, and the round's others. */
function findLate(
  state: WatchedState,
  evidence: Evidence | undefined,
  { faults, causes = [], timeout }: WatchedRound,
): { late: Fault[]; others: Fault[] } {
  const abandoning = evidence && blameAbandoning(state, evidence, [...causes, ...faults])
  if (abandoning) return { late: [abandoning], others: [] }
  const timedOut = state.isInDeadEnd
    ? blameDeadEnd(state, stepIn(state))
    : timeout && blameTimeout(state, timeout)
  return {
    late: [...faults.filter(({ kind }) => kind === 'timeout'), ...(timedOut ? [timedOut] : [])],
    others: faults.filter(({ kind }) => kind !== 'timeout'),
  }
}

function judgeOwnRanks(state: WatchedState, evidence: Evidence, round: WatchedRound): Verdict {
  const { late, others } = findLate(state, evidence, round)
  const missed = [...state.active]
    .filter((child) => !child.isRoot && hasCrashedUnseen(child))
    .map((child) => ({ ...deathOf(child, undefined, []), rank: child.owner }))
  const faults = [...others, ...late, ...explainDeaths(missed)]
  const verdict = judgeRanks(state, evidence, { ...round, faults })
  const mpi = verdict.state === 'fail' ? undefined : blameMpi(state)
  if (mpi) return judgeRanks(state, evidence, { ...round, faults: [mpi] })
  const advice = [...state.active].some(({ launched }) => launched)
    ? `It started ranks of its own, on every rank. To run it once, pass ${state.setting.isPytest ? '--nccl-gpus' : '--gpus'} or set per: 'node'.`
    : adviseOnMpi(state)
  return advice ? amend(verdict, advice) : verdict
}

function judgeChildren(state: WatchedState, round: WatchedRound): Verdict {
  const timeouts = findLate(state, undefined, round)
  const starter = judgeStarter(
    state,
    { ...round, faults: timeouts.others },
    timeouts.late.length > 0,
  )
  const { job, hasFailed, overrules } = starter
  // The program's own error then only follows from its children's.
  const abandoning = hasFailed && job && blameAbandoning(state, job.evidence, timeouts.late)
  const late = abandoning ? [abandoning] : timeouts.late
  const counts = (child: WatchedProcess): boolean => hasFailed || overrules(child)
  const ranks = job && describeRanks(job, { late, counts, hasGivenUp: state.hasGivenUp })
  const ofRanks =
    ranks && (hasFailed || starter.isOverruled)
      ? judgeRanks(state, job.evidence, ranks)
      : mergeOutcomes(ranks ?? { worldSize: 0, outcomes: new Map(), faults: late })

  const needsCause =
    hasFailed &&
    ofRanks.failures.every(
      ({ kind }) => kind === 'timeout' || (state.isInDeadEnd && kind === 'deadlock'),
    )
  const mayBeCause = (child: WatchedProcess): boolean =>
    isCrash(child.ending) || (child.exception !== undefined && child.isFromMultiprocessing)
  const processes = [...state.active].filter(
    (child) =>
      !child.isRoot &&
      !state.lasting.jobs.placeOf(child) &&
      (overrules(child) || (needsCause && mayBeCause(child))),
  )
  const combined = combine(state, starter, ofRanks, {
    processes,
    faults: describeOthers(processes),
  })
  const verdict =
    state.isInDeadEnd && processes.length > 0
      ? fold(combined, ({ kind }) => kind === 'deadlock')
      : combined
  const needsTorchrun = starter.verdict.failures.some(({ error }) =>
    NEEDS_TORCHRUN.test(`${error.name}: ${error.message}`),
  )
  return needsTorchrun && !job
    ? amend(
        verdict,
        `It seems to be written for torchrun. To run it on every rank, pass ${state.setting.isPytest ? '--nccl-ranks' : '--nproc-per-node'} or set per: 'rank'.`,
      )
    : verdict
}

/** Puts a broken message, and the failed cases of a launched program, among the round's other faults. */
function gatherFaults(
  state: WatchedState,
  { failedCases = [], ...round }: WatchedRound,
): WatchedRound {
  const unreadable = state.unreadable.slice(0, 1).map(({ owner, reason }): Fault => {
    const message = `A process wrote an event that the pool cannot read (${reason}), so it was stopped. Only the pool's probes may write to the file that VITEST_NCCL_EVENTS names.`
    const ranks = state.ownRanks ? [owner] : []
    return { kind: 'error', ranks, error: { name: 'ProgramError', message }, origin: {} }
  })
  // A case that fails skips its calls. Calls that differ only in their arguments make it fail.
  const conflict = failedCases.length > 0 ? state.evidence?.conflict : undefined
  const casesLead = !(conflict && 'mismatch' in conflict && conflict.mismatch.field !== 'kind')
  return {
    ...round,
    timeout: failedCases.length > 0 ? undefined : round.timeout,
    causes: [...unreadable, ...(round.causes ?? []), ...(casesLead ? failedCases : [])],
    faults: [...(casesLead ? [] : failedCases), ...round.faults],
  }
}

/** What went wrong in a test that passes all the same. It follows "passed, but". */
function noteOnPass(state: WatchedState): string | undefined {
  const { evidence, active, ownRanks, setting } = state
  const nameOf = (child: WatchedProcess): string => {
    const who = ownRanks ? child.name : state.nameOf(child)
    return typeof who === 'number' ? `rank ${who}` : who
  }
  const children = [...active].filter(({ isRoot }) => !isRoot)
  return noteCrashes(children, nameOf) ?? (evidence && noteExcused(evidence, setting.root))
}

/** Each rank's, or for a program that started none its own. */
function listHashSeeds({ ownRanks, leadingJob, lasting }: WatchedState): Verdict['hashSeeds'] {
  const pythons = lasting.table.all.filter(({ hashSeed }) => hashSeed !== undefined)
  const processes =
    ownRanks?.ranks.map(({ rank }) => pythons.find(({ owner }) => owner === rank)) ??
    leadingJob?.evidence.ranks.map(({ rank }) => leadingJob.members.get(rank)) ??
    pythons.slice(0, 1)
  const seeds = processes.map((process) => process?.hashSeed ?? null)
  return seeds.some((seed) => seed !== null) ? seeds : undefined
}

export function judge(state: WatchedState, given: WatchedRound): Judgement {
  const round = gatherFaults(state, given)
  const judged = state.ownRanks
    ? judgeOwnRanks(state, state.ownRanks, round)
    : judgeChildren(state, round)
  const drifts = describeDrifts(state)
  const hints = judged.state === 'fail' ? describeDifferingVariables(state) : []
  const verdict = [...describeNonFinite(state), ...drifts, ...hints].reduce(
    amend,
    lead(judged, blameTouches(state)),
  )
  const hasPassed = verdict.state === 'pass'
  return {
    verdict: {
      ...verdict,
      note: verdict.note ?? (hasPassed ? noteOnPass(state) : undefined),
      hashSeeds: listHashSeeds(state),
      ...(state.delayedAt.size > 0 && { delayedAt: [...state.delayedAt] }),
      ...(state.streamCount > 0 && { streamCount: state.streamCount }),
      ...(verdict.state === 'fail' && {
        stacks: describeStacks(listRunning(state), [], 'whole').join('\n') || undefined,
      }),
    },
    lostChecks: findLostChecks(state, hasPassed),
    warnings: [...state.lasting.losses.warnings, ...warnOfMpi(state), ...drifts],
  }
}
