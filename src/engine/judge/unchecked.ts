// What a round's verdict does not cover.

import type { LostCheck } from '../../shared/protocol/lost-checks.ts'
import { nameRanks } from '../../shared/ranks.ts'
import { quoteAll } from '../../shared/text.ts'
import { MOST_PENDING } from '../matching/watched-calls.ts'
import type { Evidence } from '../watching/evidence.ts'
import type { Job } from '../watching/jobs.ts'
import type { WatchedState } from '../watching/state.ts'
import { findLostMpiCheck } from './mpi.ts'

function findInEvidence(evidence: Evidence, hasPassed: boolean): LostCheck[] {
  const { groups, pairs } = evidence
  const lost: LostCheck[] = []
  const add = (code: LostCheck['code'], message: string): number => lost.push({ code, message })
  const namesOf = (labels: { name: string }[]): string =>
    quoteAll([...new Set(labels.map(({ name }) => name))].sort())
  // After a failure, a partner may be missing only because its rank was stopped.
  const unchecked = hasPassed ? evidence.unchecked : []
  if (groups.strangeWorld)
    add('groupsUnknown', `Calls were not watched, because ${groups.strangeWorld}.`)
  if (groups.reconfigured.size > 0)
    add(
      'groupsUnknown',
      `Calls on ${namesOf([...groups.reconfigured])} were not checked once it had been reconfigured, because PyTorch does not say who its members then are.`,
    )
  if (groups.hasUnknownCommunicator)
    add(
      'groupsUnknown',
      "Calls on a communicator from ncclCommShrink were not checked, because NCCL's log does not say who its members are. In a program that is linked with libnccl.so, they are.",
    )
  if (unchecked.length > 0)
    add(
      'groupsUnknown',
      `Some calls on ${namesOf(unchecked.map(({ call }) => call.group))} were not checked, because the pool could not tell which calls of the other ranks they met.`,
    )
  if (pairs.hasOverflowed)
    add(
      'tooManyCalls',
      `Calls were not watched, because one rank got ${MOST_PENDING} calls ahead of another.`,
    )
  if (evidence.hasUnseenReduction)
    add(
      'reductionUnseen',
      'On Gloo, the ranks were not checked to use the same reduction, because this release of PyTorch does not show it. A later release does.',
    )
  return lost
}

/** A group is made only once all its members are there, so a rank that nobody saw did run. */
function findUnseenRanks({ evidence, members }: Job, hasPassed: boolean): LostCheck[] {
  const unseen = evidence.ranks.flatMap(({ rank }) => (members.has(rank) ? [] : rank))
  const hasCalls = [...members.keys()].some((rank) => evidence.log.of(rank).length > 0)
  if (!hasPassed || !hasCalls || unseen.length === 0) return []
  const message = `The calls of a world of ${evidence.ranks.length} were not checked, because the pool did not see ${nameRanks(unseen)}. It sees no child whose environment was cleared, or that runs on another machine.`
  return [{ code: 'ranksUnseen', message }]
}

export function findLostChecks(state: WatchedState, hasPassed: boolean): LostCheck[] {
  const { ownRanks, jobs, lasting } = state
  const ofJob = (job: Job): LostCheck[] => {
    const unseen = findUnseenRanks(job, hasPassed)
    return [...unseen, ...findInEvidence(job.evidence, hasPassed && unseen.length === 0)]
  }
  return [
    ...lasting.losses.checks.values(),
    ...(ownRanks ? findInEvidence(ownRanks, hasPassed) : jobs.flatMap(ofJob)),
    ...findLostMpiCheck(state),
  ]
}
