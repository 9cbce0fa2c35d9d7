import { f16round } from '@petamoriken/float16'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { bytesPerElement, decode, encode } from '../../../../../src/rank/comm/buffers/dtypes.ts'

const round = (value, dtype) => decode(encode([value], dtype).buffer, dtype)[0]
const NARROW = ['float16', 'bfloat16', 'float8e4m3', 'float8e5m2']

function everyValue(dtype) {
  const codes = bytesPerElement(dtype) === 1 ? new Uint8Array(256) : new Uint16Array(65_536)
  return decode(codes.map((_, code) => code).buffer, dtype)
}

test.for(NARROW)('every %s code survives decoding and encoding', (dtype) => {
  const values = everyValue(dtype)
  expect(decode(encode(values, dtype).buffer, dtype)).toEqual(values)
  expect(new Set(values.filter((value) => value > 0)).size).toBe(
    values.filter((value) => value > 0).length,
  )
})

test.for([
  ['float16', 65_504, 2 ** -24],
  ['bfloat16', (2 - 2 ** -7) * 2 ** 127, 2 ** -133],
  ['float8e4m3', 448, 2 ** -9],
  ['float8e5m2', 57_344, 2 ** -16],
])('%s runs from its published largest to its smallest value', ([dtype, largest, smallest]) => {
  const positive = everyValue(dtype).filter((value) => value > 0 && value < Infinity)
  expect([positive.at(-1), positive[0]]).toEqual([largest, smallest])
  expect([round(largest * 2, dtype), round(smallest / -2, dtype)]).toEqual([
    dtype === 'float8e4m3' ? 448 : Infinity,
    -0,
  ])
})

test.for(NARROW)('%s rounds to the nearest value, and ties to the even code', (dtype) => {
  const values = everyValue(dtype).filter(
    (value, code) => code === 0 || (value > 0 && value < Infinity),
  )
  const fraction = fc.oneof(
    fc.constantFrom(0.5, 0.5 - 2 ** -30, 0.5 + 2 ** -30),
    fc.nat(1024).map((step) => step / 1024),
  )
  fc.assert(
    fc.property(fc.nat(values.length - 2), fraction, fc.constantFrom(1, -1), (code, part, sign) => {
      const nearest = part === 0.5 ? code + (code % 2) : code + Math.round(part)
      expect(round(sign * (values[code] + part * (values[code + 1] - values[code])), dtype)).toBe(
        sign * values[nearest],
      )
    }),
    { seed: 4, numRuns: 5000 },
  )
})

test('float16 agrees with an independent implementation, and bfloat16 is the top of a float32', () => {
  const doubles = fc.oneof(
    fc.double(),
    fc.integer().map((whole) => whole / 30_000),
  )
  fc.assert(
    fc.property(doubles, (value) => Object.is(round(value, 'float16'), f16round(value))),
    { seed: 5, numRuns: 20_000 },
  )
  expect(everyValue('bfloat16')).toEqual(
    new Float32Array(new Uint32Array(65_536).map((_, code) => code << 16).buffer),
  )
})

test.for(['int8', 'uint8', 'int32', 'uint32', 'int64', 'uint64'])(
  '%s keeps what fits and refuses the rest',
  (dtype) => {
    const bits = bytesPerElement(dtype) * 8
    const edge = fc
      .tuple(
        fc.constantFrom(0n, 2n ** BigInt(bits), 2n ** BigInt(bits - 1), -(2n ** BigInt(bits - 1))),
        fc.bigInt(-2n, 2n),
      )
      .map(([a, b]) => a + b)
    fc.assert(
      fc.property(fc.oneof(edge, fc.bigInt(-(2n ** BigInt(bits)), 2n ** BigInt(bits))), (value) => {
        const fits =
          (dtype.startsWith('u') ? BigInt.asUintN(bits, value) : BigInt.asIntN(bits, value)) ===
          value
        if (fits) expect(BigInt(round(value, dtype))).toBe(value)
        else expect(() => round(value, dtype)).toThrow(RangeError)
      }),
      { seed: 6, numRuns: 1000 },
    )
  },
)
