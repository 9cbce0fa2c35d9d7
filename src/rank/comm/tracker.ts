import { nextTurn } from '../../shared/process/real-timers.ts'

/** Knows whether anyone has asked for its result: `await` calls `then` on a subclass. */
class TrackedPromise<T> extends Promise<T> {
  static override get [Symbol.species](): PromiseConstructor {
    return Promise
  }

  isObserved = false

  // oxlint-disable-next-line no-thenable
  override then<A = T, B = never>(
    onValue?: ((value: T) => A | PromiseLike<A>) | null,
    onError?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.isObserved = true
    return super.then(onValue, onError)
  }

  track(onValue: () => void, onError: (reason: unknown) => void): void {
    super.then(onValue, onError)
  }
}

/** Follows calls and matchers, so that those which a test did not await still count for it. */
export class Tracker {
  #unsettled = 0
  #hasNews = false
  #rejections: { promise: TrackedPromise<unknown>; error: unknown }[] = []
  #onIdle: (() => void)[] = []

  track<T>(work: Promise<T>): Promise<T> {
    const promise = new TrackedPromise<T>((resolve, reject) => {
      work.then(resolve, reject)
    })
    this.#unsettled++
    this.#hasNews = true
    promise.track(
      () => this.#settled(),
      (error) => {
        this.#rejections.push({ promise, error })
        this.#settled()
      },
    )
    return promise
  }

  get isBusy(): boolean {
    return this.#unsettled > 0
  }

  /** For an error that a helper awaited, while nobody awaited the helper. Says whether it is one of ours. */
  reclaim(stack: unknown): boolean {
    const found = this.#rejections.find(
      ({ error }) => error instanceof Error && error.stack === stack,
    )
    if (found) found.promise.isObserved = false
    return found !== undefined
  }

  /** Waits for everything tracked, and returns the errors that nobody asked for. */
  async settle(): Promise<unknown[]> {
    // What has just settled may be about to start more.
    while (this.#hasNews) {
      if (this.isBusy) await new Promise<void>((resolve) => this.#onIdle.push(resolve))
      this.#hasNews = this.isBusy
      await nextTurn()
    }
    const unobserved = this.#rejections.filter(({ promise }) => !promise.isObserved)
    this.#rejections = []
    return [...new Set(unobserved.map(({ error }) => error))]
  }

  #settled(): void {
    if (--this.#unsettled > 0) return
    for (const resolve of this.#onIdle.splice(0)) resolve()
  }
}
