import { createHash } from 'node:crypto'
import { inspect, isDeepStrictEqual } from 'node:util'
import type { DType } from '../../../shared/protocol/calls.ts'
import { minorityRanks, type NonEmpty, nameRanks, range, ranksOf } from '../../../shared/ranks.ts'
import { indentedTable } from '../../../shared/text.ts'
import { BufferView } from '../buffers/buffer.ts'
import { bytesPerElement, decode } from '../buffers/dtypes.ts'
import type { CallSite } from '../call-site.ts'
import { packPlainData, unpackObject } from '../calls/objects.ts'
import { copyPlainData } from '../calls/plain-data.ts'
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

/** A value with a digest in each buffer's place, and those same digests by their paths. */
interface Summary {
  value: unknown
  digests: [path: string, digest: Digest][]
}

interface Holding extends Summary {
  rank: number
}

function pieceOf(bytes: ArrayBuffer, dtype: DType, piece: number): Uint8Array {
  const pieceBytes = PIECE_LENGTH * bytesPerElement(dtype)
  return new Uint8Array(bytes).subarray(piece * pieceBytes, (piece + 1) * pieceBytes)
}

function hashPieces(bytes: ArrayBuffer, { dtype, length }: Digest): string[] {
  return range(Math.ceil(length / PIECE_LENGTH)).map((piece) =>
    createHash('sha256')
      .update(pieceOf(bytes, dtype, piece))
      .digest('base64'),
  )
}

/** The value as it is now. Its digests have no hashes yet, and `buffers` are in their order. */
function summarize(received: unknown): { summary: Summary; buffers: BufferView[] } {
  const digests: Summary['digests'] = []
  const buffers: BufferView[] = []
  const value = copyPlainData(received, {
    onBuffer(buffer, path) {
      buffers.push(BufferView.check(path ? `The buffer at ${path}` : 'The buffer', buffer))
      const digest = { dtype: buffer.dtype, length: buffer.length, hashes: [] }
      digests.push([path, digest])
      return digest
    },
    // It may read a variable that differs between ranks. An object could lead on without end.
    onGetter(copy, name, result) {
      if (Object(result) !== result && typeof result !== 'symbol') Reflect.set(copy, name, result)
    },
  })
  return { summary: unpackObject(packPlainData({ value, digests })) as Summary, buffers }
}

/** The ranks that hold equal values, with the fewest first. */
function findBuckets(holdings: Holding[]): NonEmpty<Holding>[] {
  const buckets: NonEmpty<Holding>[] = []
  for (const holding of holdings) {
    const bucket = buckets.find(([{ value }]) => isDeepStrictEqual(value, holding.value))
    if (bucket) bucket.push(holding)
    else buckets.push([holding])
  }
  return buckets.sort((left, right) => left.length - right.length)
}

function firstDifference<T>(lists: ArrayLike<T>[]): number {
  const [first = [], ...rest] = lists
  const index = range(first.length).find((at) => rest.some((list) => list[at] !== first[at]))
  return index ?? 0
}

/** The first place at which every rank has a buffer, and not all the same. */
function findDifferingBuffer(holdings: Holding[]): { path: string; digests: Digest[] } | undefined {
  const byPath = holdings.map(({ digests }) => new Map(digests))
  for (const [path, first] of byPath[0] ?? []) {
    const digests = byPath.flatMap((each) => each.get(path) ?? [])
    if (digests.length === holdings.length && digests.some((it) => !isDeepStrictEqual(it, first)))
      return { path, digests }
  }
  return undefined
}

function describeValue({ value, digests }: Summary): string {
  for (const [, digest] of digests)
    Reflect.set(digest, inspect.custom, () => `${digest.length} × ${digest.dtype}`)
  return inspect(value, { depth: 6, breakLength: Infinity })
}

function describeElements(
  { dtype, length }: Digest,
  piece: number,
  bytes: Uint8Array,
  differingByte: number,
): string {
  const start = Math.floor(differingByte / bytesPerElement(dtype))
  const index = piece * PIECE_LENGTH + start
  const shown = Array.from<Scalar>(
    decode(Uint8Array.from(bytes).buffer, dtype).subarray(start, start + ELEMENTS_SHOWN),
  )
  const rest = index + shown.length < length ? ', …' : ''
  return `${length} × ${dtype}, from [${index}]: ${shown.join(', ')}${rest}`
}

/** Whether every member holds an equal value, in which buffers have the same bits. */
export function compareAcrossRanks(
  received: unknown,
  membership: Membership,
  site: CallSite,
): Promise<Comparison> {
  const { summary, buffers } = summarize(received)
  const download = Promise.all(buffers.map((buffer) => buffer.download()))
  const call = membership.describe({ kind: 'toBeSameOnAllRanks' }, site)
  // Its failure is reported below, once the queue gets there.
  download.catch(() => {})

  return membership.context.activity.enqueue(async () => {
    const contents = await download
    const bytesAt = new Map<string, ArrayBuffer>()
    for (const [index, [path, digest]] of summary.digests.entries()) {
      const bytes = contents[index] as ArrayBuffer
      digest.hashes = hashPieces(bytes, digest)
      bytesAt.set(path, bytes)
    }
    const { payloads = [] } = await membership.clear(call, packPlainData(summary))
    const { ranks, rank } = membership.communicator
    const holdings = payloads.map(
      (packed, index): Holding => ({
        ...(unpackObject(packed) as Summary),
        rank: ranks[index] ?? -1,
      }),
    )
    const buckets = findBuckets(holdings)
    const subject = `the ranks of group '${membership.name}'`
    if (buckets.length === 1)
      return { pass: true, message: `expected a difference, but ${subject} all hold the same` }

    const differing = findDifferingBuffer(holdings)
    let describe = (holding: Holding): string => describeValue(holding)
    if (differing) {
      const { path, digests } = differing
      const piece = firstDifference(digests.map(({ hashes }) => hashes))
      const own = pieceOf(bytesAt.get(path) as ArrayBuffer, (digests[rank] as Digest).dtype, piece)
      const pieces = (await membership.clear(call, own)).payloads as Uint8Array[]
      const differingByte = firstDifference(pieces)
      describe = (holding) => {
        const index = holdings.indexOf(holding)
        const [digest, bytes] = [digests[index] as Digest, pieces[index] as Uint8Array]
        const elements = describeElements(digest, piece, bytes, differingByte)
        return path ? `${path}: ${elements}` : elements
      }
    }
    const rows = buckets.map((bucket) => [nameRanks(ranksOf(bucket)), describe(bucket[0])])
    return {
      pass: false,
      message: `${subject} hold ${buckets.length} different values\n${indentedTable(rows)}`,
      culprits: minorityRanks(buckets),
    }
  })
}
