import type { Mismatch, NextCall, Wait } from '../../shared/protocol/calls.ts'
import { ranksOf } from '../../shared/ranks.ts'
import { compareCollective, transferMismatch } from './compare.ts'
import { compareLayouts, type TensorLayout } from './layouts.ts'

// Matches calls that went to the backend with nobody holding them. A false alarm is worse than a miss.

/** A call as its rank made it. A transfer has one entry in `transfers`. */
export interface WatchedCall extends NextCall {
  /** Each backend of a group keeps an order of its own. */
  backend: string
  /** How many parts of its case the rank had ended. */
  part: number
  isAfterFailure: boolean
  /** Where the backend keeps transfers with different tags apart. */
  tag?: number | undefined
  /** For a call that only moves data. */
  bytes?: number | undefined
  /** The call's dtype is the caller's own. In NCCL's log it may be one that a framework has put in its place. */
  isTyped?: boolean
  /** Of the tensors whose memory the backend takes as it lies. */
  layouts?: TensorLayout[] | undefined
  /** The backend lets a receive be longer than its send. */
  mayBeLonger?: boolean
  /** For a receive from any source, the pairs; otherwise all the calls on its communicator. */
  isUnordered?: 'receive' | 'communicator' | undefined
}

export interface WatchedMismatch<Watched> extends Mismatch {
  calls: (Watched & NextCall)[]
}

/** Calls that must pair up in order: a communicator's collectives, or transfers in one direction. */
interface Queue<Watched> {
  /** A side for each member, or for the sender and the receiver. */
  sides: { rank: number; pending: Watched[] }[]
  /** The call is not judged once any of these has had an unordered call. */
  scopes: string[]
  matched: number
  mismatch?: WatchedMismatch<Watched> | undefined
}

/** Fields that a call may leave open. They are compared only if every member gives them. */
const OPTIONAL_FIELDS = ['dtype', 'count', 'counts', 'op'] as const
/** A rank that is further ahead of a peer than this ends the matching on that communicator. */
export const MOST_PENDING = 100_000

/** Any data may be sent as plain bytes. */
function isRaw({ dtype }: { dtype?: string }): boolean {
  return dtype === 'uint8' || dtype === 'int8'
}

function compareMembers(calls: WatchedCall[]): Mismatch | undefined {
  const [first] = calls
  const types = calls.flatMap(({ isTyped, call }) => (isTyped && !isRaw(call) ? [call.dtype] : []))
  // Without a reduction, a backend only moves bytes.
  const movesSameBytes =
    new Set(types).size <= 1 &&
    calls.every(({ bytes, call }) => bytes && !call.op && bytes === first?.bytes)
  const open = OPTIONAL_FIELDS.filter(
    (field) => movesSameBytes || calls.some(({ call }) => call[field] === undefined),
  )
  const blanks = Object.fromEntries(open.map((field) => [field, undefined]))
  return compareCollective(calls.map(({ rank, call }) => ({ rank, call: { ...call, ...blanks } })))
}

function comparePair([send, receive]: WatchedCall[]): Mismatch | undefined {
  const [sent, expected] = [send?.call.transfers?.[0], receive?.call.transfers?.[0]]
  if (!send?.bytes || !receive?.bytes || !sent || !expected) return undefined
  const fits = send.bytes === receive.bytes || (receive.mayBeLonger && send.bytes < receive.bytes)
  const isSameType = sent.dtype === expected.dtype
  if (fits && (isSameType || [sent, expected].some(isRaw))) return undefined
  return transferMismatch(isSameType ? 'count' : 'dtype', send, sent, receive, expected)
}

function sends({ call }: WatchedCall): boolean {
  return call.transfers?.[0]?.direction === 'send'
}

function append<Value>(map: Map<string, Value>, key: string, make: () => Value): Value {
  const value = map.get(key) ?? make()
  map.set(key, value)
  return value
}

/** This class's answers depend on each rank's own order of calls, and never on the order between ranks. */
export class WatchedCalls<Watched extends WatchedCall = WatchedCall> {
  hasOverflowed = false
  readonly #queues = new Map<string, Queue<Watched>>()
  readonly #unordered = new Set<string>()
  /** For each receiver and tag, the sends or the receives that it has too many of. It needs no pairs. */
  readonly #surpluses = new Map<string, { scope: string; calls: Watched[] }>()

  /** Asked for after every call, so the usual answer must cost nothing. */
  #hasMismatch = false

  record(watched: Watched): void {
    const { rank, call, backend, isUnordered, tag = '' } = watched
    const scope = `${call.group.communicator} ${backend}`
    const [transfer] = call.transfers ?? []
    if (isUnordered === 'communicator') this.#unordered.add(scope)
    if (!transfer && !isUnordered) {
      const { ranks } = call.group
      return this.#add(scope, [scope], ranks, ranks.indexOf(rank), watched)
    }
    const isSend = sends(watched)
    const peer = call.group.ranks[transfer?.peer ?? -1]
    const inbox = `${scope} to ${isSend ? peer : rank} ${tag}`
    const { calls } = append(this.#surpluses, inbox, () => ({ scope, calls: [] as Watched[] }))
    if (calls[0] && sends(calls[0]) !== isSend) calls.shift()
    else if (!this.#unordered.has(scope)) calls.push(watched)
    if (isUnordered === 'receive') this.#unordered.add(inbox)
    if (peer === undefined) return
    const pair = isSend ? [rank, peer] : [peer, rank]
    this.#add(`${inbox} from ${pair[0]}`, [scope, inbox], pair, isSend ? 0 : 1, watched)
  }

  /** The first mismatch of each queue that has one. */
  get mismatches(): WatchedMismatch<Watched>[] {
    if (!this.#hasMismatch) return []
    return this.#judged((queue) => queue.mismatch !== undefined).flatMap(
      ({ mismatch }) => mismatch ?? [],
    )
  }

  /** In each queue, the first call of each rank that still lacks a partner. */
  get waits(): (Watched & Wait)[] {
    return this.#judged(({ sides }) => sides.some(({ pending }) => pending.length > 0)).flatMap(
      ({ sides }) => {
        const heads = sides.flatMap(({ pending }) => pending.slice(0, 1))
        return heads.flatMap((head) => {
          const absent = sides.filter(({ pending: [other] }) => !other || hasSkipped(other, head))
          return absent.length > 0 ? { ...head, awaited: ranksOf(absent) } : []
        })
      },
    )
  }

  /** Every call that has no partner so far. A later call could pair with one of these. */
  get unpaired(): Watched[] {
    const fromAnySource = [...this.#surpluses].flatMap(([inbox, { scope, calls }]) =>
      this.#unordered.has(inbox) && !this.#unordered.has(scope) ? calls : [],
    )
    const queued = this.#judged(() => true).flatMap(({ sides }) =>
      sides.flatMap(({ pending }) => pending),
    )
    return [...queued, ...fromAnySource]
  }

  /** Some calls could not be matched at all. */
  get hasUnordered(): boolean {
    return this.#unordered.size > 0
  }

  #judged(isWanted: (queue: Queue<Watched>) => boolean): Queue<Watched>[] {
    return [...this.#queues]
      .filter(([, queue]) => isWanted(queue) && !this.#isUnordered(queue))
      .sort(([left], [right]) => (left < right ? -1 : 1))
      .map(([, queue]) => queue)
  }

  #isUnordered({ scopes }: Queue<Watched>): boolean {
    return scopes.some((scope) => this.#unordered.has(scope))
  }

  #add(
    key: string,
    scopes: string[],
    ranks: readonly number[],
    side: number,
    watched: Watched,
  ): void {
    const queue = append(
      this.#queues,
      key,
      (): Queue<Watched> => ({
        sides: ranks.map((rank) => ({ rank, pending: [] })),
        scopes,
        matched: 0,
      }),
    )
    if ((queue.sides[side]?.pending.length ?? 0) >= MOST_PENDING) {
      this.hasOverflowed = true
      for (const scope of scopes) this.#unordered.add(scope)
    }
    if (this.#isUnordered(queue)) return
    // Only a call that is first on its side can complete a match.
    if (queue.sides[side]?.pending.push(watched) !== 1) return
    if (queue.sides.some(({ pending }) => pending.length === 0)) return
    const heads = queue.sides.map(({ pending }) => pending[0] as Watched)
    const late = heads.filter(({ isAfterFailure }) => isAfterFailure)
    if (late.some((call) => heads.some((other) => hasSkipped(call, other)))) return
    for (const { pending } of queue.sides) pending.shift()
    queue.matched++
    if (queue.mismatch) return
    const isTransfer = watched.call.transfers !== undefined
    const found = (isTransfer ? comparePair(heads) : compareMembers(heads)) ?? compareLayouts(heads)
    this.#hasMismatch ||= found !== undefined
    queue.mismatch = found && {
      ...found,
      calls: heads,
      ...(!isTransfer && { ordinal: queue.matched }),
    }
  }
}

/** The rank of `call` failed, and moved on from the part in which `other` was made. */
function hasSkipped(call: WatchedCall, other: WatchedCall): boolean {
  return call.isAfterFailure && call.part > other.part
}
