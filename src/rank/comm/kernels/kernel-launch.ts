// A launch's shape and arguments, checked against what the driver knows of the kernel.

import type { KernelFacts, KernelLaunch } from '../../../shared/addon/types.ts'
import { checkOptions, checkWhole, isRecord } from '../../../shared/checks.ts'
import { DTYPES } from '../../../shared/protocol/calls.ts'
import { plural, show } from '../../../shared/text.ts'
import { BufferView } from '../buffers/buffer.ts'
import { checkDType, encodeScalar } from '../buffers/dtypes.ts'

/** CUDA's own, the same on every GPU that NCCL supports. */
const LIMITS = { grid: [2 ** 31 - 1, 65_535, 65_535], block: [1024, 1024, 64] }
const MOST_SHARED_BYTES = 1 << 20

interface Argument {
  bytes: Uint8Array
  text: string
}

function checkDimensions(name: keyof typeof LIMITS, value: unknown): number[] {
  const given = Array.isArray(value) ? Array.from<unknown>(value) : [value]
  if (given.length < 1 || given.length > 3)
    throw new RangeError(
      `${name} must be a number, or a list of one to three, but is ${show(value)}.`,
    )
  return LIMITS[name].map((limit, axis) =>
    axis < given.length
      ? checkWhole(given.length > 1 ? `${name}[${axis}]` : name, given[axis], 1, limit)
      : 1,
  )
}

function encodeArgument(value: unknown, position: number): Argument {
  const name = `Argument ${position}`
  if (value instanceof BufferView)
    return {
      bytes: encodeScalar(BufferView.check(name, value).address, 'uint64', name),
      text: 'a buffer',
    }
  if (value instanceof Uint8Array) return { bytes: value.slice(), text: 'raw bytes' }
  const [entry, ...others] = isRecord(value) ? Object.entries(value) : []
  if (!entry || others.length > 0) {
    const hint =
      typeof value === 'number'
        ? `, such as { int32: ${value} } or { float32: ${value} }`
        : `, one of ${DTYPES.join(', ')}`
    throw new TypeError(
      `${name} must be a buffer, a Uint8Array or a scalar with its type${hint}, but is ${show(value)}.`,
    )
  }
  const dtype = checkDType(entry[0])
  return { bytes: encodeScalar(entry[1], dtype, name), text: dtype }
}

/** Where the driver cannot say, each is aligned to its size, as scalars and pointers are. */
function naturalPlaces(encoded: Argument[]): NonNullable<KernelFacts['parameters']> {
  let end = 0
  return encoded.map(({ bytes: { length } }) => {
    const alignment = Math.min(length & -length, 8) || 1
    const offset = Math.ceil(end / alignment) * alignment
    end = offset + length
    return { offset, bytes: length }
  })
}

function packArguments(
  kernel: string,
  values: unknown[],
  parameters: KernelFacts['parameters'],
): Uint8Array {
  const encoded = values.map((value, index) => encodeArgument(value, index + 1))
  const places = parameters ?? naturalPlaces(encoded)
  if (places.length !== encoded.length) {
    const sizes =
      places.length > 0 ? `, of ${places.map(({ bytes }) => bytes).join(', ')} bytes` : ''
    throw new TypeError(
      `Kernel '${kernel}' takes ${plural(places.length, 'argument')}${sizes}, but got ${encoded.length}.`,
    )
  }
  const packed = new Uint8Array(Math.max(0, ...places.map(({ offset, bytes }) => offset + bytes)))
  for (const [index, { bytes, text }] of encoded.entries()) {
    const place = places[index]
    if (place?.bytes !== bytes.length) {
      throw new TypeError(
        `Argument ${index + 1} of kernel '${kernel}' has ${plural(place?.bytes ?? 0, 'byte')}, but got ${text}, of ${bytes.length}.`,
      )
    }
    packed.set(bytes, place.offset)
  }
  return packed
}

export function planLaunch(
  kernel: string,
  { mostThreads, parameters }: KernelFacts,
  shape: unknown,
  values: unknown[],
): Omit<KernelLaunch, 'name'> {
  const given = checkOptions('launch()', shape ?? null, ['grid', 'block', 'sharedBytes'])
  const [grid, block] = [checkDimensions('grid', given.grid), checkDimensions('block', given.block)]
  const threads = block.reduce((product, length) => product * length)
  if (threads > mostThreads)
    throw new RangeError(
      `block has ${threads} threads, and kernel '${kernel}' can have ${mostThreads} at most.`,
    )
  const sharedBytes = checkWhole('sharedBytes', given.sharedBytes ?? 0, 0, MOST_SHARED_BYTES)
  return { grid, block, sharedBytes, arguments: packArguments(kernel, values, parameters) }
}
