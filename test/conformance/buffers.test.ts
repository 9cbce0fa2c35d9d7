import { describe } from 'vitest'
import { dtypes, expect, rank, test, worldSize } from 'vitest-pool-nccl/fixtures'
import { inputs } from './reference.ts'

test.for(dtypes)(
  '%s survives a round trip, a fill and a partial write',
  async (dtype, { device }) => {
    const element = (value) => (dtype.endsWith('int64') ? BigInt(value) : Number(value) + 0)
    const values = inputs({ dtype }, rank, 11)
    expect((await device.from(values, dtype).toArray()).map(element)).toEqual(values.map(element))

    const x = device.full(7, 3, dtype)
    x.slice(2, -3).write([1, 2])
    expect(await x.toArray()).toEqual([3, 3, 1, 2, 3, 3, 3].map(element))
    expect(await device.zeros(2, dtype).toArray()).toEqual([0, 0].map(element))
  },
)

test('a typed array names the dtype, and narrow floats are read as Float32Array', async ({
  device,
}) => {
  expect(device.from([1]).dtype).toBe('float32')
  expect(await device.from(BigUint64Array.of(2n ** 64n - 1n)).read()).toEqual(
    BigUint64Array.of(2n ** 64n - 1n),
  )
  expect(await device.from(Int8Array.of(1, -2, 3).subarray(1)).read()).toEqual(Int8Array.of(-2, 3))
  expect(await device.from([0.1], 'bfloat16').read()).toEqual(Float32Array.of(0.10009765625))
})

test('write copies its input at once', async ({ device }) => {
  const [x, values] = [device.zeros(2), Float32Array.of(1, 2)]
  x.write(values)
  values.fill(9)
  await expect(x).toHaveValues([1, 2])
})

test('wrap and slice see the same memory', async ({ device }) => {
  const x = device.from([1, 2, 3, 4], 'int32')
  expect(x.slice(1).address - x.address).toBe(4n)
  device.wrap({ address: x.address + 8n, length: 2, dtype: 'int32' }).write([8, 9])
  await device.synchronize()
  await expect(x).toHaveValues([1, 2, 8, 9])
})

test('symmetric memory serves as any other', async ({ world, device }) => {
  const x = device.zeros(3, 'float32', { symmetric: true })
  x.write([1, 2, 3])
  await expect(await world.allReduce(x)).toHaveValues((index) => (index + 1) * worldSize)
})

test('a call made before free still has its memory', async ({ world, device }) => {
  const x = device.full(100_000, 1)
  const gathering = world.allGather(x)
  x.free()
  await expect(await gathering).toHaveValues(1)
})

describe('toHaveValues', () => {
  test('rounds what is expected to the dtype, and takes a number, array, buffer or function', async ({
    device,
  }) => {
    const x = device.from([0.1, 0.1], 'float16')
    for (const expected of [0.1, [0.1, 0.1], device.full(2, 0.1, 'float64'), () => 0.1])
      await expect(x).toHaveValues(expected)
    await expect(x).not.toHaveValues(0.101)
    await expect(x).toHaveValues(0.101, { atol: 1e-3, rtol: 1e-3 })
  })

  test('gives the count, the first few and the largest error', async ({ device }) => {
    await expect(expect(device.from([1, 5, 1, 2])).toHaveValues(1)).rejects.toThrow(
      '2 of 4 float32 elements are wrong\n  [1]  expected 1  found 5\n  [3]  expected 1  found 2\nThe largest error is 4, at [1].',
    )
  })

  test('refuses a wrong length, and tells 64-bit neighbours apart', async ({ device }) => {
    await expect(expect(device.zeros(3)).toHaveValues([0, 0])).rejects.toThrow(
      'expected 2 values, but the buffer holds 3 × float32',
    )
    await expect(device.from([2n ** 60n], 'int64')).not.toHaveValues(2n ** 60n + 1n)
  })
})

describe('toBeSameOnAllRanks', () => {
  test('takes values and buffers', async ({ device, solo }) => {
    await expect({ list: [1, Number.NaN] }).toBeSameOnAllRanks()
    await expect(device.full(70_000, 2)).toBeSameOnAllRanks()
    await expect(rank).toBeSameOnAllRanks(solo)
  })

  test.runIf(worldSize === 4)('groups the ranks by what they hold', async ({ device }) => {
    await expect(expect(rank === 2 ? 'odd' : { n: 1 }).toBeSameOnAllRanks()).rejects.toThrow(
      "the ranks of group 'world' hold 2 different values\n  rank 2       'odd'\n  ranks 0-1,3  { n: 1 }",
    )
    const x = device.zeros(70_000)
    if (rank === 3) x.slice(-2, -1).write([5])
    await expect(expect(x).toBeSameOnAllRanks()).rejects.toThrow(
      '  rank 3     70000 × float32, from [69998]: 5, 0\n  ranks 0-2  70000 × float32, from [69998]: 0, 0',
    )
  })
})

test('toBeBackedBy names the group, its ranks and the type found', ({ solo }) => {
  const { type } = solo.backend
  const other = type === 'nccl' ? 'host' : 'nccl'
  expect(() => expect(solo).toBeBackedBy(other)).toThrow(
    `expected group 'solo' (world ranks ${rank}) to be backed by '${other}', but it is backed by '${type}'`,
  )
})
