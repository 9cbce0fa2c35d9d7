// A buffer's contents can only be read asynchronously. Code that compares objects property by
// property finds a symbol in their place, which only views of the same memory share.

import type { Allocation } from './allocation.ts'

const UNREAD = 'not read; compare with await expect(a).toHaveValues(b)'
const ASSUMED_EQUAL = Symbol(UNREAD)

const symbols = new WeakMap<Allocation, Map<number, symbol>>()
let trial: { areEqual: boolean; hasMetBuffer: boolean } | undefined

export function contentsAt(allocation: Allocation, offset: number): symbol {
  if (trial) trial.hasMetBuffer = true
  if (trial?.areEqual) return ASSUMED_EQUAL
  const byOffset = symbols.get(allocation) ?? new Map<number, symbol>()
  const symbol = byOffset.get(offset) ?? Symbol(UNREAD)
  symbols.set(allocation, byOffset.set(offset, symbol))
  return symbol
}

/** Runs a comparison as if different memory always, or never, held equal values. */
export function assumingContents<T>(
  areEqual: boolean,
  compare: () => T,
): { result: T; hasMetBuffer: boolean } {
  const outer = trial
  const own = { areEqual, hasMetBuffer: false }
  trial = own
  try {
    const result = compare()
    return { result, hasMetBuffer: own.hasMetBuffer }
  } finally {
    trial = outer
  }
}

export function isAssumingContents(): boolean {
  return trial !== undefined
}
