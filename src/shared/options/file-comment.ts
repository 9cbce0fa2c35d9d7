import { checkWorldSize } from './fields.ts'
import { readWord } from './typed-text.ts'
import type { WorldSize } from './types.ts'

// At the start of a comment that starts its line, so that a mention in a string does not count.
const DIRECTIVE =
  /^\s*(?:\/\/+|\/\*+|\*)[^\S\r\n]*@nccl[-_ ]?world[-_ ]?size\b[^\S\r\n]*[:=]?(.*)$/gim
const VALUE = /^\s*("[^"]*"|'[^']*'|[^\s*]*?)[;,.]?(?:\s|\*|\/\/|$)/

/** The size that a file asks for with `// @nccl-world-size 4`, if it does. */
export function readWorldSizeComment(source: string): WorldSize | undefined {
  const sizes = new Set(
    Array.from(source.matchAll(DIRECTIVE), ([, rest = '']) =>
      checkWorldSize('The @nccl-world-size comment', readWord(VALUE.exec(rest)?.[1] ?? rest)),
    ),
  )
  if (sizes.size > 1) {
    throw new RangeError(
      `The file has @nccl-world-size comments for ${[...sizes].join(' and ')}. A file runs at one size: keep one, or split the file.`,
    )
  }
  return [...sizes][0]
}
