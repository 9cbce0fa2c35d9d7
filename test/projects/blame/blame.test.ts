// @nccl-world-size 4
// Each scenario runs many times, with other delays before each rank's calls and errors.
import { setTimeout as sleep } from 'node:timers/promises'
import { describe } from 'vitest'
import { expect, rank, test } from 'vitest-pool-nccl/fixtures'

const SCENARIOS = {
  async 'three return early'({ world }) {
    if (rank === 0) await world.barrier()
  },
  async 'one returns early and one skips'({ world, skip }) {
    skip(rank === 2)
    if (rank !== 1) await world.barrier()
  },
  async 'one returns early and one fails'({ world }) {
    if (rank === 3) throw new Error('late or early')
    if (rank !== 1) await world.barrier()
  },
  async 'three fail alike and one otherwise'({ world }, pause) {
    await world.barrier()
    await pause()
    throw new Error(rank === 2 ? 'odd' : 'common')
  },
  'each fails with its own number': () => expect(rank).toBe(4),
  'all fail on solo': ({ solo }) => expect(solo).toBeBackedBy('other.Backend'),
  async 'two of four mismatch'({ world, device }) {
    await world.allReduce(device.zeros([4, 5, 4, 6][rank]))
  },
  async 'a mismatch beside a failure'({ world, device }) {
    if (rank === 0) await world.send(device.zeros(4), { to: 1 })
    if (rank === 1) await world.recv(device.zeros(3), { from: 0 })
    if (rank === 2) throw new Error('unrelated')
    await world.barrier()
  },
  'two cycles': ({ world, device }) => world.send(device.zeros(1), { to: rank ^ 1 }),
  async 'a cycle after some good calls'({ world, device }, pause) {
    for (let turn = 0; turn < 2 && rank > 1; turn++) {
      await (rank === 2
        ? world.send(device.zeros(1), { to: 3 })
        : world.recv(device.zeros(1), { from: 2 }))
      await pause()
    }
    await world.recv(device.zeros(1), { from: rank ^ 1 })
  },
  async 'a finally block makes a call'({ world, device }, pause) {
    try {
      if (rank === 1) throw new Error('cause')
      await world.allReduce(device.zeros(4))
    } finally {
      await pause()
      await world.barrier()
    }
  },
  'all crash': () => process.kill(process.pid, 'SIGSEGV'),
}

/** Mulberry32. */
function seeded(seed) {
  return () => {
    seed = (seed + 0x6d2b79f5) | 0
    let mixed = Math.imul(seed ^ (seed >>> 15), seed | 1)
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61)
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32
  }
}

const inScenario = test.extend('fixtures', ({ world, solo, device }) => ({ world, solo, device }))

describe.for(Object.keys(SCENARIOS))('%s', (name) => {
  const seeds = Array.from({ length: name === 'all crash' ? 3 : 20 }, (_, seed) => seed)
  inScenario.for(seeds)('%i', { timeout: 30_000 }, async (seed, { fixtures, skip }) => {
    const random = seeded(seed * 4 + rank + name.length * 1000)
    const pause = () => sleep(random() * 20)
    await pause()
    if (seed === 0 && rank === name.length % 4) await sleep(200)
    await SCENARIOS[name]({ ...fixtures, skip }, pause)
  })
})
