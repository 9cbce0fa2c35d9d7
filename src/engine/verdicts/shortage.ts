// Whether a failure may be only the doing of other worlds that ran beside it.

import type { Shortage, Verdict } from '../../shared/protocol/verdicts.ts'

const OUT_OF_MEMORY =
  /^(OutOf)?MemoryError:|out of memory|_ALLOC_FAILED|can(not|'t) allocate memory|std::bad_alloc/i

/** What the ranks ran out of. Only the leading fault counts, since the others may follow from it. */
export function findShortage({ state, failures: [lead] }: Verdict): Shortage | undefined {
  if (state !== 'fail' || !lead || ['assertion', 'mismatch', 'deadlock'].includes(lead.kind))
    return undefined
  if (OUT_OF_MEMORY.test(`${lead.error.name}: ${lead.error.message}`)) return 'memory'
  return lead.kind === 'timeout' ? 'time' : undefined
}
