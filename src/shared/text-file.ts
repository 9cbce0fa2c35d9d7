import { readFileSync } from 'node:fs'
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js'

/** A file that a user saved: UTF-8, or the encoding that its byte-order mark names. */
export function readTextFile(path: string): string {
  return legacyHookDecode(readFileSync(path))
}
