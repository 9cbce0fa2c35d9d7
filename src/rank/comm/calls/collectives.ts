import { checkOptions } from '../../../shared/checks.ts'
import { BufferView } from '../buffers/buffer.ts'
import {
  checkInPlace,
  checkPartner,
  checkPeer,
  checkReduction,
  checkShare,
  operation,
  overlap,
  type Launch,
  type Plan,
  type Seat,
} from './plan.ts'
import { planUnevenAllGather, planUnevenAllToAll } from './uneven.ts'

function resultBuffer(seat: Seat, out: unknown, like: BufferView, length: number): BufferView {
  return out === undefined
    ? seat.allocate(like.dtype, length)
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

export function planReduce(seat: Seat, input: unknown, options: unknown): Plan<BufferView> {
  const { root, op, out } = checkOptions('reduce()', options, ['root', 'op', 'out'])
  return planReduction('reduce', input, op, out, checkPeer('root', root, seat))
}

export function planBroadcast(seat: Seat, input: unknown, options: unknown): Plan<BufferView> {
  const x = BufferView.check('x', input)
  const { dtype, length: count } = x
  const root = checkPeer('root', checkOptions('broadcast()', options, ['root']).root, seat)
  return {
    signature: { kind: 'broadcast', count, dtype, root },
    operations: [
      operation('broadcast', dtype, count, { input: x.placeOf(), output: x.placeOf(), peer: root }),
    ],
    result: x,
  }
}

export function planAllGather(seat: Seat, input: unknown, options: unknown): Plan<BufferView> {
  const x = BufferView.check('x', input)
  const { dtype, length: count } = x
  const { out, counts } = checkOptions('allGather()', options, ['out', 'counts'])
  if (counts !== undefined) return planUnevenAllGather(seat, x, out, counts)
  const result = resultBuffer(seat, out, x, count * seat.size)
  checkInPlace(x, result, count * seat.rank)
  return {
    signature: { kind: 'allGather', count, dtype },
    operations: [
      operation('allGather', dtype, count, { input: x.placeOf(), output: result.placeOf() }),
    ],
    result,
  }
}

export function planReduceScatter(seat: Seat, input: unknown, options: unknown): Plan<BufferView> {
  const x = BufferView.check('x', input)
  const { op, out } = checkOptions('reduceScatter()', options, ['op', 'out'])
  const reduction = checkReduction(op, x.dtype)
  const share = checkShare(x, seat)
  const result = resultBuffer(seat, out, x, share)
  checkInPlace(result, x, share * seat.rank)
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

export function planAllToAll(seat: Seat, input: unknown, options: unknown): Plan<BufferView> {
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
    return planUnevenAllToAll(seat, x, out, counts)
  const share = checkShare(x, seat)
  const result = resultBuffer(seat, out, x, x.length)
  return {
    signature: { kind: 'allToAll', count: x.length, dtype: x.dtype },
    operations: [
      operation('allToAll', x.dtype, share, { input: x.placeOf(), output: result.placeOf() }),
    ],
    result,
  }
}

export function planGather(
  seat: Seat,
  input: unknown,
  options: unknown,
): Plan<BufferView | undefined> {
  const x = BufferView.check('x', input)
  const { dtype, length: count } = x
  const given = checkOptions('gather()', options, ['root', 'out'])
  const root = checkPeer('root', given.root, seat)
  const result =
    root === seat.rank ? resultBuffer(seat, given.out, x, count * seat.size) : undefined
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

export function planScatter(seat: Seat, output: unknown, options: unknown): Plan<BufferView> {
  const into = BufferView.check('into', output)
  const { dtype, length: count } = into
  const given = checkOptions('scatter()', options, ['root', 'from'])
  const root = checkPeer('root', given.root, seat)
  const from =
    root === seat.rank ? checkPartner('from', given.from, dtype, count * seat.size) : undefined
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
export function planBarrier(scratch: BufferView): Plan<undefined> & Launch<undefined> {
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
