/** Reads bytes of a file. */
export type ReadAt = (offset: number, length: number) => Buffer

const LONGEST_SECTION = 256 << 20

/** A section of a 64-bit little-endian ELF file. A libnccl is large, and little of it is read. */
export function readSection(readAt: ReadAt, name: string): Buffer | undefined {
  const header = readAt(0, 64)
  if (header.length < 64 || header.toString('latin1', 0, 6) !== '\x7fELF\x02\x01') return undefined
  const [entryBytes, count, namesIndex] = [
    header.readUInt16LE(58),
    header.readUInt16LE(60),
    header.readUInt16LE(62),
  ]
  const table = readAt(Number(header.readBigUInt64LE(40)), entryBytes * count)
  if (entryBytes < 64 || table.length < entryBytes * count || namesIndex >= count) return undefined

  const contents = (index: number): Buffer => {
    const [offset = 0, length = 0] = [24, 32].map((field) =>
      Number(table.readBigUInt64LE(index * entryBytes + field)),
    )
    return readAt(offset, Math.min(length, LONGEST_SECTION))
  }
  const names = contents(namesIndex).toString('latin1')
  for (let index = 0; index < count; index++) {
    if (names.startsWith(`${name}\0`, table.readUInt32LE(index * entryBytes)))
      return contents(index)
  }
  return undefined
}
