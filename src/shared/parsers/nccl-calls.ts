import { DTYPES, REDUCTIONS } from '../protocol/calls.ts'
import type { LoggedCalls } from '../protocol/programs.ts'

const LAST_CALLS_KEPT = 4
/** For each communicator. Earlier ones are only counted. */
const COLLECTIVES_KEPT = 10_000

const CALL =
  /NCCL INFO (\w+): opCount \w+ .* count (\d+) datatype (\d+) op (\d+) root (\d+) comm (\S+)/
const JOINED = /NCCL INFO .*comm (\S+) rank (\d+) nranks (\d+) (.*) - Init (?:START|COMPLETE)/

type Communicator = LoggedCalls['communicators'][number]

function describeCall([, name = '', count, dtype, op, root]: string[]): string {
  const parts = [`${count} × ${DTYPES[Number(dtype)] ?? `type ${dtype}`}`]
  // The number of a custom reduction differs from rank to rank.
  if (name.includes('Reduce')) parts.push(REDUCTIONS[Number(op)] ?? 'preMulSum')
  if (/^(Reduce|Broadcast|Gather|Scatter)$/.test(name)) parts.push(`root ${root}`)
  if (name === 'Send' || name === 'Recv') parts.push(`${name === 'Send' ? 'to' : 'from'} ${root}`)
  return `${name}(${parts.join(', ')})`
}

/** Follows one process's log at NCCL_DEBUG=INFO, with the subsystems INIT and COLL. */
export class CallReader {
  readonly #byAddress = new Map<string, Communicator>()
  readonly #communicators = new Map<string, Communicator>()
  readonly #last: string[] = []
  #ncclRank: number | undefined

  read(lines: string): void {
    for (const line of lines.split('\n')) {
      const call = CALL.exec(line)
      const joined = call ? null : JOINED.exec(line)
      if (call) this.#addCall(call)
      else if (joined) this.#join(joined)
    }
  }

  /** Nothing, if the process joined no communicator. */
  get calls(): Omit<LoggedCalls, 'rank'> | undefined {
    if (this.#ncclRank === undefined) return undefined
    return {
      ncclRank: this.#ncclRank,
      last: this.#last,
      communicators: [...this.#communicators.values()],
    }
  }

  #join([, address = '', rank, size, rest = '']: string[]): void {
    // Some releases give a split no id, but its parent, turn and colour name it as well.
    const [, parent = '', turn] = /parent (\S+) (.*color -?\d+)/.exec(rest) ?? []
    const id = turn
      ? `${this.#byAddress.get(parent)?.id} ${turn} ${/commId \w+$/.exec(rest)?.[0] ?? ''}`
      : (/commId (\w+)/.exec(rest)?.[1] ?? '')
    const communicator = this.#communicators.get(id) ?? {
      id,
      size: Number(size),
      skipped: 0,
      collectives: [],
    }
    this.#communicators.set(id, communicator)
    this.#byAddress.set(address, communicator)
    this.#ncclRank ??= Number(rank)
  }

  #addCall(fields: string[]): void {
    const text = describeCall(fields)
    if (this.#last.push(text) > LAST_CALLS_KEPT) this.#last.shift()
    const communicator = this.#byAddress.get(fields[6] ?? '')
    if (!communicator || /^(Send|Recv)\(/.test(text)) return
    if (communicator.collectives.push(text) < 2 * COLLECTIVES_KEPT) return
    communicator.skipped += communicator.collectives.splice(0, COLLECTIVES_KEPT).length
  }
}
