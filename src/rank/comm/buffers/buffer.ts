import type { Place } from '../../../shared/addon/types.ts'
import { checkWhole } from '../../../shared/checks.ts'
import type { DType } from '../../../shared/protocol/calls.ts'
import { show } from '../../../shared/text.ts'
import { type Context, enqueueLocal } from '../context.ts'
import type { Owner } from '../owner.ts'
import type { ArrayOf, DeviceBuffer, ElementOf, Values } from '../types.ts'
import { Allocation } from './allocation.ts'
import { contentsAt } from './contents.ts'
import { bytesPerElement, checkValues, decode, encode } from './dtypes.ts'

/** Node 20 has no longer typed array. */
const LARGEST_TRANSFER_BYTES = 2 ** 32
const LONGEST_PLAIN_ARRAY = 2 ** 26
const PIECE_BYTES = 2 ** 20

export class BufferView<T extends DType = DType> implements DeviceBuffer<T> {
  readonly dtype: T
  readonly length: number
  /** Own and enumerable, so that no deep equality passes on dtype and length alone. */
  declare readonly contents: symbol

  readonly #context: Context
  readonly #allocation: Allocation
  readonly #offset: number

  constructor(context: Context, allocation: Allocation, dtype: T, length: number, offset = 0) {
    this.dtype = dtype
    this.length = length
    this.#context = context
    this.#allocation = allocation
    this.#offset = offset
    Object.defineProperty(this, 'contents', {
      enumerable: true,
      get: () => contentsAt(allocation, offset),
    })
    Object.freeze(this)
  }

  /** Memory whose contents are not yet defined. */
  static allocate<T extends DType>(
    context: Context,
    owner: Owner,
    dtype: T,
    length: number,
    isSymmetric = false,
  ): BufferView<T> {
    const allocation = Allocation.allocate(
      context,
      owner,
      length * bytesPerElement(dtype),
      isSymmetric,
    )
    return new BufferView(context, allocation, dtype, length)
  }

  /** `value` as a buffer that can still be used. */
  static check(name: string, value: unknown): BufferView {
    if (!(value instanceof BufferView)) {
      const hint =
        value instanceof Promise
          ? 'Await it first.'
          : 'Make one with device.from(), full() or zeros().'
      throw new TypeError(`${name} must be a DeviceBuffer, but is ${show(value)}. ${hint}`)
    }
    value.#allocation.checkAlive(name)
    return value as BufferView
  }

  static allocationOf(buffer: BufferView): Allocation {
    return buffer.#allocation
  }

  get [Symbol.toStringTag](): string {
    return 'DeviceBuffer'
  }

  get address(): bigint {
    this.#allocation.checkAlive('The buffer')
    return this.#allocation.address + BigInt(this.#offset)
  }

  placeOf(index = 0): Place {
    return { id: this.#allocation.id, offset: this.#offset + index * bytesPerElement(this.dtype) }
  }

  slice(start = 0, end = this.length): BufferView<T> {
    this.#allocation.checkAlive('The buffer')
    const position = (name: string, value: number): number =>
      checkWhole(name, value, -this.length, this.length) + (value < 0 ? this.length : 0)
    const [first, last] = [position('start', start), position('end', end)]
    if (first > last) throw new RangeError(`start (${start}) lies after end (${end}).`)
    return new BufferView(
      this.#context,
      this.#allocation,
      this.dtype,
      last - first,
      this.placeOf(first).offset,
    )
  }

  write(values: Values): void {
    this.#checkUsable()
    if (checkValues('values', values).length !== this.length) {
      throw new RangeError(
        `The buffer holds ${this.length} elements, but got ${values.length} values. Use slice() to write a part.`,
      )
    }
    this.upload(encode(values, this.dtype))
  }

  upload(bytes: Uint8Array): void {
    void this.#context.activity.perform(() =>
      enqueueLocal(this.#context, (engine) => engine.write(this.placeOf(), bytes)),
    )
  }

  fill(element: Uint8Array): void {
    void this.#context.activity.perform(() =>
      enqueueLocal(this.#context, (engine) => engine.fill(this.placeOf(), this.length, element)),
    )
  }

  read(): Promise<ArrayOf<T>> {
    return this.#context.activity.perform(async () => decode(await this.download(), this.dtype))
  }

  toArray(): Promise<ElementOf<T>[]> {
    return this.#context.activity.perform(async () => {
      if (this.length > LONGEST_PLAIN_ARRAY) {
        throw new RangeError(
          `toArray() takes at most ${LONGEST_PLAIN_ARRAY} elements, and this buffer has ${this.length}. Use read().`,
        )
      }
      return Array.from<ElementOf<T>>(decode(await this.download(), this.dtype))
    })
  }

  /** Queues a copy of the raw bytes. */
  download(): Promise<ArrayBuffer> {
    const bytes = this.#checkReadable()
    return enqueueLocal(this.#context, (engine) => engine.read(this.placeOf(), bytes))
  }

  /**
   * The same, unless they are exactly `wanted`, which may be one element for all. It compares piece
   * by piece, since fresh memory for a whole large buffer takes longer to get than to fill.
   */
  downloadUnless(
    wanted: Promise<Uint8Array>,
    isRepeated: boolean,
  ): Promise<ArrayBuffer | undefined> {
    const bytes = this.#checkReadable()
    const { id, offset } = this.placeOf()
    return enqueueLocal(this.#context, async (engine) => {
      // Its failure is for the caller to report.
      const known = await wanted.catch(() => undefined)
      if (!known) return undefined
      const pattern = isRepeated ? Buffer.alloc(Math.min(bytes, PIECE_BYTES), known) : undefined
      let isSame = isRepeated || known.length === bytes
      for (let done = 0; isSame && done < bytes; done += PIECE_BYTES) {
        const piece = pattern?.subarray(0, bytes - done) ?? known.subarray(done, done + PIECE_BYTES)
        isSame = await engine.holds({ id, offset: offset + done }, piece)
      }
      return isSame ? undefined : engine.read({ id, offset }, bytes)
    })
  }

  /** Frees the memory under every view of it. */
  free(): void {
    this.#context.activity.owner()
    this.#allocation.release('freed')
  }

  #checkReadable(): number {
    this.#allocation.checkAlive('The buffer')
    const bytes = this.length * bytesPerElement(this.dtype)
    if (bytes <= LARGEST_TRANSFER_BYTES) return bytes
    throw new RangeError('At most 4 GiB can be read at once. Read it in slices.')
  }

  #checkUsable(): void {
    this.#context.activity.owner()
    this.#allocation.checkAlive('The buffer')
  }
}
