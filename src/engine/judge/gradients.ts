// DDP all-reduces a bucket only once all its parameters have gradients, so a rank that lacks one goes on without that call.

import { nameRanks, ranksOf } from '../../shared/ranks.ts'
import type { Conflict } from '../watching/conflicts.ts'

/** The ranks that made another call, or none, where their peers made DDP's. */
export function findLackingGradients(conflict: Conflict): number[] {
  if (!conflict.calls.some(({ isDdps }) => isDdps)) return []
  return ranksOf(
    'mismatch' in conflict
      ? conflict.calls.filter(({ isDdps }) => !isDdps)
      : conflict.deadlock.absent,
  )
}

export function describeLackOfGradients({ calls }: Conflict, lacking: number[]): string {
  const making = nameRanks(ranksOf(calls.filter(({ isDdps }) => isDdps)))
  return `The call of ${making} is DDP's, for a bucket of gradients. On ${nameRanks(lacking)} some of those gradients were not computed: the forward pass left a parameter unused, or there was no backward pass. If that is meant, give DDP find_unused_parameters=True, or use its join().`
}
