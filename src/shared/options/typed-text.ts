// Reads values as people type them, in a variable or a comment.

import { split } from 'shlex'

/** Without stray spaces, a byte-order mark, or quotes around the whole. */
export function tidy(text: string): string {
  const trimmed = text.trim()
  const quoted = /^(["'`])((?:(?!\1).)*)\1$/s.exec(trimmed) ?? /^([“‘])(.*)[”’]$/s.exec(trimmed)
  return quoted ? tidy(quoted[2] ?? '') : trimmed
}

/** A number if the text is one, and otherwise the word in lower case, for a check to judge. */
export function readWord(text: string): string | number {
  const word = tidy(text).toLowerCase()
  return /^[+-]?\d+(_\d{3})*(\.\d{1,2})?$/.test(word) ? Number(word.replaceAll('_', '')) : word
}

export function readBoolean(text: string): boolean | string {
  const word = tidy(text).toLowerCase()
  if (['1', 'true', 'yes', 'on'].includes(word)) return true
  return ['0', 'false', 'no', 'off'].includes(word) ? false : word
}

/** Splits on spaces, honouring quotes and backslashes. Nothing is expanded. */
export function splitWords(name: string, text: string): string[] {
  try {
    return split(text.trim())
  } catch (error) {
    throw new TypeError(`${name} has a quote that is not closed: ${text.trim()}`, { cause: error })
  }
}
