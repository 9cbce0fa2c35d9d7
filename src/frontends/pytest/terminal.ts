// What the ranks write and print, on its way to the terminal of the user's pytest.

import { labelLines } from '../../engine/schedule/output-budget.ts'
import { PYTEST } from '../../engine/watching/state.ts'
import type { Stream } from '../../shared/process/process-tree.ts'
import type { Printed, RunEnd } from '../../shared/protocol/pytest-front.ts'
import type { TerminalText } from '../../shared/protocol/pytest.ts'
import type { Front } from './front.ts'

/** The first session's start is shown whole. Of a later one, only its cases and its summary are. */
type Phase = 'start' | 'laterStart' | 'cases' | 'end'

export class Terminal {
  /** What was written and printed as the sessions finished. It belongs in pytest's summary. */
  readonly summary: RunEnd['summary'] = []

  readonly #front: Front
  #phase: Phase = 'start'
  /** Outside cases the ranks mostly print alike, so the others' lines wait to be compared with rank 0's. */
  readonly #held = new Map<number, Printed[]>()
  #shown = 0
  #repeated = 0

  constructor(front: Front) {
    this.#front = front
  }

  /** Shows the lines of the phase before that rank 0 did not print too. */
  enter(phase: Phase): void {
    const textsOf = (rank: number): string[] =>
      (this.#held.get(rank) ?? []).flatMap(({ text }) => text.split(/(?<=\n)/))
    const known = new Set(textsOf(0))
    for (const [rank, printed] of this.#held)
      for (const { stream, text } of printed) {
        const own = text.split(/(?<=\n)/).filter((line) => !known.has(line))
        if (own.length > 0) this.#print({ stream, text: labelLines(own.join(''), rank) })
      }
    this.#held.clear()
    this.#phase = phase
  }

  /** What rank 0 has written so far, it is about to write again. */
  expectRepeat(): void {
    this.#repeated = this.#shown
  }

  wrote(written: TerminalText): void {
    if (this.#phase === 'laterStart') return
    if (this.#phase === 'end') return void this.summary.push(written)
    const text = written.text.slice(this.#repeated)
    this.#repeated -= written.text.length - text.length
    this.#shown += text.length
    if (text) this.#front.tell('wrote', { ...written, text })
  }

  /** `source` is a rank, or the name of a process that is none. */
  printed(source: number | string, stream: Stream, text: string): void {
    if (typeof source === 'number' && this.#phase !== 'cases') {
      const held = this.#held.get(source) ?? []
      this.#held.set(source, held)
      held.push({ stream, text })
      if (source === 0) this.#print({ stream, text })
    } else this.#print({ stream, text: source === PYTEST ? text : labelLines(text, source) })
  }

  #print(printed: Printed): void {
    if (this.#phase === 'end') this.summary.push(printed)
    else this.#front.print(printed.stream, printed.text)
  }
}
