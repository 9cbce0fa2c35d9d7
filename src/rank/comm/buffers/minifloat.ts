/** A binary floating-point format of at most 16 bits. */
export class Minifloat {
  readonly #sign: number
  readonly #one: number
  readonly #mantissaBits: number
  readonly #minExponent: number
  readonly #largest: number
  readonly #hasInfinity: boolean
  #values: Float32Array | undefined

  constructor(exponentBits: number, mantissaBits: number, { hasInfinity = true } = {}) {
    this.#sign = 1 << (exponentBits + mantissaBits)
    this.#one = 1 << mantissaBits
    this.#mantissaBits = mantissaBits
    this.#minExponent = 2 - (1 << (exponentBits - 1))
    this.#hasInfinity = hasInfinity
    this.#largest = this.#sign - (hasInfinity ? this.#one + 1 : 2)
  }

  /** Rounds to nearest, ties to even. With no infinity to overflow into, it saturates, as CUDA does. */
  encode(value: number): number {
    if (Number.isNaN(value)) return this.#sign - 1
    scratch.setFloat64(0, value)
    const top = scratch.getUint16(0)
    const sign = top >> 15 ? this.#sign : 0
    // Where there is no infinity, the code after the largest is NaN.
    if (!Number.isFinite(value)) return sign | (this.#largest + 1)

    const exponent = Math.max(((top >> 4) & 0x7ff) - 1023, this.#minExponent)
    const steps = roundHalfToEven(Math.abs(value) * powerOfTwo(this.#mantissaBits - exponent))
    const code = (exponent - this.#minExponent) * this.#one + steps
    return sign | Math.min(code, this.#largest + (this.#hasInfinity ? 1 : 0))
  }

  /** The value of every code. */
  get values(): Float32Array {
    this.#values ??= Float32Array.from({ length: this.#sign * 2 }, (_, code) =>
      code < this.#sign ? this.#magnitude(code) : -this.#magnitude(code - this.#sign),
    )
    return this.#values
  }

  #magnitude(code: number): number {
    if (code > this.#largest)
      return this.#hasInfinity && code === this.#largest + 1 ? Infinity : Number.NaN
    const binade = Math.max(code >> this.#mantissaBits, 1) - 1
    return (code - binade * this.#one) * powerOfTwo(binade + this.#minExponent - this.#mantissaBits)
  }
}

const scratch = new DataView(new ArrayBuffer(8))

// Built from its bits, since `2 ** n` is slow and need not be exact.
function powerOfTwo(exponent: number): number {
  scratch.setUint32(0, (exponent + 1023) << 20)
  scratch.setUint32(4, 0)
  return scratch.getFloat64(0)
}

function roundHalfToEven(magnitude: number): number {
  // At this size a double has no fraction, so the addition itself rounds.
  return magnitude + 2 ** 52 - 2 ** 52
}
