import { expect, test } from 'vitest'
import { parseLocks } from '../../../../src/shared/machine/locks.ts'

test('a waiter has the id of the lock that it waits for', () => {
  const table = `1: FLOCK  ADVISORY  WRITE 41 fd:01:9007199254740993 0 EOF
1: -> FLOCK  ADVISORY  WRITE 42 fd:01:9007199254740993 0 EOF
2: OFDLCK ADVISORY  READ -1 00:1b:7 0 EOF
`
  expect(parseLocks(table)).toEqual([
    { id: '1', pid: 41, inode: 9_007_199_254_740_993n, isWaiter: false },
    { id: '1', pid: 42, inode: 9_007_199_254_740_993n, isWaiter: true },
    { id: '2', pid: -1, inode: 7n, isWaiter: false },
  ])
})
