import { expect, rank, test, worldSize } from 'vitest-pool-nccl/fixtures'

const mismatch = (world, device, count) =>
  world.allReduce(device.zeros(count), { op: rank === 1 ? 'max' : 'sum' })

test('a mismatch after a transfer', async ({ world, device }) => {
  if (rank === 0) await world.send(device.zeros(2), { to: 1 })
  if (rank === 1) await world.recv(device.zeros(2), { from: 0 })
  await mismatch(world, device, 4)
})

test('a caught mismatch and a real one', async ({ world, device }) => {
  await mismatch(world, device, 4).catch(() => {})
  await world.barrier()
  await mismatch(world, device, 8)
})

test('a caught mismatch and an assertion', async ({ world, device }) => {
  await mismatch(world, device, 4).catch(() => {})
  expect(rank).toBe(0)
})

test('a rank that throws', async ({ world }) => {
  await world.barrier()
  if (rank === 1) throw new Error('no data')
  await world.barrier()
})

test('a rank that leaves', async ({ world }) => {
  await world.barrier()
  if (rank === 0) await world.barrier()
})

test('a ring', async ({ world, device }) => {
  const [to, from] = [(rank + 1) % worldSize, (rank + worldSize - 1) % worldSize]
  await world.batch((batch) => {
    batch.send(device.zeros(4), { to })
    batch.recv(device.zeros(4), { from })
  })
  await world.allReduce(device.zeros(rank === worldSize - 3 ? 5 : 4))
})
