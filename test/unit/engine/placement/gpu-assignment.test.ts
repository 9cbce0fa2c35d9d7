import fc from 'fast-check'
import { expect, test } from 'vitest'
import {
  assignGpus,
  checkSharingIsSupported,
  observeSharing,
  sharingVariables,
} from '../../../../src/engine/placement/gpu-assignment.ts'
import { range } from '../../../../src/shared/ranks.ts'

const factsOf = ({ candidates, ordinals, sharing }, version = '2.32.3') =>
  ordinals.map((ordinal, rank) => ({
    rank,
    device: candidates[ordinal],
    env: sharingVariables(sharing, rank),
    library: { version, path: '/l' },
  }))
const inventory = (count) => range(count).map((index) => ({ uuid: `GPU-${index}` }))

test('ranks spread evenly, share only when they must, and the sharing can be read back', () => {
  fc.assert(
    fc.property(
      fc.integer({ min: 1, max: 32 }),
      fc.integer({ min: 1, max: 16 }),
      fc.constantFrom('network', 'p2p'),
      (size, count, mode) => {
        const assignment = assignGpus(size, inventory(count), mode)
        const loads = range(assignment.count).map(
          (gpu) => assignment.ordinals.filter((ordinal) => ordinal === gpu).length,
        )
        expect(loads).toHaveLength(Math.min(size, count))
        expect(Math.max(...loads) - Math.min(...loads)).toBeLessThanOrEqual(1)
        expect(observeSharing(factsOf(assignment))).toBe(size > count ? mode : 'none')
      },
    ),
    { seed: 11, numRuns: 500 },
  )
})

test("sharing: 'p2p' is refused on a release that lacks it", () => {
  expect(() =>
    checkSharingIsSupported(factsOf(assignGpus(2, inventory(1), 'p2p'), '2.28.9')),
  ).toThrow('needs NCCL 2.30.3 or later, and /l is 2.28.9')
})
