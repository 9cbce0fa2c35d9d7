// Ranks that took too long: for a peer's call, which gave up waiting, or for a launch's time limit.

import type { Fault } from '../../shared/protocol/verdicts.ts'
import { ranksOf } from '../../shared/ranks.ts'
import { firstLine } from '../../shared/text.ts'
import type { Evidence } from '../watching/evidence.ts'
import { listRunning } from '../watching/running.ts'
import { lineOf } from '../watching/stacks.ts'
import type { WatchedState } from '../watching/state.ts'
import { blameStuck, describeStuck, findPositions, locate } from './stuck.ts'

/** A launch's time limit, which has run out. */
export interface Timeout {
  /** The start of a sentence. */
  program: string
  timeoutMs: number
}

export const stepIn = ({ setting }: WatchedState): string =>
  setting.isPytest ? 'the test' : 'the program'

/**
 * If a call gave up waiting and nothing else went wrong, this one fault blames the ranks that kept
 * it waiting. It takes the place of `faults`, which can then only be the aborts of those that gave up.
 */
export function blameAbandoning(
  state: WatchedState,
  evidence: Evidence,
  faults: readonly Fault[],
): Fault | undefined {
  const { abandoned } = evidence
  const [first] = abandoned
  const isAbort = ({ kind, ranks }: Fault): boolean =>
    kind === 'crash' && ranks.some((rank) => ranksOf(abandoned).includes(rank))
  const hasOwnFailure = evidence.ranks.some(
    ({ failure }) => failure && !failure.isFromPeer && failure.silently !== 'stopped',
  )
  const failure = first && evidence.of(first.rank).failure
  if (!failure || hasOwnFailure || !faults.every(isAbort)) return undefined
  const running = listRunning(state)
  const positions = findPositions(evidence, running, (rank) =>
    evidence.isBusy(rank, failure.order) ? stepIn(state) : undefined,
  )
  const later = state.hasGivenUp ? ` ${state.setting.graceMs}ms later` : ''
  const headline = `A call of rank ${first.rank} gave up waiting, and its peers had not made it${later}. It raised: ${firstLine(failure.message)}`
  return describeStuck({ positions, running, late: [first.rank] }, headline)
}

/** Nothing, if a rank that the pool started had failed before the time ran out. */
export function blameTimeout(
  state: WatchedState,
  { program, timeoutMs }: Timeout,
): Fault | undefined {
  const { ownRanks } = state
  if (ownRanks?.hasFailure) return undefined
  const stuck = locate(state, (rank) => (ownRanks?.of(rank).end ? undefined : stepIn(state)))
  const [culprit] = blameStuck(stuck)
  const line = lineOf(stuck.running.find(({ who }) => who === culprit))
  const where = line ? `, with rank ${culprit} at ${line}` : ''
  return describeStuck(stuck, `${program} timed out in ${timeoutMs}ms${where}`)
}
