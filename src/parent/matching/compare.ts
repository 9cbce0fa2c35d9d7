import type {
  Head,
  Mismatch,
  MismatchField,
  Signature,
  Transfer,
} from '../../shared/protocol/calls.ts'
import { ascending, dissenters, groupBy } from '../../shared/ranks.ts'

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

function pairMismatch(field: MismatchField, detail: string, calls: Head[]): Mismatch {
  return { field, detail, calls, culprits: ascending(calls.map(({ rank }) => rank)) }
}

function compareUnevenShares(heads: Head[]): Mismatch | undefined {
  for (const [to, receiver] of heads.entries()) {
    const { recvCounts, outLength } = receiver.call
    let total = 0
    for (const [from, sender] of heads.entries()) {
      const sent = sender.call.sendCounts?.[to] ?? 0
      total += sent
      if (recvCounts && recvCounts[from] !== sent) {
        const detail = `rank ${sender.rank} sends ${sent} elements to rank ${receiver.rank}, which expects ${recvCounts[from]}`
        return pairMismatch('recvCounts', detail, [...new Set([sender, receiver])])
      }
    }
    if (outLength !== undefined && outLength !== total) {
      const detail = `rank ${receiver.rank} is sent ${total} elements, and its out holds ${outLength}`
      return { field: 'out', detail, calls: heads, culprits: [receiver.rank] }
    }
  }
  return undefined
}

/** The first difference among the heads of all members, given in group order. */
export function compareCollective(heads: Head[]): Mismatch | undefined {
  for (const field of ['kind', 'sendCounts', ...SHARED_FIELDS.slice(1)] as const) {
    const camps = groupBy(heads, ({ call }) => valueOf(call, field))
    if (camps.length > 1) return { field, calls: heads, culprits: dissenters(camps) }
  }
  return heads[0]?.call.sendCounts ? compareUnevenShares(heads) : undefined
}

/** A head's transfers in one direction with one world rank, in order. */
export function transfersWith(
  { call }: Head,
  rank: number,
  direction: Transfer['direction'],
): Transfer[] {
  return (call.transfers ?? []).filter(
    (transfer) => transfer.direction === direction && call.group.ranks[transfer.peer] === rank,
  )
}

/** The world ranks that a point-to-point head names. */
export function peersOf({ call }: Head): number[] {
  return ascending((call.transfers ?? []).flatMap(({ peer }) => call.group.ranks[peer] ?? []))
}

/** The first send that differs from its recv, among heads whose transfers all pair up. */
export function compareTransfers(heads: Head[]): Mismatch | undefined {
  const byRank = new Map(heads.map((head) => [head.rank, head]))
  for (const sender of heads) {
    for (const receiver of peersOf(sender).flatMap((peer) => byRank.get(peer) ?? [])) {
      const receives = transfersWith(receiver, sender.rank, 'recv')
      for (const [index, sent] of transfersWith(sender, receiver.rank, 'send').entries()) {
        const expected = receives[index]
        const field = (['dtype', 'count'] as const).find((name) => sent[name] !== expected?.[name])
        if (!field) continue
        const detail = `rank ${sender.rank} sends ${sent.count} × ${sent.dtype} to rank ${receiver.rank}, which expects ${expected?.count} × ${expected?.dtype}`
        return pairMismatch(field, detail, [...new Set([sender, receiver])])
      }
    }
  }
  return undefined
}
