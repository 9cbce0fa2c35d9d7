import { expect, test } from 'vitest'
import { readTagsFilter } from '../../../../src/frontends/vitest/pytest/tags-filter.ts'

test.for([
  ['slow', true],
  ['fast', false],
  ['not slow', false],
  ['!fast && gpu-*', true],
  ['slow or fast and absent', true],
  ['(slow or fast) and absent', false],
  ['NOT slow OR gpu-8', true],
  ['gpu.8', false],
])('%s is %s for the tags slow and gpu-8', ([expression, expected]) => {
  expect(readTagsFilter(expression)(['slow', 'gpu-8'])).toBe(expected)
})

test.for(['', 'slow and', '(slow', 'slow fast', 'slow & fast'])('%j is refused', (expression) => {
  expect(() => readTagsFilter(expression)).toThrow('cannot be read')
})
