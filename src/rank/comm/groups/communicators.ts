import {
  type CommunicatorFacts,
  type Engine,
  type Operation,
  toFailure,
} from '../../../shared/addon/types.ts'
import { parseTransports } from '../../../shared/parsers/nccl-log.ts'
import { describeCommunicator, type LogReader } from '../../../shared/machine/communicator-info.ts'
import type { BackendFailure, Refusal } from '../../../shared/protocol/calls.ts'
import { errorFromFailure, errorFromRefusal } from '../../../shared/protocol/errors.ts'
import type { CommunicatorInfo } from '../../../shared/protocol/facts.ts'
import type { SplitRequest } from '../../../shared/protocol/messages/backend.ts'
import type { ParentLink } from '../../../shared/protocol/messages/methods.ts'

export interface OpenCommunicator extends CommunicatorInfo {
  rank: number
  size: number
  id: number
  ranks: readonly number[]
  /** Set once it is closed or aborted, on any rank's account. */
  closedBy?: Refusal | 'destroyed'
}

/** This rank's communicators. The parent has each one opened and closed, on all members alike. */
export class Communicators {
  readonly #engine: Engine
  readonly #parent: ParentLink
  readonly #rank: number
  readonly #log: LogReader | undefined
  readonly #open = new Map<number, OpenCommunicator>()
  /** Those that the engine knows, which includes any that failed to connect. */
  readonly #begun = new Set<number>()
  readonly #used = new Set<OpenCommunicator>()
  readonly #busy: number[] = []

  constructor(engine: Engine, parent: ParentLink, rank: number, log: LogReader | undefined) {
    this.#log = log
    this.#engine = engine
    this.#parent = parent
    this.#rank = rank
  }

  /** The communicator on which the native thread is working. */
  get busyOn(): number | undefined {
    return this.#busy[0]
  }

  get(id: number): OpenCommunicator | undefined {
    return this.#open.get(id)
  }

  async connect(id: number, ranks: number[], uniqueId: Uint8Array): Promise<void> {
    const connecting = this.#engine.connect(id, uniqueId, ranks.length, ranks.indexOf(this.#rank))
    this.#begun.add(id)
    this.#admit(id, ranks, await this.#whileBusy(id, connecting))
  }

  async split(
    parent: number,
    child: number,
    ranks: number[],
    { color, key, isBlocking }: SplitRequest,
  ): Promise<void> {
    const splitting = this.#engine.split(parent, child, color ?? -1, key, isBlocking)
    this.#begun.add(child)
    const facts = await this.#whileBusy(parent, splitting)
    if (facts) this.#admit(child, ranks, facts)
    else await this.close([child], undefined)
  }

  async close(ids: number[], refusal: Refusal | undefined): Promise<void> {
    const known = ids.filter((id) => this.#begun.delete(id))
    for (const id of known) {
      const communicator = this.#open.get(id)
      if (communicator) communicator.closedBy = refusal ?? communicator.closedBy ?? 'destroyed'
      this.#open.delete(id)
      // All are interrupted first, since the native thread may be stuck on any of them.
      if (refusal) this.#engine.interrupt(id)
    }
    await Promise.all(known.map((id) => this.#engine.close(id)))
  }

  async run(communicator: OpenCommunicator, operations: Operation[]): Promise<void> {
    await this.use(communicator, (engine) => engine.run(communicator.id, operations))
  }

  /** Work that the other members take part in. */
  async use<T>(communicator: OpenCommunicator, work: (engine: Engine) => Promise<T>): Promise<T> {
    this.#used.add(communicator)
    try {
      return await this.#whileBusy(communicator.id, work(this.#engine))
    } catch (error) {
      const failure = toFailure(error)
      const refusal = await this.reportFailure(communicator, failure)
      throw refusal ? errorFromRefusal(refusal) : errorFromFailure(failure)
    } finally {
      this.#noteTransports(communicator)
    }
  }

  /** Has the parent release the peers. Returns a refusal if the failure is another's doing. */
  async reportFailure(
    communicator: OpenCommunicator,
    failure?: BackendFailure,
  ): Promise<Refusal | undefined> {
    const { closedBy, id } = communicator
    const refusal =
      typeof closedBy === 'object' ? closedBy : await this.#parent.ask('backendFailed', id, failure)
    return failure?.origin === 'cuda' ? undefined : refusal
  }

  /** Throws what has gone wrong, in the background, with those used since the last check. */
  async checkHealth(): Promise<void> {
    const used = [...this.#used].filter(({ closedBy, type }) => !closedBy && type === 'nccl')
    this.#used.clear()
    for (const communicator of used) {
      try {
        await this.#engine.checkHealth(communicator.id)
      } catch (error) {
        const failure = toFailure(error)
        if (!(await this.reportFailure(communicator, failure))) throw errorFromFailure(failure)
      }
    }
  }

  #admit(id: number, ranks: number[], facts: CommunicatorFacts): void {
    if (facts.size !== ranks.length || ranks[facts.rank] !== this.#rank) {
      throw new Error(
        `The backend made this rank number ${facts.rank} of ${facts.size} in a group of ranks ${ranks.join(', ')}.`,
      )
    }
    if (!this.#begun.has(id)) return
    const info = describeCommunicator(facts, this.#log?.readNew() ?? '')
    this.#open.set(id, {
      ...info,
      rank: facts.rank,
      size: facts.size,
      id,
      ranks: Object.freeze(ranks),
    })
    this.#parent.tell('communicatorInfo', id, info)
  }

  /** NCCL's lines name no communicator. It connects on first use, so new ones belong to the last used. */
  #noteTransports(communicator: OpenCommunicator): void {
    const { id, type, capabilities, transports: known } = communicator
    const lines = communicator.size > 1 && this.#log?.readNew()
    if (!lines) return
    const transports = [...new Set([...known, ...parseTransports(lines)])]
    if (transports.length === known.length) return
    communicator.transports = transports
    this.#parent.tell('communicatorInfo', id, { type, capabilities, transports })
  }

  async #whileBusy<T>(id: number, work: Promise<T>): Promise<T> {
    this.#busy.push(id)
    try {
      return await work
    } finally {
      this.#busy.shift()
    }
  }
}
