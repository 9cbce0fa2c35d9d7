import { checkOptions } from '../../../shared/checks.ts'
import { BufferView } from '../buffers/buffer.ts'
import {
  checkInPlace,
  checkPartner,
  checkPeer,
  checkReduction,
  checkShare,
  type GroupMember,
  operation,
  overlap,
  type Plan,
  type ReadyCall,
} from './plan.ts'
import { planUnevenAllGather, planUnevenAllToAll } from './uneven.ts'

function resultBuffer(
  member: GroupMember,
  out: unknown,
  like: BufferView,
  length: number,
): BufferView {
  return out === undefined
    ? member.allocate(like.dtype, length)
    : checkPartner('out', out, like.dtype, length)
}

function planReduction(
  kind: 'allReduce' | 'reduce',
  input: unknown,
  op: unknown,
  out: unknown,
  root?: number,
): Plan<BufferView> {
  const x = BufferView.check('x', input)
  const { dtype, length: count } = x
  const reduction = checkReduction(op, dtype)
  const result = out === undefined ? x : checkPartner('out', out, dtype, count)
  checkInPlace(x, result, 0)
  return {
    signature: { kind, count, dtype, op: reduction.name, root },
    operations: [
      operation(kind, dtype, count, {
        input: x.placeOf(),
        output: result.placeOf(),
        reduction,
        peer: root,
      }),
    ],
    result,
  }
}

export function planAllReduce(input: unknown, options: unknown): Plan<BufferView> {
  const { op, out } = checkOptions('allReduce()', options, ['op', 'out'])
  return planReduction('allReduce', input, op, out)
}

export function planReduce(
  member: GroupMember,
  input: unknown,
  options: unknown,
): Plan<BufferView> {
  const { root, op, out } = checkOptions('reduce()', options, ['root', 'op', 'out'])
  return planReduction('reduce', input, op, out, checkPeer('root', root, member))
}

export function planBroadcast(
  member: GroupMember,
  input: unknown,
  options: unknown,
): Plan<BufferView> {
  const x = BufferView.check('x', input)
  const { dtype, length: count } = x
  const root = checkPeer('root', checkOptions('broadcast()', options, ['root']).root, member)
  return {
    signature: { kind: 'broadcast', count, dtype, root },
    operations: [
      operation('broadcast', dtype, count, { input: x.placeOf(), output: x.placeOf(), peer: root }),
    ],
    result: x,
  }
}

export function planAllGather(
  member: GroupMember,
  input: unknown,
  options: unknown,
): Plan<BufferView> {
  const x = BufferView.check('x', input)
  const { dtype, length: count } = x
  const { out, counts } = checkOptions('allGather()', options, ['out', 'counts'])
  if (counts !== undefined) return planUnevenAllGather(member, x, out, counts)
  const result = resultBuffer(member, out, x, count * member.size)
  checkInPlace(x, result, count * member.rank)
  return {
    signature: { kind: 'allGather', count, dtype },
    operations: [
      operation('allGather', dtype, count, { input: x.placeOf(), output: result.placeOf() }),
    ],
    result,
  }
}

export function planReduceScatter(
  member: GroupMember,
  input: unknown,
  options: unknown,
): Plan<BufferView> {
  const x = BufferView.check('x', input)
  const { op, out } = checkOptions('reduceScatter()', options, ['op', 'out'])
  const reduction = checkReduction(op, x.dtype)
  const share = checkShare(x, member)
  const result = resultBuffer(member, out, x, share)
  checkInPlace(result, x, share * member.rank)
  return {
    signature: { kind: 'reduceScatter', count: x.length, dtype: x.dtype, op: reduction.name },
    operations: [
      operation('reduceScatter', x.dtype, share, {
        input: x.placeOf(),
        output: result.placeOf(),
        reduction,
      }),
    ],
    result,
  }
}

export function planAllToAll(
  member: GroupMember,
  input: unknown,
  options: unknown,
): Plan<BufferView> {
  const x = BufferView.check('x', input)
  const { out, ...counts } = checkOptions('allToAll()', options, [
    'out',
    'sendCounts',
    'recvCounts',
  ])
  if (out !== undefined && overlap(x, BufferView.check('out', out))) {
    throw new RangeError('x and out overlap, and NCCL has no in-place all-to-all.')
  }
  if (counts.sendCounts !== undefined || counts.recvCounts !== undefined)
    return planUnevenAllToAll(member, x, out, counts)
  const share = checkShare(x, member)
  const result = resultBuffer(member, out, x, x.length)
  return {
    signature: { kind: 'allToAll', count: x.length, dtype: x.dtype },
    operations: [
      operation('allToAll', x.dtype, share, { input: x.placeOf(), output: result.placeOf() }),
    ],
    result,
  }
}

export function planGather(
  member: GroupMember,
  input: unknown,
  options: unknown,
): Plan<BufferView | undefined> {
  const x = BufferView.check('x', input)
  const { dtype, length: count } = x
  const given = checkOptions('gather()', options, ['root', 'out'])
  const root = checkPeer('root', given.root, member)
  const result =
    root === member.rank ? resultBuffer(member, given.out, x, count * member.size) : undefined
  if (result) checkInPlace(x, result, count * root)
  return {
    signature: { kind: 'gather', count, dtype, root },
    operations: [
      operation('gather', dtype, count, {
        input: x.placeOf(),
        output: result?.placeOf(),
        peer: root,
      }),
    ],
    result,
  }
}

export function planScatter(
  member: GroupMember,
  output: unknown,
  options: unknown,
): Plan<BufferView> {
  const into = BufferView.check('into', output)
  const { dtype, length: count } = into
  const given = checkOptions('scatter()', options, ['root', 'from'])
  const root = checkPeer('root', given.root, member)
  const from =
    root === member.rank ? checkPartner('from', given.from, dtype, count * member.size) : undefined
  if (from) checkInPlace(into, from, count * root)
  return {
    signature: { kind: 'scatter', count, dtype, root },
    operations: [
      operation('scatter', dtype, count, {
        input: from?.placeOf(),
        output: into.placeOf(),
        peer: root,
      }),
    ],
    result: into,
  }
}

/** A real all-reduce of one byte, whose value nobody reads. */
export function planBarrier(scratch: BufferView): Plan<undefined> & ReadyCall<undefined> {
  return {
    signature: { kind: 'barrier' },
    operations: [
      operation('allReduce', scratch.dtype, 1, {
        input: scratch.placeOf(),
        output: scratch.placeOf(),
      }),
    ],
    result: undefined,
  }
}
