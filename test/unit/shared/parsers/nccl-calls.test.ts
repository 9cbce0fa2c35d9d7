// The captured files are selected lines of real logs, from one H200.
import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { CallReader } from '../../../../src/shared/parsers/nccl-calls.ts'
import { describeSignature } from '../../../../src/shared/protocol/call-text.ts'

const textOf = (name) => readFileSync(new URL(`captured/${name}.txt`, import.meta.url), 'utf8')
const read = (name, readShrinks) => new CallReader(readShrinks).read(textOf(name))

test.for([
  [
    '2.28.9',
    1,
    '0xa8ae3e12b13581f1',
    ['AllReduce(4 × float32, sum)', 'AllReduce(4 × int64, sum)', 'Broadcast(1 × int64, root 0)'],
  ],
  ['2.32.3', 0, '0x53c71d74ec2cbf40', ['AllReduce(1 × float32, sum)']],
])("reads a program's calls from the log of %s", ([release, rank, id, collectives]) => {
  const [start, complete, ...calls] = read(`calls-${release}`)
  expect([start, complete]).toMatchObject(
    [false, true].map((isReady) => ({ communicator: 1, id: `${id} 1`, rank, size: 2, isReady })),
  )
  expect(calls.map(({ signature }) => describeSignature(signature))).toEqual(collectives)
})

test.for(['2.28.9-network', '2.32.3-p2p'])('names a split of %s by its parent', (name) => {
  const made = read(`nccl-${name}`).filter(({ isReady }) => isReady)
  expect(made).toMatchObject([
    { size: 2, isSplit: false },
    { size: 1, isSplit: false },
    { size: 2, isSplit: true, id: `${made[0].id} 0 1` },
  ])
})

const shrinksOf = (rank, readShrinks) =>
  read(`shrink-nccl-${rank}`, readShrinks)
    .filter(({ isReady, isSplit }) => isReady && isSplit)
    .map(({ id }) => id)

test('names a shrink by the ranks that it left out', () => {
  const [ofRank0, ofRank1, ofRank2] = [0, 1, 2].map((rank) =>
    shrinksOf(rank, () => textOf(`shrink-shrinks-${rank}`)),
  )
  expect(ofRank1).toEqual([
    expect.stringContaining('without 2'),
    expect.stringContaining('without 0'),
  ])
  expect([...ofRank0, ...ofRank2]).toEqual(ofRank1)
})

test('gives a shrink no name if the log is all that it has', () => {
  expect(shrinksOf(1)).toEqual([null, null])
})

test('reads an abort from the log of 2.32.3', () => {
  expect(read('abort-nccl-0')).toContainEqual({ type: 'aborted' })
})
