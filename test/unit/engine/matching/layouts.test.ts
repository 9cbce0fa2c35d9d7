import { expect, test } from 'vitest'
import { compareLayouts, describeLayout } from '../../../../src/engine/matching/layouts.ts'

/** Each argument is one rank's shape and strides. A contiguous tensor has no strides. */
const compare = (...tensors) =>
  compareLayouts(
    tensors.map(([shape, strides], rank) => {
      const layout = describeLayout({ shape, strides })
      return { rank, call: { layout: layout.name }, layouts: [layout] }
    }),
  )

const IMAGE = [2, 3, 4, 5]
const CHANNELS_LAST = [60, 1, 15, 3]

test.for([
  ['contiguous tensors', [IMAGE], [IMAGE]],
  ['channels_last on every rank', [IMAGE, CHANNELS_LAST], [IMAGE, CHANNELS_LAST]],
  [
    'strides that differ only where there is one element',
    [[1, 4]],
    [
      [1, 4],
      [1, 1],
    ],
  ],
  [
    'channels_last with one channel',
    [[2, 1, 4, 5]],
    [
      [2, 1, 4, 5],
      [20, 1, 5, 1],
    ],
  ],
  [
    'a transposed tensor and a flat one',
    [
      [3, 4],
      [1, 3],
    ],
    [[12]],
  ],
])('accepts %s', ([, ...tensors]) => {
  expect(compare(...tensors)).toBeUndefined()
})

test.for([
  ['channels_last on one rank', [1], 'another order', [IMAGE], [IMAGE, CHANNELS_LAST]],
  [
    'a transpose on one rank',
    [0],
    'another order',
    [
      [3, 4],
      [1, 3],
    ],
    [[3, 4]],
  ],
  ['every other element', [0, 1], 'not dense', [[4], [2]], [[4], [2]]],
  [
    'an expanded tensor',
    [1],
    'not dense',
    [[3, 4]],
    [
      [3, 4],
      [0, 1],
    ],
  ],
  [
    'some of the columns',
    [0],
    'not dense',
    [
      [3, 4],
      [8, 1],
    ],
    [[3, 4]],
  ],
])('refuses %s', ([, culprits, flaw, ...tensors]) => {
  expect(compare(...tensors)).toMatchObject({ culprits, detail: expect.stringContaining(flaw) })
})

test('names a layout as PyTorch does, or else by its strides', () => {
  expect(describeLayout({ shape: IMAGE, strides: CHANNELS_LAST }).name).toBe('channels_last')
  expect(describeLayout({ shape: [4], strides: [2] }).name).toBe('strides [2]')
  expect(describeLayout({ shape: IMAGE }).name).toBeUndefined()
})
