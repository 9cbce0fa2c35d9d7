import fc from 'fast-check'
import { expect, test } from 'vitest'
import { findSmallest } from '../../../../../src/frontends/cli/bisect/search.ts'
import { range } from '../../../../../src/shared/ranks.ts'

const contains = (subset, cause) => cause.every((item) => subset.includes(item))

test('of several causes among a few factors, it finds a smallest', async () => {
  const causes = fc.array(fc.subarray(range(6), { minLength: 1 }), { minLength: 1, maxLength: 3 })
  await fc.assert(
    fc.asyncProperty(causes, async (all) => {
      const holds = (subset) => all.some((cause) => contains(subset, cause))
      const { subset, isSmallest } = await findSmallest(range(6), async (each) => holds(each))
      expect([holds(subset), isSmallest, subset.length]).toEqual([
        true,
        true,
        Math.min(...all.map(({ length }) => length)),
      ])
    }),
    { seed: 3 },
  )
})

test('a factor that undoes another does not mislead it', async () => {
  const holds = async (subset) => subset.length === 4 || (subset.includes(3) && !subset.includes(0))
  expect((await findSmallest(range(4), holds)).subset).toEqual([3])
})

test('one cause among 64 takes few trials, and a large set is not claimed to be the smallest', async () => {
  const tried = new Set()
  await findSmallest(range(64), async (subset) => tried.add(subset.join()) && subset.includes(41))
  expect(tried.size).toBeLessThanOrEqual(13)
  const found = await findSmallest(range(64), async (subset) => contains(subset, [3, 30, 60]))
  expect(found).toEqual({ subset: [3, 30, 60], isSmallest: false })
})
