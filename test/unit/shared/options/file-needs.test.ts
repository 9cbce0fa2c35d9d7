import { expect, test } from 'vitest'
import { surelyNeedsGpu } from '../../../../src/shared/options/file-needs.ts'

test.for([
  ["test('a', async ({ world, device }) => {})", true],
  ["test.for([1])('a', (n, { solo }) => {})", true],
  ["test('a', ({ launch }) => {})", false],
  ["// test('a', ({ world }) => {})", false],
  ["test.skip('a', ({ world }) => {})", false],
  ["test('a', { tags: ['nightly'] }, ({ world }) => {})", false],
  // In two parts, or Vitest would take it for this file's own.
  [`// @module-${'tag'} nightly\ntest('a', ({ world }) => {})`, false],
  ["process.env.CUDA_LAUNCH_BLOCKING = '1'\ntest('a', ({ device }) => {})", false],
])('%s surely needs a GPU: %s', ([source, expected]) => {
  expect(surelyNeedsGpu(source)).toBe(expected)
})
