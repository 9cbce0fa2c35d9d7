import type { HookName, Step } from '../../shared/protocol/messages/lifecycle.ts'
import type { ParentLink } from '../../shared/protocol/messages/methods.ts'
import type { Clock } from './clock.ts'

export function hookStep(hook: HookName): Step {
  // Each hook brings its own timeout, so one that brings none was given `timeout: 0`.
  return { label: `${hook.startsWith('a') ? 'an' : 'a'} ${hook} hook`, limit: 'none', hook }
}

/**
 * Tells the parent what this rank is doing, and how long that may take. A step's own `limit`
 * applies while none of Vitest's timeouts is running.
 */
export class Progress {
  readonly #parent: ParentLink
  readonly #clock: Clock
  #step: Step = { label: 'its start', limit: 'start' }
  #isTimed = false

  constructor(parent: ParentLink, clock: Clock) {
    this.#parent = parent
    this.#clock = clock
  }

  get step(): Step {
    return this.#step
  }

  /** Records a step without telling the parent, where no user code runs before the next message. */
  assume(step: Step): void {
    this.#step = step
  }

  /** Its timeout is set just before the user's code starts, and that tells the parent. */
  async duringTimed<T>(step: Step, body: () => T | Promise<T>): Promise<T> {
    const outer = this.#step
    this.assume(step)
    this.#isTimed = true
    try {
      return await body()
    } finally {
      this.#isTimed = false
      this.enter(outer)
    }
  }

  onClockChange(): void {
    // The end of a timed step's timeout is followed at once by the end of the step.
    if (!this.#isTimed || this.#clock.limit || this.#clock.isStopped) this.report()
  }

  enter(step: Step): void {
    this.#step = step
    this.report()
  }

  async during<T>(step: Step, body: () => T | Promise<T>): Promise<T> {
    const outer = this.#step
    this.enter(step)
    try {
      return await body()
    } finally {
      this.enter(outer)
    }
  }

  report(): void {
    const { limit, isStopped, now } = this.#clock
    const timed = limit && { timeoutMs: limit.timeoutMs, remainingMs: limit.endsAt - now() }
    // The clock stops only for things that the parent is doing, and bounds by itself.
    this.#parent.tell('step', {
      ...this.#step,
      limit: isStopped ? 'none' : (timed ?? this.#step.limit),
    })
  }
}
