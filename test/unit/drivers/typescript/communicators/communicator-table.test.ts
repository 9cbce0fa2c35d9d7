import { expect, test } from 'vitest'
import {
  CommunicatorTable,
  MOST_IDLE,
  MOST_OPEN,
} from '../../../../../src/drivers/typescript/communicators/communicator-table.ts'
import { range } from '../../../../../src/shared/ranks.ts'

test('a communicator is reused only when every member has given it back sound', () => {
  const table = new CommunicatorTable()
  const entry = table.add([0, 1], 'connect')
  entry.holders.delete(0)
  expect(table.findIdle([0, 1], 'connect')).toBeUndefined()
  entry.holders.delete(1)
  expect([
    table.findIdle([0, 1], 'connect'),
    table.findIdle([1, 0], 'connect'),
    table.findIdle([0, 1], 'split'),
  ]).toEqual([entry, undefined, undefined])
  entry.retirement = 'destroyed'
  expect([table.findIdle([0, 1], 'connect'), table.sweep()]).toEqual([undefined, [entry]])
})

test('the stalest idle ones go first, and the number open is bounded', () => {
  const table = new CommunicatorTable()
  const entries = range(MOST_OPEN).map(() => table.add([0], 'connect'))
  expect([table.findFullRank([1, 0]), table.findFullRank([1])]).toEqual([0, undefined])
  for (const entry of entries.slice(0, MOST_IDLE + 1)) entry.holders.clear()
  expect(table.sweep()).toEqual([entries[0]])
})
