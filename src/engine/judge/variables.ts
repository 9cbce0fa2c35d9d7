// Ranks whose NCCL variables differ may choose different algorithms, and then hang or get wrong values.

import { compareVariables } from '../../shared/compare-variables.ts'
import { compareGiven, describeDifference } from '../report/differences.ts'
import type { WatchedState } from '../watching/state.ts'

/** The pool sets these for each process, or a cluster for each node. */
const OF_ONE_PROCESS = /^NCCL_(DEBUG|SOCKET_IFNAME$|IB_HCA$)/

/** A sentence for each variable in which the ranks' Pythons differed as they joined their world. */
export function describeDifferingVariables({
  ownRanks,
  leadingJob,
  lasting,
}: WatchedState): string[] {
  const byRank = (ownRanks ?? leadingJob?.evidence)?.ranks.map(({ rank }) =>
    ownRanks
      ? lasting.table.all.find(({ owner, variables }) => owner === rank && variables)?.variables
      : leadingJob?.members.get(rank)?.variables,
  )
  if (!byRank?.every((each) => each !== undefined)) return []
  return compareGiven(compareVariables(byRank))
    .filter(({ name, differs }) => differs && !OF_ONE_PROCESS.test(name))
    .map((fact) => `${describeDifference(fact)}.`)
}
