import fc from 'fast-check'
import { expect, test } from 'vitest'
import { schedule } from '../../../../src/engine/placement/schedule.ts'
import { range } from '../../../../src/shared/ranks.ts'

/** Worlds that arrive over time on 1 to 16 GPUs, each seeing some of them and holding its own for a while. */
const workloads = fc.integer({ min: 1, max: 16 }).chain((total) => {
  const gpus = range(total).map(String)
  const world = fc
    .record({
      candidates: fc.oneof(fc.constant(gpus), fc.subarray(gpus, { minLength: 1 })),
      size: fc.integer({ min: 1, max: 16 }),
      gap: fc.nat(2),
      length: fc.integer({ min: 1, max: 5 }),
    })
    .map((each) => ({ ...each, count: Math.min(each.size, each.candidates.length) }))
  return fc.array(world, { minLength: 1, maxLength: 30 })
})

function simulate(workload) {
  let arrival = 0
  const worlds = workload.map((world) => ({ ...world, arrival: (arrival += world.gap) }))
  for (let now = 0; worlds.some(({ gpus }) => !gpus); now++) {
    expect(now, 'the queue must drain').toBeLessThan(arrival + 5 * worlds.length + 1)
    const running = worlds.filter(({ start, length }) => start + length > now)
    const queue = worlds.filter((world) => !world.gpus && world.arrival <= now)
    const grants = schedule(queue, new Set(running.flatMap(({ gpus }) => gpus)))
    for (const [index, gpus] of grants.entries())
      if (gpus) Object.assign(queue[index], { gpus, start: now })
  }
  return worlds
}

const overlap = (left, right) => left.some((gpu) => right.includes(gpu))

test('worlds get what they asked for, never share a GPU, and are never overtaken on their own GPUs', () => {
  fc.assert(
    fc.property(workloads, (workload) => {
      const worlds = simulate(workload)
      for (const [index, world] of worlds.entries()) {
        expect(new Set(world.gpus).size).toBe(world.count)
        expect(world.candidates).toEqual(expect.arrayContaining(world.gpus))
        for (const later of worlds.slice(index + 1)) {
          const isAtOnce =
            later.start < world.start + world.length && world.start < later.start + later.length
          if (isAtOnce) expect(overlap(world.gpus, later.gpus)).toBe(false)
          if (later.start < world.start) expect(overlap(world.candidates, later.gpus)).toBe(false)
        }
      }
    }),
    { seed: 5, numRuns: 300 },
  )
})

test('on 1 to 16 GPUs, as many worlds run side by side as fit', () => {
  for (const total of range(16).map((index) => index + 1)) {
    for (const count of range(total).map((index) => index + 1)) {
      const queue = range(17).map(() => ({ candidates: range(total).map(String), count }))
      expect(schedule(queue, new Set()).filter(Boolean)).toHaveLength(Math.floor(total / count))
    }
  }
})

test('a world that sees other GPUs does not wait behind one that is stuck', () => {
  const queue = [
    { candidates: ['a', 'b'], count: 2 },
    { candidates: ['b'], count: 1 },
    { candidates: ['b', 'c'], count: 1 },
  ]
  expect(schedule(queue, new Set(['a']))).toEqual([undefined, undefined, ['c']])
})
