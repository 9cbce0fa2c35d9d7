/** The cases of a session that have no verdict yet, in the order in which they are to run. */
export class CaseQueue<Case extends { file: string }> {
  readonly #waiting: Set<Case>

  constructor(cases: Iterable<Case>) {
    this.#waiting = new Set(cases)
  }

  get remaining(): Case[] {
    return [...this.#waiting]
  }

  /** The first, or the first of that file. */
  peek(file?: string): Case | undefined {
    for (const each of this.#waiting) if (file === undefined || each.file === file) return each
    return undefined
  }

  remove(each: Case): void {
    this.#waiting.delete(each)
  }

  /** Removes and returns all, or all of that file. */
  drain(file?: string): Case[] {
    const drained = this.remaining.filter((each) => file === undefined || each.file === file)
    for (const each of drained) this.#waiting.delete(each)
    return drained
  }
}
