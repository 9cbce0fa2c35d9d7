import { checkChoice } from '../../../shared/checks.ts'
import { DTYPES, type DType } from '../../../shared/protocol/calls.ts'
import { show } from '../../../shared/text.ts'
import type { ArrayOf, Scalar, Values } from '../types.ts'
import { Minifloat } from './minifloat.ts'

interface Storage extends ArrayBufferView {
  [index: number]: Scalar
  length: number
}

interface Layout {
  storage: {
    new (length: number): Storage
    new (bytes: ArrayBufferLike): Storage
    BYTES_PER_ELEMENT: number
    name: string
  }
  bounds?: [lowest: Scalar, highest: Scalar]
  narrow?: Minifloat
}

const LAYOUTS: Record<DType, Layout> = {
  int8: { storage: Int8Array, bounds: [-128, 127] },
  uint8: { storage: Uint8Array, bounds: [0, 255] },
  int32: { storage: Int32Array, bounds: [-(2 ** 31), 2 ** 31 - 1] },
  uint32: { storage: Uint32Array, bounds: [0, 2 ** 32 - 1] },
  int64: { storage: BigInt64Array, bounds: [-(2n ** 63n), 2n ** 63n - 1n] },
  uint64: { storage: BigUint64Array, bounds: [0n, 2n ** 64n - 1n] },
  float16: { storage: Uint16Array, narrow: new Minifloat(5, 10) },
  float32: { storage: Float32Array },
  float64: { storage: Float64Array },
  bfloat16: { storage: Uint16Array, narrow: new Minifloat(8, 7) },
  float8e4m3: { storage: Uint8Array, narrow: new Minifloat(4, 3, { hasInfinity: false }) },
  float8e5m2: { storage: Uint8Array, narrow: new Minifloat(5, 2) },
}

export function checkDType(value: unknown): DType {
  return checkChoice('dtype', value, DTYPES)
}

export function bytesPerElement(dtype: DType): number {
  return LAYOUTS[dtype].storage.BYTES_PER_ELEMENT
}

function typedArrayName(values: unknown): string | undefined {
  return ArrayBuffer.isView(values)
    ? (Reflect.get(values, Symbol.toStringTag) as string)
    : undefined
}

export function checkValues(name: string, values: unknown): Values {
  if (Array.isArray(values) || (ArrayBuffer.isView(values) && 'length' in values))
    return values as Values
  throw new TypeError(`${name} must be an array or a typed array, but is ${show(values)}.`)
}

/** The dtype that a typed array stands for, and `float32` for a plain array. */
export function impliedDType(values: Values): DType {
  const name = typedArrayName(values)
  if (name === undefined) return 'float32'
  if (name === 'Float16Array') return 'float16'
  const dtype = DTYPES.find((candidate) => isStoredAs(candidate, name))
  if (dtype) return dtype
  throw new TypeError(
    `NCCL has no dtype for a ${name}. Name one to convert to, as in device.from(values, 'int32').`,
  )
}

function isStoredAs(dtype: DType, arrayName: string | undefined): boolean {
  return !LAYOUTS[dtype].narrow && LAYOUTS[dtype].storage.name === arrayName
}

function findMisfit(value: unknown, dtype: DType): string | undefined {
  const { bounds } = LAYOUTS[dtype]
  if (!bounds || (typeof value !== 'number' && typeof value !== 'bigint')) return undefined
  const isWhole = typeof value === 'bigint' || Number.isInteger(value)
  if (!isWhole || value < bounds[0] || value > bounds[1]) {
    return `${dtype} holds whole numbers from ${bounds[0]} to ${bounds[1]}`
  }
  return typeof value === 'number' && !Number.isSafeInteger(value)
    ? 'a number that large may already have been rounded. Pass a bigint'
    : undefined
}

/** The bytes of `length` elements. Floats are rounded; an integer that does not fit is an error. */
export function encodeEach(
  length: number,
  valueAt: (index: number) => unknown,
  dtype: DType,
  name: (index: number) => string,
): Uint8Array {
  const { storage, narrow, bounds } = LAYOUTS[dtype]
  const isBig = typeof bounds?.[0] === 'bigint'
  const stored = new storage(length)
  for (let index = 0; index < length; index++) {
    const value = valueAt(index)
    if (typeof value !== 'number' && typeof value !== 'bigint') {
      throw new TypeError(`${name(index)} must be a number or a bigint, but is ${show(value)}.`)
    }
    const misfit = bounds && findMisfit(value, dtype)
    if (misfit) throw new RangeError(`${name(index)} is ${show(value)}, but ${misfit}.`)
    stored[index] = narrow ? narrow.encode(Number(value)) : isBig ? BigInt(value) : Number(value)
  }
  return new Uint8Array(stored.buffer)
}

/** Always a copy. */
export function encode(values: Values, dtype: DType, name = 'values'): Uint8Array {
  if (isStoredAs(dtype, typedArrayName(values))) {
    const { buffer, byteOffset, byteLength } = values as Storage
    return new Uint8Array(buffer, byteOffset, byteLength).slice()
  }
  return encodeEach(
    values.length,
    (index) => values[index],
    dtype,
    (index) => `${name}[${index}]`,
  )
}

export function encodeScalar(value: unknown, dtype: DType, name: string): Uint8Array {
  return encodeEach(
    1,
    () => value,
    dtype,
    () => name,
  )
}

export function decode<T extends DType>(bytes: ArrayBufferLike, dtype: T): ArrayOf<T> {
  const { storage, narrow } = LAYOUTS[dtype]
  const stored = new storage(bytes)
  if (!narrow) return stored as ArrayOf<T>
  const { values } = narrow
  const decoded = new Float32Array(stored.length)
  for (let index = 0; index < decoded.length; index++) {
    decoded[index] = values[stored[index] as number] ?? Number.NaN
  }
  return decoded as ArrayOf<T>
}
