import { closeSync, existsSync, fstatSync, openSync, readSync } from 'node:fs'
import type { Addon } from '../addon/types.ts'
import { LineAssembler } from './lines.ts'

const chunk = Buffer.allocUnsafe(1 << 16)

/** Of a file whose disk is freed: this much of its start stays, and about this much of its end. */
export const KEPT_BYTES = 4 << 20

const COMPARED_BYTES = 256

/** A log that someone else is writing, read in whole lines. It need not exist yet. */
export class GrowingFile {
  readonly #path: string
  readonly #assembler: LineAssembler
  #descriptor: number | undefined
  #lines = ''
  #offset = 0
  #freedUpTo = KEPT_BYTES
  /** The last bytes before the offset. */
  #lastRead = Buffer.alloc(0)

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

  get size(): number {
    const descriptor = this.#open()
    return descriptor === undefined ? 0 : fstatSync(descriptor).size
  }

  get readBytes(): number {
    return this.#offset
  }

  get unreadBytes(): number {
    return this.size - this.#offset
  }

  /** Goes back to the start if what was read last is gone, as after a shell's `> /dev/stderr`. */
  rewindIfEmptied(): void {
    const { length } = this.#lastRead
    if (length === 0 || this.#descriptor === undefined) return
    const found = readSync(this.#descriptor, chunk, 0, length, this.#offset - length)
    if (this.#lastRead.equals(chunk.subarray(0, found))) return
    this.#offset = 0
    this.#freedUpTo = KEPT_BYTES
    this.#lastRead = Buffer.alloc(0)
  }

  /** A last line that the writer left open. */
  readRest(): string {
    this.#assembler.flush()
    const lines = this.#lines
    this.#lines = ''
    return lines
  }

  /** The lines added since the last call, or about `limit` bytes of them. None lies past byte `end`. */
  readNew(limit = 16 << 20, end = Infinity): string {
    const descriptor = this.#offset < end ? this.#open() : undefined
    if (descriptor === undefined) return ''
    for (let length = chunk.length; length === chunk.length && this.#lines.length < limit; ) {
      length = readSync(
        descriptor,
        chunk,
        0,
        Math.min(chunk.length, end - this.#offset),
        this.#offset,
      )
      this.#offset += length
      if (length > 0)
        this.#lastRead = Buffer.from(chunk.subarray(Math.max(0, length - COMPARED_BYTES), length))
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

  #open(): number | undefined {
    try {
      // Most never come to exist, and an exception for each look is slow.
      if (this.#descriptor === undefined && existsSync(this.#path))
        this.#descriptor = openSync(this.#path, 'r')
    } catch {
      // It has been removed since.
    }
    return this.#descriptor
  }
}
