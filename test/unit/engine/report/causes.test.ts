import { join } from 'node:path'
import { expect, test } from 'vitest'
import { causeKeyOf, failuresIn, groupByCause } from '../../../../src/engine/report/causes.ts'
import { readReport } from '../../../../src/engine/report/read.ts'

test('a report that stores no keys is grouped by its stacks and messages', () => {
  const failures = failuresIn(readReport(join(import.meta.dirname, 'stored/format-1.json')))
  expect(groupByCause(failures).map((group) => group.failures.map(({ name }) => name))).toEqual([
    ['wrong values 4', 'wrong values 8'],
    ['dtype 4', 'dtype 8'],
    ['crashes 1', 'crashes 2'],
    ['root'],
    ['launches'],
  ])
})

test('a message that quotes a stack does not pass for the place', () => {
  const keyAt = (line) => {
    const message = 'the child said:\n    at other (child.js:1:1)'
    return causeKeyOf('error', {
      name: 'Error',
      message,
      stack: `Error: ${message}\n    at a.test.ts:${line}:5`,
    })
  }
  expect([keyAt(3), keyAt(4)]).toEqual([
    'error Error a.test.ts:3 the child said:',
    'error Error a.test.ts:4 the child said:',
  ])
})
