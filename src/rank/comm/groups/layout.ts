// Which ranks make up a new group.

import { checkArray, checkWhole, isRecord } from '../../../shared/checks.ts'
import { ascending, range } from '../../../shared/ranks.ts'
import { show } from '../../../shared/text.ts'
import { checkPeer } from '../calls/plan.ts'

/** A list of distinct ranks of a group, sorted. */
export function checkRankList(value: unknown, size: number): number[] {
  if (value === undefined) return range(size)
  const ranks = checkArray('ranks', value).map((rank, index) =>
    checkPeer(`ranks[${index}]`, rank, { size }),
  )
  if (ranks.length === 0)
    throw new RangeError('ranks is empty, and a group needs at least one member.')
  const duplicate = ranks.find((rank, index) => ranks.indexOf(rank) !== index)
  if (duplicate !== undefined) throw new RangeError(`ranks lists rank ${duplicate} twice.`)
  return ascending(ranks)
}

export interface AxisPlace {
  axis: string
  /** Shared by the ranks that differ from this one along this axis alone. */
  color: number
}

/** Where a rank sits in a grid whose last axis varies fastest. */
export function placeInMesh(
  axes: unknown,
  rank: number,
  size: number,
): { shape: string; places: AxisPlace[] } {
  if (!isRecord(axes) || Object.keys(axes).length === 0) {
    throw new TypeError(
      `mesh() takes the length of each axis, as in { dp: 2, tp: 2 }, but got ${show(axes)}.`,
    )
  }
  const lengths = Object.entries(axes).map(([axis, length]) => ({
    axis,
    length: checkWhole(`Axis ${axis}`, length, 1, size),
  }))
  const shape = `{ ${lengths.map(({ axis, length }) => `${axis}: ${length}`).join(', ')} }`
  let stride = lengths.reduce((product, { length }) => product * length, 1)
  if (stride !== size)
    throw new RangeError(
      `A mesh of ${shape} has ${stride} places, but the group has ${size} ranks.`,
    )

  const places = lengths.map(({ axis, length }) => {
    stride /= length
    return { axis, color: rank - (Math.floor(rank / stride) % length) * stride }
  })
  return { shape, places }
}
