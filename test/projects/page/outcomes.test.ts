import { setTimeout as sleep } from 'node:timers/promises'
import { beforeAll, describe } from 'vitest'
import { rank, test } from 'vitest-pool-nccl/fixtures'

let tries = 0
test('passes on a retry', { retry: 1 }, () => {
  if (rank === 1 && tries++ === 0) throw new Error('the port was taken')
})

test('is repeated', { repeats: 1 }, () => {})

test('prints a lot', () => {
  for (let step = 1; step <= 2000; step++) console.log(`step ${step}`)
  throw new Error('diverged')
})

describe('with a broken hook', () => {
  beforeAll(() => {
    console.log('loading the checkpoint')
    throw new Error('no checkpoint')
  })
  test('needs the checkpoint', () => {})
})

test.for(Array.from({ length: 60 }, (_, index) => index))('has cause %i', (index) => {
  throw Object.assign(new Error('failed'), { name: `Kind${index}Error` })
})

test('crashes after a while', async ({ world }) => {
  await sleep(1100)
  if (rank === 1) process.kill(process.pid, 'SIGKILL')
  await world.barrier()
})
