import type { Link } from '../protocol/link.ts'
import type { FollowerEvents, FollowerMethods } from '../protocol/messages/following.ts'
import type { FollowedEvent, ReadPosition } from '../protocol/process-events.ts'

export type Engine = Pick<Link<FollowerMethods, FollowerEvents>, 'tell'>

/** A request has both of these fields, and an answer has only its request's `id`. */
export interface Heading {
  method?: string
  id?: number
}

/** Holds back what a rank does in a case that it has begun early, until the engine asks for that case. */
export class CaseOrder {
  readonly #engine: Engine
  #latestRequest: number | undefined
  #isAnswered = false
  /** This list exists only while the rank is ahead of the engine. */
  #held: (() => void)[] | undefined

  constructor(engine: Engine) {
    this.#engine = engine
  }

  get isAhead(): boolean {
    return this.#held !== undefined
  }

  noteSent({ method, id }: Heading): void {
    if (method === undefined) return
    const held = this.#held ?? []
    this.#latestRequest = id
    this.#isAnswered = false
    this.#held = undefined
    for (const tell of held) tell()
  }

  tellEvents(events: FollowedEvent[], position: ReadPosition | undefined): void {
    const at = events.findIndex(
      (event) => event.type === 'startedEarly' && event.after === this.#latestRequest,
    )
    if (at > 0) this.#engine.tell('watched', events.slice(0, at))
    if (at >= 0) this.#held = []
    const rest = events.slice(at + 1)
    if (rest.length > 0) this.inCase(() => this.#engine.tell('watched', rest, position))
  }

  /** The events may have overtaken a case's last messages, which are its answer and the check of its GPU. */
  tellMessage(message: unknown): void {
    const { method } = Object(message) as Heading
    const tell = (): void => this.#engine.tell('fromPython', message)
    if (this.#isAnswered && method !== 'deviceChecked') return this.inCase(tell)
    this.#isAnswered ||= method === undefined
    tell()
  }

  /** Calls `tell` once the engine has got to the case that the rank is in. */
  inCase(tell: () => void): void {
    if (this.#held) this.#held.push(tell)
    else tell()
  }
}
