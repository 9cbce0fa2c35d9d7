// Collectives with a count for each rank. NCCL has none, so they are groups of sends and receives.

import type { Operation } from '../../../shared/addon/types.ts'
import type { Signature } from '../../../shared/protocol/calls.ts'
import type { BufferView } from '../buffers/buffer.ts'
import {
  checkCounts,
  checkInPlace,
  checkPartner,
  checkShare,
  type GroupMember,
  operation,
  type Plan,
  type ReadyCall,
  sum,
} from './plan.ts'

/** One transfer for each peer with a count. The shares lie in a row, or else all at the start. */
function transfers(
  kind: 'send' | 'recv',
  buffer: BufferView,
  counts: number[],
  isInRow = true,
): Operation[] {
  let start = 0
  return counts.flatMap((count, peer) => {
    const place = buffer.placeOf(start)
    if (isInRow) start += count
    return count === 0
      ? []
      : operation(kind, buffer.dtype, count, { input: place, output: place, peer })
  })
}

export function planUnevenAllGather(
  member: GroupMember,
  x: BufferView,
  out: unknown,
  given: unknown,
): Plan<BufferView> {
  const counts = checkCounts('counts', given, member)
  if (counts[member.rank] !== x.length) {
    throw new RangeError(
      `counts[${member.rank}] says that this rank gives ${counts[member.rank]} elements, but x has ${x.length}.`,
    )
  }
  const result =
    out === undefined
      ? member.allocate(x.dtype, sum(counts))
      : checkPartner('out', out, x.dtype, sum(counts))
  checkInPlace(x, result, sum(counts.slice(0, member.rank)))
  return {
    signature: { kind: 'allGather', dtype: x.dtype, counts },
    operations: [
      ...transfers(
        'send',
        x,
        counts.map(() => x.length),
        false,
      ),
      ...transfers('recv', result, counts),
    ],
    result,
  }
}

export function planUnevenAllToAll(
  member: GroupMember,
  x: BufferView,
  out: unknown,
  given: { sendCounts?: unknown; recvCounts?: unknown },
): Plan<BufferView> {
  const { dtype } = x
  const sendCounts =
    given.sendCounts === undefined
      ? Array.from({ length: member.size }, () => checkShare(x, member))
      : checkCounts('sendCounts', given.sendCounts, member)
  if (sum(sendCounts) !== x.length) {
    throw new RangeError(`sendCounts add up to ${sum(sendCounts)} elements, but x has ${x.length}.`)
  }
  const recvCounts =
    given.recvCounts === undefined ? undefined : checkCounts('recvCounts', given.recvCounts, member)
  if (recvCounts && recvCounts[member.rank] !== sendCounts[member.rank]) {
    throw new RangeError(
      `This rank sends itself ${sendCounts[member.rank]} elements, but recvCounts[${member.rank}] is ${recvCounts[member.rank]}.`,
    )
  }
  const provided =
    out === undefined ? undefined : checkPartner('out', out, dtype, recvCounts && sum(recvCounts))
  const launch = (counts: number[]): ReadyCall<BufferView> => {
    const result = provided ?? member.allocate(dtype, sum(counts))
    return {
      operations: [...transfers('send', x, sendCounts), ...transfers('recv', result, counts)],
      result,
    }
  }

  const signature: Signature = {
    kind: 'allToAll',
    dtype,
    sendCounts,
    recvCounts,
    outLength: recvCounts ? undefined : provided?.length,
  }
  // Ranks that know their recvCounts still take part, since a peer may be inferring its own.
  return {
    signature,
    payload: sendCounts,
    complete: (everyones) =>
      launch((everyones as number[][]).map((counts) => counts[member.rank] ?? 0)),
  }
}
