import type {
  Mismatch,
  MismatchField,
  NextCall,
  Signature,
  Transfer,
} from '../../shared/protocol/calls.ts'
import { ascending, groupBy, minorityRanks } from '../../shared/ranks.ts'

const SHARED_FIELDS = [
  'kind',
  'dtype',
  'counts',
  'count',
  'op',
  'root',
  'ranks',
  'options',
] as const

function valueOf(call: Signature, field: (typeof SHARED_FIELDS)[number] | 'sendCounts'): unknown {
  // Each rank has its own sendCounts, but either all have them or none.
  return field === 'sendCounts' ? call.sendCounts !== undefined : call[field]?.toString()
}

function pairMismatch(field: MismatchField, detail: string, calls: NextCall[]): Mismatch {
  return { field, detail, calls, culprits: ascending(calls.map(({ rank }) => rank)) }
}

function compareUnevenShares(nextCalls: NextCall[]): Mismatch | undefined {
  for (const [to, receiver] of nextCalls.entries()) {
    const { recvCounts, outLength } = receiver.call
    let total = 0
    for (const [from, sender] of nextCalls.entries()) {
      const sent = sender.call.sendCounts?.[to] ?? 0
      total += sent
      if (recvCounts && recvCounts[from] !== sent) {
        const detail = `rank ${sender.rank} sends ${sent} elements to rank ${receiver.rank}, which expects ${recvCounts[from]}`
        return pairMismatch('recvCounts', detail, [...new Set([sender, receiver])])
      }
    }
    if (outLength !== undefined && outLength !== total) {
      const detail = `rank ${receiver.rank} is sent ${total} elements, and its out holds ${outLength}`
      return { field: 'out', detail, calls: nextCalls, culprits: [receiver.rank] }
    }
  }
  return undefined
}

/** The first difference among the next calls of all members, given in group order. */
export function compareCollective(nextCalls: NextCall[]): Mismatch | undefined {
  for (const field of ['kind', 'sendCounts', ...SHARED_FIELDS.slice(1)] as const) {
    const buckets = groupBy(nextCalls, ({ call }) => valueOf(call, field))
    if (buckets.length > 1) return { field, calls: nextCalls, culprits: minorityRanks(buckets) }
  }
  return nextCalls[0]?.call.sendCounts ? compareUnevenShares(nextCalls) : undefined
}

/** A call's transfers in one direction with one world rank, in order. */
export function transfersWith(
  { call }: NextCall,
  rank: number,
  direction: Transfer['direction'],
): Transfer[] {
  return (call.transfers ?? []).filter(
    (transfer) => transfer.direction === direction && call.group.ranks[transfer.peer] === rank,
  )
}

/** The world ranks that a point-to-point call sends to or receives from. */
export function peersOf({ call }: NextCall): number[] {
  return ascending((call.transfers ?? []).flatMap(({ peer }) => call.group.ranks[peer] ?? []))
}

export function transferMismatch(
  field: MismatchField,
  sender: NextCall,
  sent: Transfer,
  receiver: NextCall,
  expected: Transfer | undefined,
): Mismatch {
  const detail = `rank ${sender.rank} sends ${sent.count} × ${sent.dtype} to rank ${receiver.rank}, which expects ${expected?.count} × ${expected?.dtype}`
  return pairMismatch(field, detail, [...new Set([sender, receiver])])
}

/** The first send that differs from its recv, among calls whose transfers all pair up. */
export function compareTransfers(nextCalls: NextCall[]): Mismatch | undefined {
  const byRank = new Map(nextCalls.map((next) => [next.rank, next]))
  for (const sender of nextCalls) {
    for (const receiver of peersOf(sender).flatMap((peer) => byRank.get(peer) ?? [])) {
      const receives = transfersWith(receiver, sender.rank, 'recv')
      for (const [index, sent] of transfersWith(sender, receiver.rank, 'send').entries()) {
        const expected = receives[index]
        const field = (['dtype', 'count'] as const).find((name) => sent[name] !== expected?.[name])
        if (!field) continue
        return transferMismatch(field, sender, sent, receiver, expected)
      }
    }
  }
  return undefined
}
