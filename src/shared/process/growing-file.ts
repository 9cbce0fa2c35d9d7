import { closeSync, openSync, readSync } from 'node:fs'
import { LineAssembler } from './lines.ts'

const chunk = Buffer.allocUnsafe(1 << 16)

/** A log that someone else is writing, read in whole lines. It need not exist yet. */
export class GrowingFile {
  readonly #path: string
  readonly #assembler = new LineAssembler((text) => {
    this.#lines += text
  })
  #descriptor: number | undefined
  #lines = ''

  constructor(path: string) {
    this.#path = path
  }

  /** The lines added since the last call, or about `limit` bytes of them. */
  readNew(limit = 16 << 20): string {
    try {
      this.#descriptor ??= openSync(this.#path, 'r')
    } catch {
      return ''
    }
    for (let length = 1; length > 0 && this.#lines.length < limit; ) {
      length = readSync(this.#descriptor, chunk)
      this.#assembler.write(chunk.subarray(0, length))
    }
    const lines = this.#lines
    this.#lines = ''
    return lines
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor)
    this.#descriptor = undefined
  }
}
