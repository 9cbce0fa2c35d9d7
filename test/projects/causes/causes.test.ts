// @nccl-world-size 4
import { describe } from 'vitest'
import { expect, rank, test } from 'vitest-pool-nccl/fixtures'

const times = (length) => Array.from({ length }, (_, index) => index)
const wrongSum = (index) => index + 1
const lengthOf = (shard) => shard.length

test.for(times(20))('solo %i', (_, { solo }) => expect(solo).toBeBackedBy('other.Backend'))

describe.for(['float32', 'int32', 'float16'])('helper %s', (dtype) => {
  test.for([1, 2, 3, 5, 8])('%i', (length, { device }) =>
    expect(device.zeros(length, dtype)).toHaveValues(wrongSum),
  )
})

test('thrown in a helper 1', () => lengthOf(undefined))
test('thrown in a helper 2', () => lengthOf(null))
test('thrown in a helper 3', () => rank === 2 && lengthOf(undefined))

test.for(times(4))('dtype %i', (odd, { world, device }) =>
  world.allReduce(device.zeros(4 + odd, rank === odd ? 'int32' : 'float32')),
)
test.for(times(5))('root %i', (odd, { world, device }) =>
  world.broadcast(device.zeros(4), { root: rank === odd % 4 ? 1 : 0 }),
)
test.for(['count', 'op'])('one line, %s', (field, { world, device }) =>
  world.allReduce(device.zeros(rank === 0 && field === 'count' ? 1 : 2), {
    op: rank ? 'sum' : 'max',
  }),
)

test('same words 1', () => expect(true).toBe(false))
test('same words 2', () => expect(true).toBe(false))

test.for(times(6))('absent %i', (odd, { world }) => rank !== odd % 4 && world.barrier())
