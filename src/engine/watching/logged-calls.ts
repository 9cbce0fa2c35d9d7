import type { GroupLabel } from '../../shared/protocol/calls.ts'
import type { LeavingEvent } from '../../shared/protocol/watched-calls.ts'
import { MOST_PENDING } from '../matching/watched-calls.ts'
import type { LoggedCommunicator } from './watched-groups.ts'

type Recording = (group: GroupLabel) => void

/** What one round knows of the communicators in NCCL's log, beside the order of their calls. */
export class LoggedCalls {
  /** Calls on communicators of which some member has not yet been heard of. */
  readonly #early = new Map<LoggedCommunicator, Recording[]>()
  /** By rank: the communicators that it is splitting, or has begun to destroy. */
  readonly #left = new Map<number, Map<LoggedCommunicator, LeavingEvent['reason']>>()

  /** `record` is called once all the communicator's members are known. */
  add(communicator: LoggedCommunicator, record: Recording): void {
    if (communicator.label) return record(communicator.label)
    const early = this.#early.get(communicator) ?? []
    this.#early.set(communicator, early)
    // The communicator's other members may run outside the pool.
    if (early.push(record) < MOST_PENDING) return
    early.length = 0
    communicator.isAbandoned = true
  }

  onMember(communicator: LoggedCommunicator): void {
    const { label } = communicator
    if (!label) return
    for (const record of this.#early.get(communicator) ?? []) record(label)
    this.#early.delete(communicator)
  }

  leave(rank: number, communicator: LoggedCommunicator, reason: LeavingEvent['reason']): void {
    this.#left.set(rank, (this.#left.get(rank) ?? new Map()).set(communicator, reason))
  }

  endSplit(rank: number): void {
    const left = this.#left.get(rank)
    for (const [communicator, reason] of left ?? [])
      if (reason === 'split') left?.delete(communicator)
  }

  /** Why the rank cannot make a call on this communicator, if it cannot. */
  reasonOf(rank: number, { communicator }: GroupLabel): LeavingEvent['reason'] | undefined {
    const left = [...(this.#left.get(rank) ?? [])]
    return left.find(([{ label }]) => label?.communicator === communicator)?.[1]
  }

  get hasAnyLeft(): boolean {
    return [...this.#left.values()].some(({ size }) => size > 0)
  }
}
