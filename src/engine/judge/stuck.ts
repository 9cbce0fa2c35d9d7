// Who is to blame when time runs out on programs whose calls are watched.

import type { Fault } from '../../shared/protocol/verdicts.ts'
import { toErrorData } from '../../shared/pytest/errors.ts'
import { ranksOf } from '../../shared/ranks.ts'
import {
  assignBlame,
  describePositions,
  originOfTimeout,
  type Position,
} from '../verdicts/blame.ts'
import { describeEnding } from '../verdicts/deaths.ts'
import type { Evidence } from '../watching/evidence.ts'
import { describeOutsideWait } from '../watching/outside-waits.ts'
import { hasEndedBadly, isCrash } from '../watching/process-table.ts'
import { listRunning } from '../watching/running.ts'
import {
  describeStacks,
  isWaiting,
  mpiCallOf,
  pythonStacksOf,
  type RunningProgram,
  userFramesOf,
} from '../watching/stacks.ts'
import type { WatchedState } from '../watching/state.ts'

const DEATHS_SHOWN = 3

export interface Stuck {
  positions: Position[]
  running: RunningProgram[]
  /** The ranks whose time has run out. */
  late: number[]
  /** A sentence for each child that has died, and for which someone may be waiting. */
  deaths?: string[]
}

/** `stepOf` says what a rank is in, unless it has finished. */
export function findPositions(
  evidence: Evidence | undefined,
  running: RunningProgram[],
  stepOf: (rank: number) => string | undefined,
): Position[] {
  const waits = evidence?.waits ?? []
  const ranks = ranksOf(evidence?.ranks ?? [])
  return (evidence?.ranks ?? []).map(({ rank, end, failure }) => {
    const own = running.find(({ who }) => who === rank)
    // A rank that left in good order waits for nobody. One that failed may have done so in its call.
    const wait = end?.isGone && !failure ? undefined : waits.find((each) => each.rank === rank)
    const last = evidence?.log.of(rank).at(-1)
    const [first] = own?.processes ?? []
    const isMute = first?.python !== undefined && pythonStacksOf(own).length === 0
    return {
      rank,
      step: stepOf(rank),
      wait,
      isInBackend: own !== undefined && isWaiting(own),
      mpiCall: mpiCallOf(own),
      outside: own && describeOutsideWait(own, running, ranks),
      isSilent: isMute || first?.state === 'stopped',
      lastCall: last && { call: last.call, wasAgreed: !wait },
    }
  })
}

/** A crash or an exception of a child is a fault of its own. */
function describeDeadChildren(state: WatchedState): string[] {
  return [...state.active]
    .flatMap((child) => {
      const { ending, exception, isFromMultiprocessing, name, owner } = child
      if (
        !ending ||
        !isFromMultiprocessing ||
        !hasEndedBadly(child) ||
        exception ||
        isCrash(ending)
      )
        return []
      const whose = state.ownRanks ? ` of rank ${owner}` : ''
      const why = ending.how === 'signal' && ending.isOutOfMemory ? ', out of memory' : ''
      return `Before that, the child process ${name}${whose} ${describeEnding(ending)}${why}.`
    })
    .slice(-DEATHS_SHOWN)
}

/** Where each rank stands, by default by the last examination. `stepOf` takes an owner. */
export function locate(
  state: WatchedState,
  stepOf: (rank: number) => string | undefined,
  examinations = state.examinations,
): Stuck {
  const { evidence, ownRanks } = state
  const running = listRunning(state, examinations)
  // A child that has failed is only on its way out.
  const isLate = (rank: number): boolean =>
    ownRanks ? stepOf(rank) !== undefined : evidence?.isBusy(rank) === true
  const late = running.flatMap(({ who }) => (typeof who === 'number' && isLate(who) ? who : []))
  const stepOfChild = (rank: number): string | undefined =>
    late.includes(rank) ? (stepOf(0) ?? 'the test') : undefined
  const members = ownRanks ? undefined : state.leadingJob?.members
  const positions = findPositions(evidence, running, ownRanks ? stepOf : stepOfChild)
  for (const position of positions)
    position.hasNoProcess = members?.has(position.rank) === false && evidence?.isBusy(position.rank)
  return {
    positions,
    running,
    late,
    deaths: describeDeadChildren(state),
  }
}

export function blameStuck({ positions, late }: Stuck): number[] {
  const culprits = assignBlame(positions, late)
  // Ranks in a call that is not watched are most likely waiting for those that are in none.
  const busy = culprits.filter((rank) => !positions[rank]?.isInBackend)
  const finished = positions.filter(({ step }) => step === undefined)
  const isUnwatched = positions.every(({ lastCall, wait }) => !lastCall && !wait)
  if (busy.length > 0) return busy
  return isUnwatched && finished.length > 0 ? ranksOf(finished) : culprits
}

/** Where each rank is, and the children that have died. */
export function tabulateStuck({ positions, deaths = [] }: Stuck, backend = 'PyTorch'): string[] {
  return [...(positions.length > 0 ? [describePositions(positions, backend)] : []), ...deaths]
}

export function describeStuck(stuck: Stuck, headline: string): Fault {
  const { positions, running } = stuck
  const ranks = blameStuck(stuck)
  const message = [headline, ...tabulateStuck(stuck), ...describeStacks(running, ranks)].join('\n')
  const name = 'TimeoutError'
  const frames = userFramesOf(running.find(({ who }) => who === ranks[0]) ?? running[0])
  return frames.length > 0
    ? { kind: 'timeout', ranks, error: toErrorData({ name, message, frames, related: [] }) }
    : {
        kind: 'timeout',
        ranks,
        error: { name, message },
        origin: originOfTimeout(positions, ranks),
      }
}
