// The captured files are selected lines of logs from examples/pytorch on one H200.
import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { CallReader } from '../../../../src/shared/parsers/nccl-calls.ts'

test.for([
  [
    '2.28.9',
    1,
    '0xa8ae3e12b13581f1',
    ['AllReduce(4 × float32, sum)', 'AllReduce(4 × int64, sum)', 'Broadcast(1 × int64, root 0)'],
  ],
  ['2.32.3', 0, '0x53c71d74ec2cbf40', ['AllReduce(1 × float32, sum)']],
])("reads a program's calls from the log of %s", ([release, ncclRank, id, collectives]) => {
  const reader = new CallReader()
  reader.read(readFileSync(new URL(`captured/calls-${release}.txt`, import.meta.url), 'utf8'))
  expect(reader.calls).toEqual({
    ncclRank,
    last: collectives,
    communicators: [{ id, size: 2, skipped: 0, collectives }],
  })
})
