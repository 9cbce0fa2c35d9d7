const FATBIN_MAGIC = 0xba55ed50

/** Where an ELF file's tables and sections end. */
function extentOfElf(image: Buffer): number {
  const word = (offset: number): number => Number(image.readBigUInt64LE(offset))
  const [sections, entryBytes, count] = [word(40), image.readUInt16LE(58), image.readUInt16LE(60)]
  const segmentsEnd = word(32) + image.readUInt16LE(54) * image.readUInt16LE(56)
  return Math.max(sections + entryBytes * count, segmentsEnd)
}

/** Why these bytes are not a cubin, a fatbin or PTX. The driver is told no size, and would read past the end. */
export function findImageFlaw(image: Buffer): string | undefined {
  const isElf = image.toString('latin1', 0, 4) === '\x7fELF'
  if (isElf || (image.length >= 4 && image.readUInt32LE(0) === FATBIN_MAGIC)) {
    if (image.length < 64) return 'it is truncated'
    const EM_CUDA = 190
    if (isElf && image.readUInt16LE(18) !== EM_CUDA)
      return 'it is a file for the host, and not for a GPU'
    const extent = isElf
      ? extentOfElf(image)
      : image.readUInt16LE(6) + Number(image.readBigUInt64LE(8))
    return extent > image.length ? 'it is truncated' : undefined
  }
  const text = image.toString('utf8')
  if (/^\s*\.version\s/m.test(text)) return undefined
  return text.includes('__global__')
    ? 'it is CUDA source, which device.compile() takes'
    : 'it is none of PTX, a cubin and a fatbin'
}

/** `scale` for `_Z5scalePfi`, and `a::scale` for `_ZN1a5scaleEPfi`. Other names are left as they are. */
export function plainKernelName(symbol: string): string {
  const parts: string[] = []
  let rest = /^_ZN?(\d.*)/.exec(symbol)?.[1] ?? ''
  for (
    let digits = /^\d+/.exec(rest)?.[0];
    digits;
    digits = symbol.startsWith('_ZN') ? /^\d+/.exec(rest)?.[0] : undefined
  ) {
    parts.push(rest.slice(digits.length, digits.length + Number(digits)))
    rest = rest.slice(digits.length + Number(digits))
  }
  return parts.join('::') || symbol
}
