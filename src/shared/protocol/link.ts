import { messageOf, show } from '../text.ts'

export type Methods<T> = { [Name in keyof T]: (...parameters: never[]) => unknown }

type Envelope =
  | { method: string; parameters: unknown[]; id?: number }
  | { id: number; value?: unknown; error?: string }

interface Pending {
  resolve: (value: never) => void
  reject: (error: Error) => void
}

/**
 * Typed calls between two processes. Handlers start synchronously, in the order in which the
 * messages were sent: the referee's proofs depend on that order.
 */
export class Link<Local extends Methods<Local>, Remote extends Methods<Remote>> {
  readonly #post: (envelope: unknown) => void
  readonly #handlers: Local
  readonly #pending = new Map<number, Pending>()
  #nextId = 0

  constructor(post: (envelope: unknown) => void, handlers: Local) {
    this.#post = post
    this.#handlers = handlers
  }

  tell<Name extends keyof Remote>(method: Name, ...parameters: Parameters<Remote[Name]>): void {
    this.#post({ method, parameters })
  }

  ask<Name extends keyof Remote>(
    method: Name,
    ...parameters: Parameters<Remote[Name]>
  ): Promise<Awaited<ReturnType<Remote[Name]>>> {
    return new Promise((resolve, reject) => this.#request(method, parameters, { resolve, reject }))
  }

  /**
   * `onAnswer` runs before the handlers of later messages. The promise of `ask` settles only after
   * every message that arrived in the same read has been handled.
   */
  askInOrder<Name extends keyof Remote>(
    method: Name,
    parameters: Parameters<Remote[Name]>,
    onAnswer: (answer: Awaited<ReturnType<Remote[Name]>>) => void,
  ): void {
    const reject = (error: Error): never => {
      throw error
    }
    this.#request(method, parameters, { resolve: onAnswer, reject })
  }

  /** Throws if the message is neither a call of one of the handlers nor an answer that is awaited. */
  receive(message: unknown): void {
    const envelope = Object(message) as Envelope
    if ('method' in envelope) {
      if (!Object.hasOwn(this.#handlers, envelope.method) || !Array.isArray(envelope.parameters))
        throw new TypeError(`there is no such message as ${show(message)}`)
      const handler = this.#handlers[envelope.method as keyof Local]
      const invoke = (): unknown => handler.apply(this.#handlers, envelope.parameters as never[])
      if (envelope.id === undefined) invoke()
      else void this.#answer(envelope.id, invoke)
      return
    }
    const pending = this.#pending.get(envelope.id)
    if (!pending) throw new TypeError(`${show(message)} answers no request`)
    this.#pending.delete(envelope.id)
    if (envelope.error === undefined) pending.resolve(envelope.value as never)
    else pending.reject(new Error(envelope.error))
  }

  #request(method: keyof Remote, parameters: unknown[], pending: Pending): void {
    const id = this.#nextId++
    this.#post({ method, parameters, id })
    this.#pending.set(id, pending)
  }

  async #answer(id: number, invoke: () => unknown): Promise<void> {
    try {
      this.#post({ id, value: await invoke() })
    } catch (error) {
      this.#post({ id, error: messageOf(error) })
    }
  }
}
