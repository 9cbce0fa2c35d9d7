import { deserialize, serialize } from 'node:v8'
import { messageOf } from '../../../shared/text.ts'
import { cannotSend, copyPlainData } from './plain-data.ts'

/** These travel through the parent, which holds a copy for every member. */
const LARGEST_OBJECT_BYTES = 16 << 20

/** Copies a value as it is now, for other ranks. */
export function packObject(value: unknown): Uint8Array {
  const onBuffer = (_: unknown, path: string): never => {
    throw cannotSend(path, 'is a DeviceBuffer', 'Use allGather(), or send await buffer.read().')
  }
  return packPlainData(copyPlainData(value, { onBuffer }))
}

export function packPlainData(value: unknown): Uint8Array {
  let bytes: Uint8Array
  try {
    bytes = serialize(value)
  } catch (error) {
    throw new TypeError(
      `The value cannot be sent to other ranks: ${messageOf(error)} Send plain data.`,
      { cause: error },
    )
  }
  if (bytes.length <= LARGEST_OBJECT_BYTES) return bytes
  throw new RangeError(
    `The value takes ${bytes.length} bytes, and the limit is 16 MiB. Put large data in a buffer.`,
  )
}

export function unpackObject(packed: unknown): unknown {
  return deserialize(packed as Uint8Array)
}
