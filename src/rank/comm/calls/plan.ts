// A call's arguments, checked and turned into what the referee compares and what the engine runs.

import { OPERATION_KINDS, type Operation, type Place } from '../../../shared/addon/types.ts'
import {
  checkArray,
  checkChoice,
  checkCount,
  checkOptions,
  checkWhole,
  isRecord,
} from '../../../shared/checks.ts'
import { DTYPES, type DType, REDUCTIONS, type Signature } from '../../../shared/protocol/calls.ts'
import { BufferView } from '../buffers/buffer.ts'
import { bytesPerElement, encodeScalar } from '../buffers/dtypes.ts'

/** This rank's place in the group, and a way to make result buffers. */
export interface GroupMember {
  rank: number
  size: number
  allocate(dtype: DType, length: number): BufferView
}

export interface ReadyCall<Result> {
  operations: Operation[]
  result: Result
}

/** Either ready to launch, or waiting to learn every member's `payload`. */
export type Plan<Result> = { signature: Signature } & (
  | ReadyCall<Result>
  | { payload: unknown; complete(payloads: unknown[]): ReadyCall<Result> }
)

export interface Reduction {
  name: (typeof REDUCTIONS)[number]
  factor?: Uint8Array
}

interface Parts {
  input?: Place | undefined
  output?: Place | undefined
  peer?: number
  reduction?: Reduction
}

export function operation(
  kind: (typeof OPERATION_KINDS)[number],
  dtype: DType,
  count: number,
  parts: Parts,
): Operation {
  const { input, output, peer = 0, reduction } = parts
  return {
    kind: OPERATION_KINDS.indexOf(kind),
    dtype: DTYPES.indexOf(dtype),
    reduction: REDUCTIONS.indexOf(reduction?.name ?? 'sum'),
    factor: reduction?.factor,
    count,
    peer,
    input,
    output,
  }
}

export function checkReduction(op: unknown, dtype: DType): Reduction {
  if (!isRecord(op))
    return { name: checkChoice('op', op ?? 'sum', ['sum', 'prod', 'min', 'max', 'avg']) }
  const { preMulSum } = checkOptions('op', op, ['preMulSum'])
  return { name: 'preMulSum', factor: encodeScalar(preMulSum, dtype, 'preMulSum') }
}

export function checkPeer(
  name: string,
  value: unknown,
  { size }: Pick<GroupMember, 'size'>,
): number {
  return checkWhole(`${name}, a rank within this group of ${size},`, value, 0, size - 1)
}

export function checkCounts(name: string, value: unknown, { size }: GroupMember): number[] {
  const counts = checkArray(name, value).map((count, index) =>
    checkCount(`${name}[${index}]`, count),
  )
  if (counts.length === size) return counts
  throw new RangeError(
    `${name} needs one count for each of the group's ${size} ranks, but has ${counts.length}.`,
  )
}

export function checkShare(x: BufferView, { size }: GroupMember): number {
  if (x.length % size === 0) return x.length / size
  throw new RangeError(
    `x has ${x.length} elements, which do not divide evenly among ${size} ranks.`,
  )
}

/** A second buffer of a call. `length` is left out where it is not yet known. */
export function checkPartner(
  name: string,
  value: unknown,
  dtype: DType,
  length: number | undefined,
): BufferView {
  const partner = BufferView.check(name, value)
  if (partner.dtype !== dtype)
    throw new TypeError(
      `${name} must hold ${dtype}, as the other buffer does, but holds ${partner.dtype}.`,
    )
  if (length !== undefined && partner.length !== length) {
    throw new RangeError(`${name} must have ${length} elements, but has ${partner.length}.`)
  }
  return partner
}

export function overlap(left: BufferView, right: BufferView): boolean {
  const end = ({ address, length, dtype }: BufferView): bigint =>
    address + BigInt(length * bytesPerElement(dtype))
  return (
    left.length > 0 && right.length > 0 && left.address < end(right) && right.address < end(left)
  )
}

/** NCCL takes overlapping buffers in one way alone: `part` is `whole` from element `start`. */
export function checkInPlace(part: BufferView, whole: BufferView, start: number): void {
  if (
    !overlap(part, whole) ||
    part.address === whole.address + BigInt(start * bytesPerElement(whole.dtype))
  )
    return
  throw new RangeError(
    `The two buffers overlap. To work in place, one must be the other's slice(${start}, ${start + part.length}) on this rank.`,
  )
}

export function sum(counts: readonly number[]): number {
  return counts.reduce((total, count) => total + count, 0)
}
