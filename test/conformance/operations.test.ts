// Values that a suite ported from PyTorch relies on, and the order of a rank's work.
import { describe } from 'vitest'
import { expect, test, worldSize } from 'vitest-pool-nccl/fixtures'
import { range, requireDtype } from './reference.ts'

describe.runIf(worldSize === 4)('on four ranks', () => {
  test.for([
    ['sum', 10],
    ['prod', 24],
    ['min', 1],
    ['max', 4],
    ['avg', 2.5],
    [{ preMulSum: 3 }, 30],
  ])('all-reducing rank + 1 with %j gives %d', async ([op, expected], { world, device }) => {
    await expect(await world.allReduce(device.from([world.rank + 1]), { op })).toHaveValues(
      expected,
    )
  })

  test.for([
    ['sum', [10, 14, 18, 22]],
    ['min', [1, 2, 3, 4]],
    ['max', [4, 5, 6, 7]],
    ['prod', [24, 120, 360, 840]],
  ])(
    'reduce-scattering rank + i + 1 with %s gives %j',
    async ([op, expected], { world, device }) => {
      const x = device.from(range(4).map((index) => world.rank + index + 1))
      await expect(await world.reduceScatter(x, { op })).toHaveValues([expected[world.rank]])
    },
  )

  test('rank r gives r elements to an uneven all-gather', async ({ world, device }) => {
    const gathered = await world.allGather(device.full(world.rank, world.rank), {
      counts: [0, 1, 2, 3],
    })
    expect(await gathered.toArray()).toEqual([1, 2, 2, 3, 3, 3])
  })

  test('rank k receives k + 1 rows from each peer in an uneven all-to-all', async ({
    world,
    device,
  }) => {
    const received = await world.allToAll(device.full(10, world.rank), { sendCounts: [1, 2, 3, 4] })
    await expect(received).toHaveValues((index) => Math.floor(index / (world.rank + 1)))
    expect(received.length).toBe(4 * (world.rank + 1))
  })
})

test.runIf(worldSize === 2).for([
  ['sum', 5],
  ['avg', 2.5],
  ['min', 2],
  ['max', 3],
  ['prod', 6],
])(
  'reduce-scattering (rank + 2)(i + 1) with %s gives rank 0 %d',
  async ([op, first], { world, device }) => {
    const x = device.from([world.rank + 2, (world.rank + 2) * 2])
    await expect(await world.reduceScatter(x, { op })).toHaveValues(
      world.rank === 0 ? first : first * (op === 'prod' ? 4 : 2),
    )
  },
)

test.for(['bfloat16', 'float8e4m3', 'float8e5m2'])(
  'summing ones in %s gives the world size',
  async (dtype, { world, device, requires }) => {
    await requireDtype(dtype, world, requires)
    await expect(await world.allReduce(device.full(1024, 1, dtype))).toHaveValues(world.size)
  },
)

test('integer sums wrap', async ({ world, device }) => {
  await expect(await world.allReduce(device.full(3, 200, 'uint8'))).toHaveValues(
    (200 * world.size) % 256,
  )
})

test('1,000 rounds of gather and scatter stay correct', async ({ world, device }) => {
  const x = device.from([world.rank], 'int32')
  const all = device.zeros(world.size, 'int32')
  for (let round = 0; round < 500; round++) {
    const root = round % world.size
    await world.gather(x, { root, out: all })
    x.write([-1])
    await world.scatter(x, { root, from: all })
  }
  await expect(x).toHaveValues(world.rank)
})

test('calls and copies run in the order issued, across groups, awaited or not', async ({
  world,
  solo,
  device,
}) => {
  const x = device.full(5, 1, 'int32')
  void world.allReduce(x)
  const afterFirst = x.toArray()
  void solo.allReduce(x, { op: { preMulSum: 3 } })
  void world.allReduce(x)
  const afterThird = x.toArray()
  x.write([9, 9, 9, 9, 9])
  await world.barrier()
  expect(await afterFirst).toEqual(Array(5).fill(world.size))
  expect(await afterThird).toEqual(Array(5).fill(3 * world.size ** 2))
  await expect(x).toHaveValues(9)
})

test('several transfers between two ranks in a batch keep their order', async ({
  world,
  device,
}) => {
  const [next, previous] = [
    (world.rank + 1) % world.size,
    (world.rank + world.size - 1) % world.size,
  ]
  const [first, second] = [device.zeros(2), device.zeros(3, 'int8')]
  await world.batch((batch) => {
    batch.recv(first, { from: previous })
    batch.send(device.full(2, world.rank + 0.5), { to: next })
    batch.send(device.full(3, -world.rank, 'int8'), { to: next })
    batch.recv(second, { from: previous })
  })
  await expect(first).toHaveValues(previous + 0.5)
  await expect(second).toHaveValues(-previous)
})

test('an empty batch does nothing', async ({ world }) => {
  await expect(world.batch(() => {})).resolves.toBeUndefined()
})

test('a barrier holds each rank until all have reached it', async ({ world, sharedDir }) => {
  const { readdirSync, writeFileSync } = await import('node:fs')
  writeFileSync(`${sharedDir}/${world.rank}`, '')
  await world.barrier()
  expect(readdirSync(sharedDir)).toEqual(range(world.size).map(String))
})

test('allGatherObject clones each value as it was at the call', async ({ world }) => {
  const value = { rank: world.rank, big: 99n, when: new Map([[1, undefined]]) }
  const gathering = world.allGatherObject(value)
  value.rank = -1
  expect(await gathering).toEqual(range(world.size).map((rank) => ({ ...value, rank })))
  expect(await world.allGatherObject(undefined)).toEqual(Array(world.size).fill(undefined))
})
