import { DTYPES, REDUCTIONS, type Signature } from '../protocol/calls.ts'
import type { CommunicatorEvent, WatchEvent } from '../protocol/watched-calls.ts'

const CALL =
  /NCCL INFO (\w+): opCount \w+ .* count (\d+) datatype (\d+) op (\d+) root (\d+) comm (\S+)/
const JOINED = /NCCL INFO .*comm (\S+) rank (\d+) nranks (\d+) (.*) - Init (START|COMPLETE)/
const ABORTED = /NCCL INFO .* - Abort (START|COMPLETE)/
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

/** Follows one process's log at NCCL_DEBUG=INFO, with the subsystems INIT and COLL. */
export class CallReader {
  readonly #byAddress = new Map<string, CommunicatorEvent>()
  readonly #timesMade = new Map<string, number>()
  #count = 0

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

  #join([, address = '', rank, size, rest = '', edge]: string[]): WatchEvent | undefined {
    const isReady = edge === 'COMPLETE'
    const earlier = this.#byAddress.get(address)
    const event = (isReady && earlier?.isReady === false && earlier) || this.#name(rest, rank, size)
    // Its address may have been another's.
    if (!event) return void this.#byAddress.delete(address)
    this.#byAddress.set(address, { ...event, isReady })
    return this.#byAddress.get(address)
  }

  #name(rest: string, rank = '', size = ''): CommunicatorEvent | undefined {
    // Some releases give a split no id, but its parent, colour and turn name it as well.
    const [, parent = '', colour] = /parent (\S+) .*color (-?\d+)/.exec(rest) ?? []
    const parentId = this.#byAddress.get(parent)?.id
    const own = /commId (\w+)/.exec(rest)?.[1]
    const name = colour ? parentId && `${parentId} ${colour}` : own
    if (!name) return undefined
    const turn = parentId ?? `${name} ${rank}`
    const times = (this.#timesMade.get(turn) ?? 0) + 1
    this.#timesMade.set(turn, times)
    return {
      type: 'communicator',
      communicator: ++this.#count,
      id: `${name} ${/(?:split|child)Count (\d+)/.exec(rest)?.[1] ?? times}`,
      rank: Number(rank),
      size: Number(size),
      isSplit: colour !== undefined,
      isReady: false,
    }
  }

  #readCall(fields: string[]): WatchEvent | undefined {
    const communicator = this.find(fields[6] ?? '')
    const signature = readSignature(fields)
    return communicator && signature
      ? { type: 'logged', communicator, signature, bytes: bytesOf(signature) }
      : undefined
  }
}
