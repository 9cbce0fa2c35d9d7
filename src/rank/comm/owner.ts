/** A test attempt, a suite or a file, as the owner of the buffers and groups that it made. */
export class Owner {
  /** Such as `test 'adds'`. */
  readonly label: string
  #cleanups: Set<() => void> | undefined = new Set()

  constructor(label: string) {
    this.label = label
  }

  get isAlive(): boolean {
    return this.#cleanups !== undefined
  }

  /** Returns a function that takes the cleanup back. */
  onEnd(cleanup: () => void): () => void {
    this.#cleanups?.add(cleanup)
    return () => this.#cleanups?.delete(cleanup)
  }

  end(): void {
    const cleanups = [...(this.#cleanups ?? [])]
    this.#cleanups = undefined
    for (const cleanup of cleanups.reverse()) cleanup()
  }
}
