import { expect, test } from 'vitest'
import { Project } from '../support/project.ts'

// Rank 0's delays add up to far more than a busy machine could cause or make up for.
const SOURCE = `import { existsSync, rmSync, writeFileSync } from 'node:fs'
import { expect, rank, test } from 'vitest-pool-nccl/fixtures'
const handOver = (hasBarrier) => async ({ world, solo, device }) => {
  rmSync('checkpoint', { force: true })
  await world.barrier()
  for (let step = 0; step < 3 && rank === 0; step++) {
    await solo.allReduce(device.full(1, 1))
    await solo.allReduce(device.full(2, 1))
  }
  if (rank === 0) writeFileSync('checkpoint', '')
  if (hasBarrier) await world.barrier()
  await expect.poll(() => existsSync('checkpoint'), { timeout: 500 }).toBe(true)
  await world.barrier()
}
let runs = 0
test('has no barrier', handOver(false))
test('has a barrier', { timeout: 1000 }, handOver(true))
test('is exempt', { meta: { races: false } }, () => expect(++runs).toBe(1))`

test('races fails a test that lacks a barrier, and reports each test once', async () => {
  const run = await new Project(undefined, { options: '{ races: 2 }' })
    .write('a.test.ts', SOURCE)
    .run()
  expect(run.states).toEqual({
    'has no barrier': 'failed',
    'has a barrier': 'passed',
    'is exempt': 'passed',
  })
  expect(run.test('has no barrier').messages).toEqual([
    expect.stringMatching(/This is a race.* fails with rank 0 late by 100ms \w+ a.test.ts:\d/),
  ])
  expect(run.stdout + run.stderr).toContain(
    '2 tests ran under up to 2 schedules of delays, which showed 1 race',
  )
})
