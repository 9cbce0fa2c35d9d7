import { closeSync, openSync, readSync } from 'node:fs'

const chunk = Buffer.allocUnsafe(1 << 16)

/** A log that someone else is writing, read in whole lines. It need not exist yet. */
export class GrowingFile {
  readonly #path: string
  #descriptor: number | undefined
  #partial = ''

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
    let text = this.#partial
    for (let length = 1; length > 0 && text.length < limit; ) {
      length = readSync(this.#descriptor, chunk)
      text += chunk.toString('utf8', 0, length)
    }
    const end = text.lastIndexOf('\n') + 1
    this.#partial = text.slice(end)
    return text.slice(0, end)
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor)
    this.#descriptor = undefined
  }
}
