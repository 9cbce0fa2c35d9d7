// For some calls a backend reads and writes a tensor's memory as it lies, and ignores its strides.

import type { Mismatch, NextCall } from '../../shared/protocol/calls.ts'
import type { TensorFacts } from '../../shared/protocol/watched-calls.ts'
import { groupBy, nameRanks, ranksOf } from '../../shared/ranks.ts'

export interface TensorLayout {
  /** Without the first dimension, along which calls split and join tensors. */
  shape: string
  /** The tensor's dimensions of more than one element, from the outermost in memory, unless that is the first. */
  order: string
  /** The tensor's elements have gaps between them, or share memory. */
  hasGaps: boolean
  /** Such as `channels_last`. Nothing for a contiguous tensor. */
  name: string | undefined
}

type Laid = NextCall & { layouts?: TensorLayout[] | undefined }

export function describeLayout({
  count,
  shape = [count ?? 0],
  strides,
}: TensorFacts): TensorLayout {
  const strideOf = (dimension: number): number => strides?.[dimension] ?? 0
  const order = [...shape.keys()]
    .filter((dimension) => shape[dimension] !== 1)
    .sort((left, right) => strideOf(right) - strideOf(left))
  const hasGaps =
    strides !== undefined &&
    order.some(
      (dimension, place) =>
        strideOf(dimension) !==
        order.slice(place + 1).reduce((size, inner) => size * (shape[inner] ?? 1), 1),
    )
  const isChannelsLast = !hasGaps && shape.length === 4 && strides?.[1] === 1
  const name = isChannelsLast ? 'channels_last' : strides && `strides [${strides.join(', ')}]`
  return {
    shape: shape.slice(1).join(),
    order: order.slice(order[0] === 0 ? 1 : 0).join(),
    hasGaps,
    name,
  }
}

/** For calls that otherwise agree. */
export function compareLayouts(calls: Laid[]): Mismatch | undefined {
  if (calls.length < 2 || calls.every(({ call }) => call.layout === undefined)) return undefined
  const tensors = calls.flatMap(({ rank, layouts = [] }) =>
    layouts.map((layout) => ({ rank, ...layout })),
  )
  const found = (odd: { rank: number }[], flaw: string): Mismatch => {
    const culprits = ranksOf(odd)
    const detail = `on ${nameRanks(culprits)} ${flaw}. Pass tensor.contiguous(), and copy the result back`
    return { field: 'layout', calls, culprits, detail }
  }
  const gapped = tensors.filter(({ hasGaps }) => hasGaps)
  if (gapped.length > 0)
    return found(gapped, 'a tensor is not dense, and the backend ignores its strides')
  // Tensors of different shapes may be views that are meant to meet as they lie.
  const differing = groupBy(tensors, ({ shape }) => shape).find(
    (alike) => new Set(alike.map(({ order }) => order)).size > 1,
  )
  return (
    differing &&
    found(
      differing.filter(({ name }) => name !== undefined),
      'the elements lie in another order than those that they meet',
    )
  )
}
