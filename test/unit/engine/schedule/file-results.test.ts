import { expect, test } from 'vitest'
import { FileResults } from '../../../../src/engine/schedule/file-results.ts'
import { shapeOf } from '../../../../src/engine/schedule/tasks.ts'
import { mergeOutcomes } from '../../../../src/engine/verdicts/verdict.ts'

const task = (id, parent, type, more) => shapeOf({ id, parent, type, name: id, ...more })
const verdictOf = (outcome) =>
  mergeOutcomes({ worldSize: 1, outcomes: new Map([[0, outcome]]), faults: [] })
const PASS = verdictOf({ state: 'pass', errors: [] })
const fail = (message) => verdictOf({ state: 'fail', errors: [{ name: 'Error', message }] })

/** A file with a suite of tests a and b, and then test c. The ranks are inside the file. */
function begin(flagsOfA = {}) {
  const events = []
  const finished = {}
  const observer = {
    collected: () => {},
    started: ({ id }) => events.push(`start ${id}`),
    retried: ({ id }) => events.push(`retry ${id}`),
    finished: ({ id }, result) => {
      events.push(`${result.state} ${id}`)
      finished[id] = result
    },
  }
  const file = task('file', undefined, 'suite')
  const results = new FileResults(file, observer)
  results.adopt([
    file,
    task('suite', 'file', 'suite'),
    task('a', 'suite', 'test', flagsOfA),
    task('b', 'suite', 'test'),
    task('c', 'file', 'test'),
  ])
  const enter = (...ids) => {
    for (const id of ids) if (results.enterSuite(id, PASS)) results.suiteReady(PASS)
  }
  const run = (id, verdict) => results.enterTest(id, PASS) && results.endAttempt(verdict, 0)
  enter('file')
  return { results, events, finished, enter, run }
}

test('a test passes only through a verdict, and the rest are skipped with the reason', () => {
  const { results, finished, enter, run } = begin()
  enter('suite')
  run('a', PASS)
  results.enterTest('b', PASS)
  results.close({ code: 'cannotStart', reason: 'why' })
  expect(finished).toMatchObject({
    a: { state: 'pass' },
    b: { state: 'skip', note: 'not run: why' },
    c: { state: 'skip', note: 'not run: why' },
  })
})

test('after a crash, fresh ranks go on where the lost ones were, and each task is reported once', () => {
  const { results, events, enter, run } = begin()
  enter('suite')
  results.enterTest('a', PASS)
  expect(results.hasOtherTests).toBe(true)
  results.interrupt(fail('crash'), 0)
  enter('file', 'suite')
  expect(results.enterTest('a', PASS)).toBeUndefined()
  run('b', PASS)
  results.exitSuite(PASS)
  run('c', PASS)
  expect(results.hasWork).toBe(false)
  results.exitSuite(PASS)
  results.close(undefined)
  expect(events.join(', ')).toBe(
    'start file, start suite, start a, fail a, start b, pass b, fail suite, start c, pass c, fail file',
  )
})

test('retries go on across a restart, and a failed attempt is not lost if no other follows', () => {
  const { results, finished, enter } = begin({ retry: { count: 2, delay: 0 } })
  enter('suite')
  results.enterTest('a', PASS)
  results.interrupt(fail('crash'), 0)
  enter('file', 'suite')
  expect(results.enterTest('a', PASS)).toEqual({ retry: 1, repeat: 0 })
  results.abandonTest()
  expect(finished.a).toMatchObject({ state: 'fail', errors: [{ message: '[rank 0] crash' }] })
})

test('a crash in beforeAll fails the suite, skips its tests, and leaves the rest to run', () => {
  const { results, finished, enter, run } = begin()
  results.enterSuite('suite', PASS)
  results.interrupt(fail('crash'), 0)
  enter('file')
  expect(results.enterSuite('suite', PASS)).toBe(false)
  run('c', PASS)
  expect(finished).toMatchObject({
    a: { state: 'skip' },
    b: { state: 'skip' },
    suite: { state: 'fail', errors: [{ message: '[rank 0] crash' }] },
    c: { state: 'pass' },
  })
})

test('a failure after the last test still fails the file', () => {
  const { results, finished, run } = begin()
  run('c', PASS)
  results.exitSuite(PASS)
  results.failFile(fail('at exit'))
  results.amendFileFailure('and again')
  results.close(undefined)
  expect(finished.file).toMatchObject({
    state: 'fail',
    errors: [{ message: '[rank 0] at exit\nand again' }],
  })
})

test('a launch belongs to its test, or from beforeAll to the next, and from afterAll to none', () => {
  const { results, finished, enter, run } = begin()
  results.addProgram('in beforeAll')
  enter('suite')
  results.enterTest('a', PASS)
  results.addProgram('in a')
  results.endAttempt(PASS, 0)
  run('b', PASS)
  results.addProgram('in afterAll')
  results.exitSuite(PASS)
  run('c', PASS)
  expect(['a', 'b', 'c'].map((id) => finished[id].verdicts[0].programs)).toEqual([
    ['in beforeAll', 'in a'],
    [],
    [],
  ])
})
