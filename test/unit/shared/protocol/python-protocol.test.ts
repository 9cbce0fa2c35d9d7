import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { generateSchema, generateStub, STUB } from '../../../../scripts/generate-protocol.mjs'
import { parseEvent } from '../../../../src/shared/programs/event-file.ts'
import { Link } from '../../../../src/shared/protocol/link.ts'

test("Python's TypedDicts are those that `npm run generate` makes of the TypeScript types", () => {
  const stub = readFileSync(STUB, 'utf8')
  expect(stub).toContain('class CallEvent(TypedDict):')
  expect(stub).toBe(generateStub(generateSchema()))
})

test.for([
  ['\x1e{"type":"made","pid":NaN}', /JSON/],
  ['\x1e{"type":"maid","pid":1}', /no event of the type "maid"/],
  ['\x1e{"type":"toString","pid":1}', /no event of the type "toString"/],
  ['\x1e{"type":"made"}', /names no process/],
  ['\x1enull', /no event of the type undefined/],
])('the event %j is an error', ([line, message]) => {
  expect(() => parseEvent(line)).toThrow(message)
})

test('a record that a killed process left unfinished does not spoil the next', () => {
  expect(parseEvent('\x1e{"type":"call","pid":1,"x":{}\x1e{"type":"made","pid":2}')).toEqual({
    type: 'made',
    pid: 2,
  })
})

test.for([
  [{ method: 'unknown', parameters: [], id: 0 }, /no such message/],
  [{ method: 'known' }, /no such message/],
  [{ id: 7, value: 1 }, /answers no request/],
  [3, /answers no request/],
])('the message %j is an error', ([message, error]) => {
  expect(() => new Link(() => {}, { known() {} }).receive(message)).toThrow(error)
})
