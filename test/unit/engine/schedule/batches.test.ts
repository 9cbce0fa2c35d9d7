import { expect, test } from 'vitest'
import { Batches } from '../../../../src/engine/schedule/batches.ts'

const CASES = [
  { name: 'short', file: 'a', suites: [], groups: [], ms: 5 },
  { name: 'longer', file: 'a', suites: ['A'], groups: ['x'], ms: 900 },
  { name: 'new', file: 'b', suites: [], groups: [] },
  { name: 'long', file: 'b', suites: [], groups: ['x'], ms: 3000 },
]

function takeAll(cases, dist, which) {
  const batches = new Batches(cases, dist, ({ ms }) => ms)
  const taken = Array.from({ length: batches.count }, () => batches.take(which))
  expect(batches.take(which)).toEqual([])
  return taken.map((batch) => batch.map(({ name }) => name).join(' '))
}

test.for([
  [undefined, ['short longer new long']],
  ['load', ['long', 'new', 'short', 'longer']],
  ['loadfile', ['new long', 'short longer']],
  ['loadscope', ['new long', 'short', 'longer']],
  ['loadgroup', ['longer long', 'new', 'short']],
])('--dist %s gives the batches %j', ([dist, batches]) => {
  expect(takeAll(CASES, dist, 'longest')).toEqual(batches)
})

test('the shortest may be taken first, and those under a second keep their order', () => {
  expect(takeAll(CASES, 'load', 'shortest')).toEqual(['short', 'longer', 'new', 'long'])
})

test("cases that no run has timed keep pytest's order from either end", () => {
  const untimed = CASES.map((each) => ({ ...each, ms: undefined }))
  expect(takeAll(untimed, 'load', 'shortest')).toEqual(CASES.map(({ name }) => name))
})
