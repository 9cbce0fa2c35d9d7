import { DTYPES, REDUCTIONS, type Signature } from '../protocol/calls.ts'
import type { CommunicatorEvent, WatchEvent } from '../protocol/watched-calls.ts'

const CALL =
  /NCCL INFO (\w+): opCount \w+ .* count (\d+) datatype (\d+) op (\d+) root (\d+) comm (\S+)/
const JOINED = /NCCL INFO .*?(\w*) ?comm (\S+) rank (\d+) nranks (\d+) (.*) - Init (START|COMPLETE)/
const ABORTED = /NCCL INFO .* - (Abort|Revoke) (START|COMPLETE)/
const REDUCING = ['AllReduce', 'Reduce', 'ReduceScatter']
const ROOTED = ['Reduce', 'Broadcast', 'Gather', 'Scatter']
const COLLECTIVES = new Set([...REDUCING, ...ROOTED, 'AllGather', 'AlltoAll'])

/** One-sided calls have no partner, and nor need one that moves nothing. */
function readSignature([, kind = '', ...fields]: string[]): Signature | undefined {
  const [count = 0, type = 0, op = 0, root = 0] = fields.map(Number)
  const dtype = DTYPES[type] ?? `type ${type}`
  if (count === 0) return undefined
  if (kind === 'Send' || kind === 'Recv')
    return {
      kind,
      transfers: [{ direction: kind === 'Send' ? 'send' : 'recv', peer: root, count, dtype }],
    }
  if (!COLLECTIVES.has(kind)) return undefined
  // To its peers, a sum that one rank scales first is a sum. Each such has a number of its own.
  const reduction = op < REDUCTIONS.indexOf('preMulSum') ? REDUCTIONS[op] : 'sum'
  return {
    kind,
    count,
    dtype,
    ...(REDUCING.includes(kind) && { op: reduction }),
    ...(ROOTED.includes(kind) && { root }),
  }
}

function bytesOf(signature: Signature): number {
  const { count = 0, dtype = '' } = signature.transfers?.[0] ?? signature
  return (count * Number(/\d+/.exec(dtype)?.[0])) / 8
}

/** Follows one process's log at NCCL_DEBUG=INFO, with the subsystems INIT, COLL and DESTROY. */
export class CallReader {
  readonly #byAddress = new Map<string, CommunicatorEvent>()
  readonly #timesMade = new Map<string, number>()
  readonly #readShrinks: () => string
  #count = 0

  /** `readShrinks` gives a line for each `ncclCommShrink` so far: its parent, and the ranks that it left out. */
  constructor(readShrinks: () => string = () => '') {
    this.#readShrinks = readShrinks
  }

  read(lines: string): WatchEvent[] {
    return lines.split('\n').flatMap((line): WatchEvent | [] => {
      const call = CALL.exec(line)
      if (call) return this.#readCall(call) ?? []
      const joined = JOINED.exec(line)
      if (joined) return this.#join(joined) ?? []
      return ABORTED.test(line) ? { type: 'aborted' } : []
    })
  }

  /** The number that the events give the communicator at this address. */
  find(address: string): number | undefined {
    return this.#byAddress.get(address)?.communicator
  }

  #join([, call, address = '', rank, size, rest = '', edge]: string[]): WatchEvent | undefined {
    const isReady = edge === 'COMPLETE'
    const earlier = this.#byAddress.get(address)
    const event =
      isReady && earlier?.isReady === false
        ? earlier
        : this.#begin(call === 'ncclCommShrink', rest, Number(rank), Number(size))
    this.#byAddress.set(address, { ...event, isReady })
    return this.#byAddress.get(address)
  }

  #begin(isShrink: boolean, rest: string, rank: number, size: number): CommunicatorEvent {
    const [, parent, colour] = /parent (\S+) .*color (-?\d+)/.exec(rest) ?? []
    const id = !parent
      ? this.#nameRoot(rest, rank)
      : isShrink
        ? this.#nameShrink(parent, size)
        : this.#nameSplit(parent, `${colour}`, rest)
    const event = { communicator: ++this.#count, id, rank, size, isSplit: parent !== undefined }
    return { type: 'communicator', ...event, isReady: false }
  }

  #nameRoot(rest: string, rank: number): string | null {
    const own = /commId (\w+)/.exec(rest)?.[1]
    return own ? `${own} ${this.#takeTurn(`${own} ${rank}`)}` : null
  }

  /** Some releases give a split no id, but its parent, colour and turn name it as well. */
  #nameSplit(parent: string, colour: string, rest: string): string | null {
    const parentId = this.#byAddress.get(parent)?.id
    if (!parentId) return null
    const turn = this.#takeTurn(parentId)
    return `${parentId} ${colour} ${/(?:split|child)Count (\d+)/.exec(rest)?.[1] ?? turn}`
  }

  /** All shrinks have one colour and one count, and only those who stay take part. */
  #nameShrink(parent: string, size: number): string | null {
    const { id, size: parentSize = 0 } = this.#byAddress.get(parent) ?? {}
    const lists = this.#readShrinks()
      .split('\n')
      .map((line) => line.split(' '))
      .filter(([address]) => address === parent)
    const [, ...excluded] = lists[this.#takeTurn(`shrink of ${parent}`) - 1] ?? []
    if (!id || excluded.length !== parentSize - size) return null
    const name = `${id} without ${excluded.sort().join()}`
    return `${name} ${this.#takeTurn(name)}`
  }

  #takeTurn(key: string): number {
    const turn = (this.#timesMade.get(key) ?? 0) + 1
    this.#timesMade.set(key, turn)
    return turn
  }

  #readCall(fields: string[]): WatchEvent | undefined {
    const communicator = this.find(fields[6] ?? '')
    const signature = readSignature(fields)
    return communicator && signature
      ? { type: 'logged', communicator, signature, bytes: bytesOf(signature) }
      : undefined
  }
}
