import { freemem, totalmem } from 'node:os'
import { toFailure } from '../../../shared/addon/types.ts'
import { errorFromFailure } from '../../../shared/protocol/errors.ts'
import type { Context } from '../context.ts'
import type { Owner } from '../owner.ts'

const MIB = 1 << 20

// Linux grants memory that it does not have, and kills the process that then touches it.
let hostBytesHeld = 0

function hostBytesAvailable(): number {
  const limit = Math.min(process.constrainedMemory() || Infinity, totalmem())
  return Math.min(freemem(), limit - hostBytesHeld)
}

function outOfMemory(bytes: number, reason: string): RangeError {
  return new RangeError(
    `Cannot allocate ${Math.ceil(bytes / MIB)} MiB: ${reason}. Use a smaller buffer, or free() earlier ones.`,
  )
}

/** A block of device memory, which buffers are views of. */
export class Allocation {
  readonly id: number
  readonly address: bigint
  madeBy: 'cuMemAlloc' | 'ncclMemAlloc' | 'someone else' = 'someone else'
  /** These run before the memory goes. */
  readonly dependants = new Set<() => void>()

  readonly #context: Context
  readonly #hostBytes: number
  readonly #disown: () => void
  #endedBy: string | undefined

  private constructor(
    context: Context,
    owner: Owner,
    block: { id: number; address: bigint },
    hostBytes: number,
  ) {
    this.id = block.id
    this.address = block.address
    this.#context = context
    this.#hostBytes = hostBytes
    hostBytesHeld += hostBytes
    this.#disown = owner.onEnd(() => this.release(`released with ${owner.label}, which made it`))
  }

  static allocate(context: Context, owner: Owner, bytes: number, isSymmetric = false): Allocation {
    const hostBytes = context.facts.device.kind === 'host' ? bytes : 0
    if (hostBytes > MIB && hostBytes > hostBytesAvailable()) {
      throw outOfMemory(bytes, `the host has ${Math.floor(hostBytesAvailable() / MIB)} MiB free`)
    }
    if (!Number.isSafeInteger(bytes)) throw outOfMemory(bytes, 'no device has that much')
    try {
      const allocation = new Allocation(
        context,
        owner,
        context.engine.allocate(bytes, isSymmetric),
        hostBytes,
      )
      allocation.madeBy = isSymmetric ? 'ncclMemAlloc' : 'cuMemAlloc'
      return allocation
    } catch (error) {
      const failure = toFailure(error)
      throw failure.origin === 'memory'
        ? outOfMemory(bytes, failure.message)
        : errorFromFailure(failure)
    }
  }

  static adopt(context: Context, owner: Owner, address: bigint, bytes: number): Allocation {
    return new Allocation(context, owner, { id: context.engine.adopt(address, bytes), address }, 0)
  }

  checkAlive(name: string): void {
    if (this.#endedBy) throw new TypeError(`${name} cannot be used: it was ${this.#endedBy}.`)
  }

  /** The memory stays until the calls already made have run. */
  release(reason: string): void {
    if (this.#endedBy) return
    this.#endedBy = reason
    this.#disown()
    hostBytesHeld -= this.#hostBytes
    for (const release of this.dependants) release()
    const { activity, engine } = this.#context
    // Freeing fails only in a poisoned context, which the check after each test reports.
    activity.enqueue(() => engine.release(this.id)).catch(() => {})
  }
}
