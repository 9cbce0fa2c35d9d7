import type { OutputKind } from '../../shared/protocol/process-events.ts'

/** For each process and kind of output. The ranks' logs have the rest. */
const KEPT = 1 << 20

export interface CapturedText {
  /** A rank, or the name of a process that is none. */
  source: number | string
  /** The owner, if pytest's own process printed this text. */
  pytestOf: number | undefined
  kind: OutputKind
  text: string
}

/** What pytest's capture and its children have taken in one step. It outlasts a process that is killed. */
export class Captured {
  readonly #byKey = new Map<string, CapturedText>()

  get all(): CapturedText[] {
    return [...this.#byKey.values()]
  }

  add(added: CapturedText): void {
    const key = `${added.source} ${added.pytestOf} ${added.kind}`
    const text = `${this.#byKey.get(key)?.text ?? ''}${added.text}`
    this.#byKey.set(key, { ...added, text: text.length > 2 * KEPT ? text.slice(-KEPT) : text })
  }
}
