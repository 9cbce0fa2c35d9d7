import { expect, test } from 'vitest'
import { assignGpus } from '../../../../src/engine/placement/gpu-assignment.ts'
import { countWorkers } from '../../../../src/engine/schedule/worker-count.ts'

const GIB = 2 ** 30

function planOf({ size = 2, gpus = 0, gpuGib = 80, isRemote = false, ...rest }) {
  const cards = Array.from({ length: gpus }, (_, index) => ({
    uuid: `${index}`,
    memoryBytes: gpuGib * GIB,
  }))
  const machines = gpus > 0 ? [{ assignment: assignGpus(size, cards, 'network') }] : []
  return { size, machines, slots: [{ host: { isRemote } }], ...rest }
}

test.for([
  ['a world for each pair of eight GPUs', { gpus: 8 }, {}, 4],
  ['by the memory of one GPU', { gpus: 1 }, {}, 5],
  ['at most 8 on one GPU', { gpus: 1, gpuGib: 400 }, {}, 8],
  ['one on a small GPU', { gpus: 1, gpuGib: 8 }, {}, 1],
  ['by the cores', { gpus: 8 }, { cores: 6 }, 3],
  ["by the machine's memory", { gpus: 8 }, { freeBytes: 9 * GIB }, 2],
  ['by the cores with no GPU', { size: 4 }, {}, 16],
  ['one on a cluster', { gpus: 8, isRemote: true }, {}, 1],
])('auto chooses %s', ([, world, machine, count]) => {
  const capacity = { cores: 64, freeBytes: 512 * GIB, ...machine }
  const counted = countWorkers('auto', planOf(world), true, capacity)
  expect(counted.count).toBe(count)
  expect(counted.limit).toBeUndefined()
})

test.for([
  [{ gpus: 4, hasExclusiveGpu: true }, 2, 'a GPU here admits only one process'],
  [{ gpus: 4, isDebugging: true }, 1, 'debugRank is set'],
  [{ gpus: 4 }, 6, undefined],
])('of 6 workers, %j leaves %i', ([world, count, limit]) => {
  const counted = countWorkers(6, planOf(world), true, { cores: 1, freeBytes: GIB })
  expect(counted.count).toBe(count)
  expect(counted.limit).toBe(limit)
})
