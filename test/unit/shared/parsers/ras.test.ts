import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { summarizeRas } from '../../../../src/shared/parsers/ras.ts'

const captured = (name) => readFileSync(new URL(`captured/${name}`, import.meta.url), 'utf8')

test('a healthy job is said to be so', () => {
  expect(summarizeRas(captured('ras-2.28.9-healthy.txt'))).toEqual([
    expect.stringMatching(/^No errors or warnings/),
  ])
})

test('a skipped all-reduce shows as differing counts', () => {
  expect(summarizeRas(captured('ras-2.28.9-mismatch.txt'))).toEqual([
    expect.stringMatching(/MISMATCH$/),
    '  Communicator ranks have different AllReduce operation counts',
    expect.stringContaining('Rank 0 has launched up to operation 2'),
    expect.stringContaining('Rank 1 has launched up to operation 1'),
  ])
})
