import { createHash } from 'node:crypto'
import { inspect, isDeepStrictEqual } from 'node:util'
import type { DType } from '../../../shared/protocol/calls.ts'
import { type NonEmpty, nameRanks, range, ranksOf } from '../../../shared/ranks.ts'
import { indentedTable } from '../../../shared/text.ts'
import { BufferView } from '../buffers/buffer.ts'
import { bytesPerElement, decode } from '../buffers/dtypes.ts'
import type { CallSite } from '../call-site.ts'
import { packObject, unpackObject } from '../calls/objects.ts'
import type { Membership } from '../groups/membership.ts'
import type { Scalar } from '../types.ts'
import type { Comparison } from './value-comparison.ts'

/** Buffers are compared by the hashes of their pieces, and only a differing piece travels. */
const PIECE_LENGTH = 65_536
const ELEMENTS_SHOWN = 6

interface Digest {
  dtype: DType
  length: number
  hashes: string[]
}

interface Holding {
  rank: number
  value?: unknown
  digest?: Digest
  piece?: Uint8Array
}

function pieceOf(bytes: ArrayBuffer, dtype: DType, piece: number): Uint8Array {
  const pieceBytes = PIECE_LENGTH * bytesPerElement(dtype)
  return new Uint8Array(bytes).subarray(piece * pieceBytes, (piece + 1) * pieceBytes)
}

function digestOf(bytes: ArrayBuffer, { dtype, length }: BufferView): Digest {
  const hashes = range(Math.ceil(length / PIECE_LENGTH)).map((piece) =>
    createHash('sha256')
      .update(pieceOf(bytes, dtype, piece))
      .digest('base64'),
  )
  return { dtype, length, hashes }
}

function findBuckets(holdings: Holding[]): NonEmpty<Holding>[] {
  const buckets: NonEmpty<Holding>[] = []
  for (const holding of holdings) {
    const bucket = buckets.find(([{ value, digest }]) =>
      isDeepStrictEqual([value, digest], [holding.value, holding.digest]),
    )
    if (bucket) bucket.push(holding)
    else buckets.push([holding])
  }
  return buckets
}

function firstDifference<T>(lists: ArrayLike<T>[]): number {
  const [first = [], ...rest] = lists
  const index = range(first.length).find((at) => rest.some((list) => list[at] !== first[at]))
  return index ?? 0
}

function describeBuckets(buckets: NonEmpty<Holding>[], piece: number): string {
  const differingByte = firstDifference(
    buckets.flatMap(([holding]) => (holding.piece ? [holding.piece] : [])),
  )
  const rows = buckets.map((bucket) => {
    const [{ value, digest, piece: bytes = new Uint8Array() }] = bucket
    if (!digest)
      return [nameRanks(ranksOf(bucket)), inspect(value, { depth: 6, breakLength: Infinity })]
    const start = Math.floor(differingByte / bytesPerElement(digest.dtype))
    const index = piece * PIECE_LENGTH + start
    const shown = Array.from<Scalar>(
      decode(Uint8Array.from(bytes).buffer, digest.dtype).subarray(start, start + ELEMENTS_SHOWN),
    )
    const rest = index + shown.length < digest.length ? ', …' : ''
    return [
      nameRanks(ranksOf(bucket)),
      `${digest.length} × ${digest.dtype}, from [${index}]: ${shown.join(', ')}${rest}`,
    ]
  })
  return indentedTable(rows)
}

/** Whether every member holds an equal value, or a buffer with the same bits. */
export function compareAcrossRanks(
  received: unknown,
  membership: Membership,
  site: CallSite,
): Promise<Comparison> {
  const buffer =
    received instanceof BufferView ? BufferView.check('The buffer', received) : undefined
  const packed = buffer ? undefined : packObject(received)
  const download = buffer?.download()
  const call = membership.describe({ kind: 'toBeSameOnAllRanks' }, site)

  return membership.context.activity.enqueue(async () => {
    const bytes = await download
    const { payloads = [] } = await membership.clear(call, {
      packed,
      digest: buffer && bytes && digestOf(bytes, buffer),
    })
    const holdings = (payloads as { packed?: Uint8Array; digest?: Digest }[]).map(
      ({ packed: theirs, digest }, index): Holding => ({
        rank: membership.communicator.ranks[index] ?? -1,
        value: theirs && unpackObject(theirs),
        digest,
      }),
    )
    const buckets = findBuckets(holdings)
    const subject = `the ranks of group '${membership.name}'`
    if (buckets.length === 1)
      return { pass: true, message: `expected a difference, but ${subject} all hold the same` }

    const piece = firstDifference(
      buckets.flatMap(([{ digest }]) => (digest ? [digest.hashes] : [])),
    )
    if (holdings.some(({ digest }) => digest)) {
      const { payloads: pieces = [] } = await membership.clear(
        call,
        buffer && bytes && pieceOf(bytes, buffer.dtype, piece),
      )
      for (const [index, holding] of holdings.entries())
        holding.piece = pieces[index] as Uint8Array | undefined
    }
    return {
      pass: false,
      message: `${subject} hold ${buckets.length} different values\n${describeBuckets(buckets, piece)}`,
    }
  })
}
