import { writeSync } from 'node:fs'
import { StringDecoder } from 'node:string_decoder'
import { maskText } from '../known-secrets.ts'

/** A longer line is broken, so that output with no newline cannot pile up. */
export const LONGEST_LINE = 1 << 20

// Tests may fake it.
const write = writeSync

/** Writes to this process's own output at once, so that the parent labels and bounds it. */
export function print(stream: 'stdout' | 'stderr', text: string | Buffer): void {
  const bytes = Buffer.from(text)
  for (let done = 0; done < bytes.length; ) done += write(stream === 'stdout' ? 1 : 2, bytes, done)
}

/** As on a terminal, a progress bar gives way to what follows its carriage return. */
function asShown(line: string): string {
  return line.split('\r').findLast(Boolean) ?? ''
}

/** Turns chunks of bytes into blocks of whole lines. */
export class LineAssembler {
  readonly #decoder = new StringDecoder('utf8')
  readonly #onLines: (text: string) => void
  readonly #longestLine: number
  #partial = ''

  constructor(onLines: (text: string) => void, longestLine = LONGEST_LINE) {
    this.#onLines = onLines
    this.#longestLine = longestLine
  }

  write(chunk: Buffer): void {
    const text = this.#decoder.write(chunk)
    const end = text.lastIndexOf('\n') + 1
    if (end > 0) {
      this.#onLines(this.#partial + text.slice(0, end))
      this.#partial = ''
    }
    this.#partial += text.slice(end)
    if (this.#partial.length >= this.#longestLine) this.flush()
  }

  /** A progress bar rewrites its line and never ends it. This passes on what it shows now. */
  flushProgress(): void {
    const shown = this.#partial.includes('\r') && asShown(this.#partial)
    if (!shown) return
    this.#partial = ''
    this.#onLines(`${shown}\n`)
  }

  /** Ends a line that the writer left open. */
  flush(): void {
    if (this.#partial) this.#onLines(`${this.#partial}\n`)
    this.#partial = ''
  }
}

const TAIL_LINES = 20
const TAIL_LINE_LENGTH = 300

/** The last lines of a process's output, for when it dies. */
export class Tail {
  lines: string[] = []

  add(text: string): void {
    const latest: string[] = []
    for (let end = text.length - 1; end >= 0 && latest.length < TAIL_LINES; ) {
      const start = end === 0 ? 0 : text.lastIndexOf('\n', end - 1) + 1
      // Masked first, since a secret that is cut short can no longer be found.
      const line = maskText(asShown(text.slice(start, end)))
      latest.unshift(line.length > TAIL_LINE_LENGTH ? `${line.slice(0, TAIL_LINE_LENGTH)}…` : line)
      end = start - 1
    }
    this.lines = [...this.lines, ...latest].slice(-TAIL_LINES)
  }
}
