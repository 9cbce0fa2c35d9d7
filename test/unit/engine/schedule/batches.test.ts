import { expect, test } from 'vitest'
import { makeBatches } from '../../../../src/engine/schedule/batches.ts'

const CASES = [
  { name: 'short', file: 'a', suites: [], groups: [], ms: 5 },
  { name: 'longer', file: 'a', suites: ['A'], groups: ['x'], ms: 900 },
  { name: 'new', file: 'b', suites: [], groups: [] },
  { name: 'long', file: 'b', suites: [], groups: ['x'], ms: 3000 },
]

test.for([
  ['load', ['long', 'new', 'short', 'longer']],
  ['loadfile', ['new long', 'short longer']],
  ['loadscope', ['new long', 'short', 'longer']],
  ['loadgroup', ['longer long', 'new', 'short']],
])('--dist %s gives the batches %j', ([dist, batches]) => {
  const made = makeBatches(CASES, dist, ({ ms }) => ms)
  expect(made.map((batch) => batch.map(({ name }) => name).join(' '))).toEqual(batches)
})
