import { toFailure } from '../../../shared/addon/types.ts'
import type { Refusal, SentCall, SentLabel, Signature } from '../../../shared/protocol/calls.ts'
import { errorFromRefusal, NcclError } from '../../../shared/protocol/errors.ts'
import { type BackendInfo, compareVersions } from '../../../shared/protocol/facts.ts'
import type { Clearance } from '../../../shared/protocol/messages/backend.ts'
import { BufferView } from '../buffers/buffer.ts'
import type { CallSite } from '../call-site.ts'
import type { GroupMember, Plan, ReadyCall } from '../calls/plan.ts'
import type { Context } from '../context.ts'
import type { Owner } from '../owner.ts'
import type { OpenCommunicator } from './communicators.ts'

/** This rank's hold on a communicator, under one name, from its making until it is given up. */
export class Membership {
  static readonly live = new Set<Membership>()

  readonly context: Context
  readonly name: string
  readonly communicator: OpenCommunicator
  readonly backend: BackendInfo

  #endedBy: string | undefined
  #abortRefusal: Refusal | undefined
  #isReuseForbidden = false
  #disown: (() => void) | undefined

  /** With no owner it lasts until it is ended. */
  constructor(context: Context, name: string, communicator: OpenCommunicator, owner?: Owner) {
    const { version, path } = context.facts.library
    this.context = context
    this.name = name
    this.communicator = communicator
    this.backend = Object.freeze({
      type: communicator.type,
      version,
      library: path,
      sharing: context.sharing,
      capabilities: communicator.capabilities,
    })
    this.#disown = owner?.onEnd(() => this.end(`released with ${owner.label}, which made it`, true))
    Membership.live.add(this)
    if (owner) this.mention()
  }

  /** Has the report list this group under the running test. */
  mention(): void {
    this.context.parent.tell('held', this.#label)
  }

  get #label(): SentLabel {
    return { communicator: this.communicator.id, name: this.name }
  }

  checkAlive(): void {
    const { closedBy } = this.communicator
    if (!this.#endedBy && typeof closedBy === 'object') throw errorFromRefusal(closedBy)
    const reason = this.#endedBy ?? (closedBy && 'destroyed by another rank')
    if (reason) throw new TypeError(`Group '${this.name}' cannot be used: it was ${reason}.`)
  }

  member(owner: Owner): GroupMember {
    const { rank, size } = this.communicator
    return {
      rank,
      size,
      allocate: (dtype, length) => BufferView.allocate(this.context, owner, dtype, length),
    }
  }

  /** The parent tears the communicator down, or keeps it for reuse, between tests. */
  end(reason: string, isReusable: boolean): void {
    if (this.#endedBy) return
    this.#endedBy = reason
    this.#disown?.()
    Membership.live.delete(this)
    this.context.parent.tell('release', this.communicator.id, isReusable && !this.#isReuseForbidden)
  }

  /** Keeps the communicator from any later use. A fixture's is replaced once `owner` has ended. */
  forbidReuse(owner: Owner): void {
    this.#isReuseForbidden = true
    if (!this.#disown) owner.onEnd(() => this.end('replaced', false))
  }

  async abort(): Promise<void> {
    if (this.#abortRefusal) return
    const { parent, communicators, facts } = this.context
    this.#abortRefusal = { type: 'aborted', group: this.name, rank: facts.rank }
    this.end('aborted', false)
    await parent.ask('abort', this.communicator.id, this.name, { busyOn: communicators.busyOn })
  }

  /** Queues a call that moves data. */
  issue<Result>(plan: Plan<Result>, site: CallSite): Promise<Result> {
    const { activity, communicators, checkCalls } = this.context
    const call = this.describe(plan.signature, site)
    return activity.enqueue(async () => {
      const { delays } = activity
      if (delays) await delays.pause(`before ${call.site}`)
      const launch = await this.prepare(plan, call, checkCalls)
      await communicators.run(this.communicator, launch.operations)
      if (delays) await delays.pause(`after ${call.site}`)
      return launch.result
    })
  }

  /** Has a call cleared or recorded, and gives what the engine is to run. Only a job in the queue may do so. */
  async prepare<Result>(
    plan: Plan<Result>,
    call: SentCall,
    isChecked: boolean,
  ): Promise<ReadyCall<Result>> {
    if ('complete' in plan) return this.#complete(plan, await this.clear(call, plan.payload))
    if (isChecked && this.communicator.size > 1) await this.clear(call)
    else {
      this.#checkNotAborted()
      if (this.communicator.size > 1) this.context.parent.tell('record', call)
      else this.context.parent.tell('recordAlone', call)
    }
    return plan
  }

  describe(signature: Signature, { site }: CallSite): SentCall {
    this.#checkSupported(signature)
    // V8 is slow to add fields after a spread.
    return { group: this.#label, phase: this.context.activity.phase, site, ...signature }
  }

  /** Waits until every participant has made the same call. Only a job in the queue may do so. */
  async clear(call: SentCall, payload?: unknown): Promise<Clearance> {
    this.#checkNotAborted()
    const decision = await this.context.parent.ask('clear', call, payload)
    if ('refusal' in decision) throw errorFromRefusal(decision.refusal)
    return decision
  }

  async #complete<Result>(
    plan: Extract<Plan<Result>, { payload: unknown }>,
    { payloads = [] }: Clearance,
  ): Promise<ReadyCall<Result>> {
    try {
      return plan.complete(payloads)
    } catch (error) {
      // The peers have been cleared, and are in the backend waiting for this rank.
      await this.context.communicators.reportFailure(this.communicator, toFailure(error))
      throw error
    }
  }

  #checkNotAborted(): void {
    const refusal = this.#abortRefusal ?? this.communicator.closedBy
    if (typeof refusal === 'object') throw errorFromRefusal(refusal)
  }

  /** NCCL would answer with an error that poisons the communicator. */
  #checkSupported({ dtype, op, transfers = [] }: Signature): void {
    const narrow = [dtype, ...transfers.map((transfer) => transfer.dtype)].find((name) =>
      name?.startsWith('float8'),
    )
    if (!narrow || this.backend.type !== 'nccl') return
    const { name, computeCapability = '0' } = this.context.facts.device
    const lack =
      compareVersions(this.backend.version, '2.24') < 0
        ? `${narrow} needs NCCL 2.24 or later, and ${this.backend.library} is ${this.backend.version}.`
        : op &&
          compareVersions(computeCapability, '9.0') < 0 &&
          `Reducing ${narrow} needs compute capability 9.0, and ${name} has ${computeCapability}.`
    if (lack) throw new NcclError(lack, { code: 'ERR_NCCL_UNSUPPORTED' })
  }
}
