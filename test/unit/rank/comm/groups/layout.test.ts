import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Group } from '../../../../../src/rank/comm/groups/group.ts'
import { checkRankList, placeInMesh } from '../../../../../src/rank/comm/groups/layout.ts'
import { range } from '../../../../../src/shared/ranks.ts'

test('group ranks and world ranks convert both ways, and a non-member is an error', () => {
  fc.assert(
    fc.property(fc.shuffledSubarray(range(16), { minLength: 1 }), (ranks) => {
      const group = new Group(() => ({
        name: 'g',
        communicator: { ranks, rank: 0, size: ranks.length },
      }))
      for (const rank of range(16)) {
        if (ranks.includes(rank)) expect(group.toWorldRank(group.toGroupRank(rank))).toBe(rank)
        else expect(() => group.toGroupRank(rank)).toThrow(RangeError)
      }
      expect(range(ranks.length).map((rank) => group.toWorldRank(rank))).toEqual(ranks)
      expect(() => group.toWorldRank(ranks.length)).toThrow(RangeError)
    }),
    { seed: 7 },
  )
})

test('a rank list is sorted if it names distinct members, and refused otherwise', () => {
  fc.assert(
    fc.property(fc.array(fc.integer({ min: -1, max: 12 }), { maxLength: 5 }), (list) => {
      const members = range(12).filter((rank) => list.includes(rank))
      if (list.length > 0 && members.length === list.length)
        expect(checkRankList(list, 12)).toEqual(members)
      else expect(() => checkRankList(list, 12)).toThrow(RangeError)
    }),
    { seed: 8, numRuns: 1000 },
  )
})

test("two ranks share a mesh axis's group exactly when they differ on that axis alone", () => {
  fc.assert(
    fc.property(
      fc.array(fc.integer({ min: 1, max: 4 }), { minLength: 1, maxLength: 3 }),
      (lengths) => {
        const coordinates = lengths.reduce(
          (points, length) =>
            points.flatMap((point) => range(length).map((step) => [...point, step])),
          [[]],
        )
        const axes = Object.fromEntries(lengths.map((length, axis) => [`axis${axis}`, length]))
        const places = coordinates.map(
          (_, rank) => placeInMesh(axes, rank, coordinates.length).places,
        )
        for (const axis of range(lengths.length)) {
          const firstWithSame = (keys) => keys.map((key) => keys.indexOf(key))
          expect(firstWithSame(places.map((place) => place[axis].color))).toEqual(
            firstWithSame(coordinates.map((point) => point.with(axis, 0).join())),
          )
        }
      },
    ),
    { seed: 9 },
  )
})
