import { checkOptions } from '../../../shared/checks.ts'
import type { DType } from '../../../shared/protocol/calls.ts'
import { alignColumns, indent, plural, show } from '../../../shared/text.ts'
import { BufferView } from '../buffers/buffer.ts'
import { checkValues, decode, encode, encodeEach, encodeScalar } from '../buffers/dtypes.ts'
import type { Scalar, Values } from '../types.ts'

const WRONG_ELEMENTS_SHOWN = 8

export interface Comparison {
  pass: boolean
  /** Why it failed, or, for `.not`, why it passed. */
  message: string
  /** The ranks to blame, where every rank fails alike. */
  culprits?: number[]
}

interface Tolerance {
  rtol: number
  atol: number
}

function checkTolerance(options: unknown): Tolerance {
  const { rtol = 0, atol = 0 } = checkOptions('toHaveValues()', options, ['rtol', 'atol'])
  const check = (name: string, value: unknown): number => {
    if (typeof value === 'number' && value >= 0 && value < Infinity) return value
    throw new RangeError(`${name} must be a finite number of 0 or more, but is ${show(value)}.`)
  }
  return { rtol: check('rtol', rtol), atol: check('atol', atol) }
}

/** The expected values as the dtype stores them: one for all, or one for each element. */
async function readExpected(expected: unknown, buffer: BufferView): Promise<Uint8Array> {
  const { dtype, length } = buffer
  if (isScalar(expected)) return encodeScalar(expected, dtype, 'The expected value')
  if (typeof expected === 'function')
    return encodeEach(
      length,
      expected as (index: number) => unknown,
      dtype,
      (index) => `The value expected at ${index}`,
    )
  const values =
    expected instanceof BufferView
      ? decode(await expected.download(), expected.dtype as DType)
      : checkValues('expected, unless it is a number, a function or a buffer,', expected)
  return encode(values, dtype, 'expected')
}

function isScalar(value: unknown): value is Scalar {
  return typeof value === 'number' || typeof value === 'bigint'
}

function describeMatch(length: number, dtype: DType, tolerance: Tolerance): Comparison {
  return {
    pass: true,
    message: `expected a difference, but all of ${length} × ${dtype} match${describeTolerance(tolerance)}`,
  }
}

function describeTolerance({ rtol, atol }: Tolerance): string {
  return rtol + atol > 0 ? ` (rtol ${rtol}, atol ${atol})` : ''
}

function distance(found: Scalar, wanted: Scalar): number {
  const gap = typeof found === 'bigint' ? Number(found - BigInt(wanted)) : found - Number(wanted)
  return Number.isNaN(gap) ? Infinity : Math.abs(gap)
}

/** NaN equals NaN, and 0 equals -0. */
export function compareValues(
  actual: Values,
  expected: Scalar | Values,
  dtype: DType,
  { rtol, atol }: Tolerance,
): Comparison {
  const subject = `${actual.length} × ${dtype}`
  const list = typeof expected === 'object' ? expected : undefined
  if (list && list.length !== actual.length) {
    return {
      pass: false,
      message: `expected ${plural(list.length, 'value')}, but the buffer holds ${subject}`,
    }
  }

  const rows: string[][] = []
  let wrong = 0
  let worst = { index: 0, error: -1 }
  for (let index = 0; index < actual.length; index++) {
    const found = actual[index] as Scalar
    const wanted = (list ? list[index] : expected) as Scalar
    if (found === wanted || Object.is(found, wanted)) continue
    const error = distance(found, wanted)
    if (error < Infinity && error <= atol + rtol * Math.abs(Number(wanted))) continue
    if (wrong++ < WRONG_ELEMENTS_SHOWN)
      rows.push([`[${index}]`, `expected ${wanted}`, `found ${found}`])
    if (error > worst.error) worst = { index, error }
  }

  if (wrong === 0) return describeMatch(actual.length, dtype, { rtol, atol })
  const within = describeTolerance({ rtol, atol })
  const lines = [
    ...alignColumns(rows),
    ...(wrong > rows.length ? [`and ${wrong - rows.length} more`] : []),
  ]
  return {
    pass: false,
    message: `${wrong} of ${actual.length} ${dtype} elements ${wrong === 1 ? 'is' : 'are'} wrong${within}\n${indent(lines.join('\n'))}\nThe largest error is ${worst.error}, at [${worst.index}].`,
  }
}

/** Reads both sides at this point in the rank's queue. */
export async function compareBuffer(
  received: unknown,
  expected: unknown,
  options: unknown,
): Promise<Comparison> {
  const buffer = BufferView.check('The subject of toHaveValues()', received)
  const tolerance = checkTolerance(options)
  const { dtype, length } = buffer
  const reading = readExpected(expected, buffer)
  // Equal bytes are equal values, and are far quicker to compare.
  const [wanted, bytes] = await Promise.all([
    reading,
    buffer.downloadUnless(reading, isScalar(expected)),
  ])
  if (!bytes) return describeMatch(length, dtype, tolerance)
  const values = decode(wanted.buffer, dtype)
  return compareValues(
    decode(bytes, dtype),
    isScalar(expected) ? (values[0] ?? Number.NaN) : values,
    dtype,
    tolerance,
  )
}
