import { closeSync, existsSync, fstatSync, openSync, readSync } from 'node:fs'
import type { Addon } from '../addon/types.ts'
import { LineAssembler } from './lines.ts'

const chunk = Buffer.allocUnsafe(1 << 16)

/** Of a file whose disk is freed: this much of its start stays, and about this much of its end. */
export const KEPT_BYTES = 4 << 20

/** A log that someone else is writing, read in whole lines. It need not exist yet. */
export class GrowingFile {
  readonly #path: string
  readonly #assembler: LineAssembler
  #descriptor: number | undefined
  #lines = ''
  #offset = 0
  #freedUpTo = KEPT_BYTES

  constructor(path: string, longestLine?: number) {
    this.#path = path
    this.#assembler = new LineAssembler((text) => {
      this.#lines += text
    }, longestLine)
  }

  /** Frees the disk under the middle of what has been read. */
  free(punchHole: Addon['punchHole']): void {
    const length = this.#offset - KEPT_BYTES - this.#freedUpTo
    if (length < KEPT_BYTES) return
    punchHole(this.#path, this.#freedUpTo, length)
    this.#freedUpTo += length
  }

  get unreadBytes(): number {
    return this.#descriptor === undefined ? 0 : fstatSync(this.#descriptor).size - this.#offset
  }

  /** A last line that the writer left open. */
  readRest(): string {
    this.#assembler.flush()
    return this.readNew()
  }

  /** The lines added since the last call, or about `limit` bytes of them. */
  readNew(limit = 16 << 20): string {
    // Most never come to exist, and an exception for each look is slow.
    if (this.#descriptor === undefined && !existsSync(this.#path)) return ''
    try {
      this.#descriptor ??= openSync(this.#path, 'r')
    } catch {
      return ''
    }
    for (let length = 1; length > 0 && this.#lines.length < limit; ) {
      length = readSync(this.#descriptor, chunk)
      this.#offset += length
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
