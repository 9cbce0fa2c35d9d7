import { show, suggest } from './text.ts'

export function checkWhole(name: string, value: unknown, lowest: number, highest: number): number {
  if (typeof value !== 'number') {
    throw new TypeError(`${name} must be a number, but is ${show(value)}.`)
  }
  if (!Number.isInteger(value) || value < lowest || value > highest) {
    const bounds =
      highest >= Number.MAX_SAFE_INTEGER ? `of ${lowest} or more` : `from ${lowest} to ${highest}`
    throw new RangeError(`${name} must be a whole number ${bounds}, but is ${show(value)}.`)
  }
  return value + 0
}

export function checkCount(name: string, value: unknown): number {
  return checkWhole(name, value, 0, Number.MAX_SAFE_INTEGER)
}

export function checkChoice<T extends string>(
  name: string,
  value: unknown,
  choices: readonly T[],
): T {
  const choice = choices.find((candidate) => candidate === value)
  if (choice !== undefined) return choice
  throw new TypeError(`${name} cannot be ${show(value)}. ${suggest(String(value), choices)}`)
}

export function checkText(name: string, value: unknown): string {
  if (typeof value === 'string' && value !== '') return value
  throw new TypeError(`${name} must be a non-empty string, but is ${show(value)}.`)
}

export function checkBoolean(name: string, value: unknown): boolean {
  if (typeof value === 'boolean') return value
  throw new TypeError(`${name} must be true or false, but is ${show(value)}.`)
}

export function checkArray(name: string, value: unknown): unknown[] {
  // The copy turns holes into undefined, which later checks then refuse.
  if (Array.isArray(value)) return Array.from<unknown>(value)
  throw new TypeError(`${name} must be an array, but is ${show(value)}.`)
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false
  const prototype: unknown = Object.getPrototypeOf(value)
  return prototype === null || Object.getPrototypeOf(prototype) === null
}

/** An options object, or none, in which every key is known. */
export function checkOptions<Key extends string>(
  owner: string,
  value: unknown,
  known: readonly Key[],
): Partial<Record<Key, unknown>> {
  if (value === undefined) return {}
  if (!isRecord(value)) {
    throw new TypeError(
      `${owner} takes its options as an object, { ${known.join(', ')} }, but got ${show(value)}.`,
    )
  }
  const stranger = Object.keys(value).find((key) => !known.some((name) => name === key))
  if (stranger !== undefined) {
    throw new TypeError(`${owner} has no option '${stranger}'. ${suggest(stranger, known)}`)
  }
  return value as Partial<Record<Key, unknown>>
}
