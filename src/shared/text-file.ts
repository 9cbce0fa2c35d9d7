import { readFileSync } from 'node:fs'
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js'

/** A file that a user saved: in the encoding that its byte-order mark names, or else in `encoding`. */
export function readTextFile(path: string, encoding = 'utf-8'): string {
  return legacyHookDecode(readFileSync(path), encoding)
}
