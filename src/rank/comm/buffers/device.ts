import { checkBoolean, checkCount, checkOptions } from '../../../shared/checks.ts'
import type { DType } from '../../../shared/protocol/calls.ts'
import { show } from '../../../shared/text.ts'
import { type Context, enqueueLocal } from '../context.ts'
import { compileModule, loadModule } from '../kernels/modules.ts'
import type { Device, DeviceBuffer, DeviceModule, Scalar, Values } from '../types.ts'
import { Allocation } from './allocation.ts'
import { BufferView } from './buffer.ts'
import {
  bytesPerElement,
  checkDType,
  checkValues,
  encode,
  encodeScalar,
  impliedDType,
} from './dtypes.ts'

export class RankDevice implements Device {
  readonly kind: 'cuda' | 'host'
  readonly ordinal: number
  readonly name: string
  readonly stream: bigint

  readonly #context: Context

  constructor(context: Context) {
    const { kind, ordinal, name } = context.facts.device
    this.kind = kind
    this.ordinal = ordinal
    this.name = name
    this.stream = context.stream
    this.#context = context
  }

  synchronize(): Promise<void> {
    return this.#context.activity.perform(() =>
      enqueueLocal(this.#context, (engine) => engine.synchronize()),
    )
  }

  from<T extends DType>(values: Values, dtype?: T): DeviceBuffer<T> {
    checkValues('values', values)
    const checked = (dtype === undefined ? impliedDType(values) : checkDType(dtype)) as T
    const bytes = encode(values, checked)
    const buffer = this.#allocate(bytes.length / bytesPerElement(checked), checked)
    buffer.upload(bytes)
    return buffer
  }

  full<T extends DType>(length: number, value: Scalar, dtype?: T): DeviceBuffer<T> {
    return this.#filled(length, value, dtype, false)
  }

  zeros<T extends DType>(
    length: number,
    dtype?: T,
    options?: { symmetric?: boolean },
  ): DeviceBuffer<T> {
    const { symmetric = false } = checkOptions('zeros()', options, ['symmetric'])
    return this.#filled(length, 0, dtype, checkBoolean('symmetric', symmetric))
  }

  wrap<T extends DType>(memory: { address: bigint; length: number; dtype?: T }): DeviceBuffer<T> {
    const { address, ...given } = checkOptions('wrap()', memory, ['address', 'length', 'dtype'])
    const dtype = checkDType(given.dtype ?? 'float32') as T
    const length = checkCount('length', given.length)
    const elementBytes = bytesPerElement(dtype)
    if (typeof address !== 'bigint')
      throw new TypeError(`address must be a bigint, but is ${show(address)}.`)
    if (address <= 0n || address >= 2n ** 64n || address % BigInt(elementBytes) !== 0n) {
      throw new RangeError(
        `address must be a non-zero 64-bit multiple of ${elementBytes}, but is ${address}.`,
      )
    }
    const owner = this.#context.activity.owner()
    return new BufferView(
      this.#context,
      Allocation.adopt(this.#context, owner, address, length * elementBytes),
      dtype,
      length,
    )
  }

  compile(source: unknown, options?: unknown): Promise<DeviceModule> {
    return this.#context.activity.perform((site) =>
      compileModule(this.#context, source, options, site),
    )
  }

  load(path: unknown): Promise<DeviceModule> {
    return this.#context.activity.perform((site) => loadModule(this.#context, path, site))
  }

  #filled<T extends DType>(
    length: number,
    value: Scalar,
    dtype: T | undefined,
    isSymmetric: boolean,
  ): BufferView<T> {
    const checked = checkDType(dtype ?? 'float32') as T
    const element = encodeScalar(value, checked, 'value')
    const buffer = this.#allocate(checkCount('length', length), checked, isSymmetric)
    buffer.fill(element)
    return buffer
  }

  #allocate<T extends DType>(length: number, dtype: T, isSymmetric = false): BufferView<T> {
    return BufferView.allocate(
      this.#context,
      this.#context.activity.owner(),
      dtype,
      length,
      isSymmetric,
    )
  }
}
