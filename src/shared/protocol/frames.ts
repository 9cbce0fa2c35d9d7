import { deserialize, serialize } from 'node:v8'

const HEADER_BYTES = 4

/** A value with its length in front. Vitest's task tree is cyclic, so JSON would not do. */
export function encodeFrame(value: unknown): Buffer {
  const body = serialize(value)
  const frame = Buffer.allocUnsafe(HEADER_BYTES + body.length)
  frame.writeUInt32LE(body.length)
  body.copy(frame, HEADER_BYTES)
  return frame
}

export class FrameReader {
  #chunks: Buffer[] = []
  #heldBytes = 0
  #neededBytes = HEADER_BYTES

  /** The values that `chunk` completes. */
  read(chunk: Buffer): unknown[] {
    this.#chunks.push(chunk)
    this.#heldBytes += chunk.length
    if (this.#heldBytes < this.#neededBytes) return []

    let rest = this.#chunks.length === 1 ? chunk : Buffer.concat(this.#chunks)
    const values: unknown[] = []
    for (;;) {
      this.#neededBytes = HEADER_BYTES + (rest.length < HEADER_BYTES ? 0 : rest.readUInt32LE())
      if (rest.length < this.#neededBytes) break
      values.push(deserialize(rest.subarray(HEADER_BYTES, this.#neededBytes)))
      rest = rest.subarray(this.#neededBytes)
    }
    this.#chunks = rest.length > 0 ? [rest] : []
    this.#heldBytes = rest.length
    return values
  }
}

/** For Python, which writes its JSON in ASCII. */
export class JsonLineReader {
  #partial = ''

  /** The values that `chunk` completes. */
  read(chunk: Buffer): unknown[] {
    const lines = (this.#partial + chunk.toString()).split('\n')
    this.#partial = lines.pop() ?? ''
    return lines.map((line): unknown => JSON.parse(line))
  }
}
