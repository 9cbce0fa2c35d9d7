import { inspect } from 'node:util'
import { closest, distance } from 'fastest-levenshtein'

/** A user's value, short enough to quote in a message. */
export function show(value: unknown): string {
  return inspect(value, { depth: 1, maxArrayLength: 8, maxStringLength: 80, breakLength: Infinity })
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`
}

export function quoteAll(names: readonly string[]): string {
  return names.map((name) => `'${name}'`).join(', ')
}

export function indent(text: string): string {
  return text.replace(/^(?=.)/gm, '  ')
}

/** Aligned rows, to go under a line of a message. */
export function indentedTable(rows: readonly (readonly string[])[]): string {
  return indent(alignColumns(rows).join('\n'))
}

/** Rows as lines whose columns align. */
export function alignColumns(rows: readonly (readonly string[])[]): string[] {
  const widths: number[] = []
  for (const row of rows) {
    for (const [column, cell] of row.entries()) {
      widths[column] = Math.max(widths[column] ?? 0, cell.length)
    }
  }
  return rows.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  )
}

/** The known name that `name` is most likely a slip for. */
export function nearest(name: string, known: readonly string[]): string | undefined {
  if (known.length === 0) return undefined
  const folded = known.map((candidate) => candidate.toLowerCase())
  const best = closest(name.toLowerCase(), folded)
  const isNear = distance(name.toLowerCase(), best) <= Math.max(2, best.length / 2)
  return isNear ? known[folded.indexOf(best)] : undefined
}

export function suggest(name: string, known: readonly string[]): string {
  const guess = nearest(name, known)
  return `${guess ? `Did you mean '${guess}'? ` : ''}The choices are ${quoteAll(known)}.`
}

/** An error from another process or realm is no `Error`, and has a message all the same. */
export function messageOf(error: unknown): string {
  const { message } = Object(error) as { message?: unknown }
  return typeof message === 'string' ? message : String(error)
}

export function firstLine(text: string): string {
  return text.split('\n', 1)[0] ?? ''
}

/** Names and messages come from tests and from stored files, and must not steer the terminal. */
export function printable(text: string): string {
  return text.replace(
    /[^\P{Cc}\n]/gu,
    (code) => `\\x${code.charCodeAt(0).toString(16).padStart(2, '0')}`,
  )
}

/** Node 20 has no `RegExp.escape`. */
export function escapeRegExp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')
}
