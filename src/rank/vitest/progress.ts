import type { ParentLink } from '../comm/context.ts'
import type { HookName, Step } from '../../shared/protocol/messages.ts'
import type { Clock } from './clock.ts'

/** What the rank is in. `limit` applies while none of Vitest's timeouts is running. */
export type Stage = Step

export function hookStage(hook: HookName): Stage {
  // Each hook brings its own timeout, so one that brings none was given `timeout: 0`.
  return { label: `${hook.startsWith('a') ? 'an' : 'a'} ${hook} hook`, limit: 'none', hook }
}

/** Keeps the parent told of what this rank is doing, and how long that may take. */
export class Progress {
  readonly #parent: ParentLink
  readonly #clock: Clock
  #stage: Stage = { label: 'its start', limit: 'start' }
  #isTimed = false

  constructor(parent: ParentLink, clock: Clock) {
    this.#parent = parent
    this.#clock = clock
  }

  get stage(): Stage {
    return this.#stage
  }

  /** For a stage in which no code of the user's runs before the next word to the parent. */
  assume(stage: Stage): void {
    this.#stage = stage
  }

  /** Its timeout is set just before the user's code starts, and that tells the parent. */
  async duringTimed<T>(stage: Stage, body: () => T | Promise<T>): Promise<T> {
    const outer = this.#stage
    this.assume(stage)
    this.#isTimed = true
    try {
      return await body()
    } finally {
      this.#isTimed = false
      this.enter(outer)
    }
  }

  onClockChange(): void {
    // The end of a timed stage's timeout is followed at once by the end of the stage.
    if (!this.#isTimed || this.#clock.limit || this.#clock.isStopped) this.report()
  }

  enter(stage: Stage): void {
    this.#stage = stage
    this.report()
  }

  async during<T>(stage: Stage, body: () => T | Promise<T>): Promise<T> {
    const outer = this.#stage
    this.enter(stage)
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
      ...this.#stage,
      limit: isStopped ? 'none' : (timed ?? this.#stage.limit),
    })
  }
}
