// Inputs as a formula of rank and index, and the results that follow from them by plain arithmetic.
// Every partial result fits its dtype exactly, so the order of a reduction cannot matter.

export const OPS = ['sum', 'prod', 'min', 'max', 'avg', 'preMulSum']

/** Each dtype holds every whole number from 0 up to this. */
const EXACT_UP_TO = {
  int8: 127n,
  uint8: 255n,
  int32: 2n ** 31n - 1n,
  uint32: 2n ** 32n - 1n,
  int64: 2n ** 63n - 1n,
  uint64: 2n ** 64n - 1n,
  float16: 2048n,
  bfloat16: 256n,
  float32: 2n ** 24n,
  float64: 2n ** 53n,
  float8e4m3: 16n,
  float8e5m2: 8n,
}

export const range = (length) => Array.from({ length }, (_, index) => index)
const isFloat = (dtype) => dtype.includes('float')

function scramble(rank, index) {
  const mixed = BigInt.asUintN(
    64,
    (BigInt(rank + 1) * 0x9e3779b97f4a7c15n) ^ (BigInt(index + 1) * 0xc2b2ae3d27d4eb4fn),
  )
  return BigInt.asUintN(64, (mixed ^ (mixed >> 29n)) * 0xbf58476d1ce4e5b9n) ^ (mixed >> 32n)
}

/** Ranks scale by different factors, as NCCL allows. */
export const factorOf = (rank) => 1 + (rank % 2)

function wholeInput({ dtype, op, size }, rank, index) {
  const shares = { sum: size, avg: size, prod: 2, preMulSum: 2 * size }[op] ?? 1
  if (op === 'prod' && rank !== index % size) return rank === (index + 1) % size ? 2n : 1n
  const magnitude = scramble(rank, index) % (EXACT_UP_TO[dtype] / BigInt(shares) + 1n)
  // The sign goes by index alone, so that sums never cancel down to a rounding error.
  return dtype.startsWith('u') || index % 3 > 0 ? magnitude : -magnitude
}

/** Floats are quarters, except in products, so that fractions are covered too. */
function toElement({ dtype, op }, whole) {
  return isFloat(dtype) ? Number(whole) / (op === 'prod' ? 1 : 4) : whole
}

/** `setting` is `{ dtype, size, op }`. Without an `op`, values use the dtype's whole range. */
export function inputs(setting, rank, length) {
  return range(length).map((index) => toElement(setting, wholeInput(setting, rank, index)))
}

export function reduced(setting, length) {
  const { dtype, op, size } = setting
  return range(length).map((index) => {
    const values = range(size).map((rank) => wholeInput(setting, rank, index))
    const total = values.reduce(
      (sum, value, rank) => sum + value * BigInt(op === 'preMulSum' ? factorOf(rank) : 1),
      0n,
    )
    if (op === 'avg')
      return isFloat(dtype) ? toElement(setting, total) / size : total / BigInt(size)
    if (op === 'prod')
      return toElement(
        setting,
        values.reduce((product, value) => product * value),
      )
    if (op === 'min')
      return toElement(
        setting,
        values.reduce((least, value) => (value < least ? value : least)),
      )
    if (op === 'max')
      return toElement(
        setting,
        values.reduce((most, value) => (value > most ? value : most)),
      )
    return toElement(setting, total)
  })
}

/** Only a float average over a size that is no power of two is inexact: by a rounding at each step. */
export function toleranceOf({ dtype, op, size }) {
  const isExact = op !== 'avg' || !isFloat(dtype) || Number.isInteger(Math.log2(size))
  return isExact ? {} : { rtol: (size + 1) / Number(EXACT_UP_TO[dtype]) }
}

/** Skips the test on a release of NCCL that lacks the dtype. */
export async function requireDtype(dtype, { backend }, requires) {
  if (backend.type === 'nccl' && dtype.startsWith('float8')) await requires({ nccl: '>=2.24' })
}
