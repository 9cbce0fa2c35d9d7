import { beforeEach, expect, test } from 'vitest'
import { CaseOrder } from '../../../../src/shared/following/case-order.ts'

const POSITION = { eventBytes: 9, logBytes: 0 }
const [OLD, NEW] = ['old', 'new'].map((text) => ({ type: 'output', pid: 1, text }))
const START = { type: 'startedEarly', after: 4 }

let told
let order
beforeEach(() => {
  told = []
  order = new CaseOrder({ tell: (...message) => told.push(message) })
  order.noteSent({ method: 'run', id: 4 })
})

test("the next case's events, messages and output wait for its request, in their order", () => {
  order.tellEvents([OLD, START, NEW], POSITION)
  order.tellMessage({ id: 4 })
  order.tellMessage({ method: 'deviceChecked' })
  order.tellMessage({ method: 'failed' })
  order.inCase(() => told.push(['line']))
  expect(told.splice(0)).toEqual([
    ['watched', [OLD]],
    ['fromPython', { id: 4 }],
    ['fromPython', { method: 'deviceChecked' }],
  ])
  order.noteSent({ method: 'run', id: 5 })
  expect(told).toEqual([
    ['watched', [NEW], POSITION],
    ['fromPython', { method: 'failed' }],
    ['line'],
  ])
})

test('a message from before the answer belongs to the last case, though the events have overtaken it', () => {
  order.tellEvents([START], POSITION)
  order.tellMessage({ method: 'imported' })
  expect(told).toEqual([['fromPython', { method: 'imported' }]])
})

test("the engine's answer to a question releases nothing", () => {
  order.tellEvents([START, NEW], POSITION)
  order.noteSent({ id: 0 })
  expect(told).toEqual([])
})

test('nothing waits if the request has come before the mark is read', () => {
  order.noteSent({ method: 'run', id: 5 })
  order.tellEvents([START, NEW], POSITION)
  expect(told).toEqual([['watched', [START, NEW], POSITION]])
})
