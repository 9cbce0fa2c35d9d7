import { beforeAll, expect, test } from 'vitest'
import { backend, Project } from '../support/project.ts'

let run
beforeAll(async () => {
  run = await new Project('deaths').run()
})

/** The test failed with one error, and fresh ranks then passed the next test. */
function death(name) {
  expect(run.test(name)).toMatchObject({ state: 'failed', messages: [expect.any(String)] })
  expect(run.after(name)).toMatchObject({ state: 'passed', meta: { nccl: { afterRestart: true } } })
  return run.test(name).messages[0]
}

test('a native fault gives rank, signal, a symbolised stack, last calls and last output', () => {
  const message = death('segfault')
  expect(message).toMatch(
    /^\[rank 1\] The process was killed by SIGSEGV in the test\.\nNative stack \(SIGSEGV at address 0x0\):/,
  )
  expect(message).toMatch(/#0 +libfaults\.node\+0x\w+ +.*followNullPointer.*faults\.cc:\d+/)
  expect(message).toMatch(
    /Last calls:\n {2}allReduce\(4 × float32, sum\) on 'world' at in-tests\.test\.ts:\d+/,
  )
  expect(message).toMatch(/Last output:\n {2}last words before segfault$/)
  expect(run.test('segfault').ranks).toEqual(['blocked', 'fail'])
})

test.for([
  ['stack overflow', /^\[rank 1\] .*SIGSEGV.*libfaults\.node.*recurse/s],
  ['abort', /^\[rank 1\] .*SIGABRT.*libfaults\.node/s],
  [
    'SIGKILL',
    /^\[rank 1\] .*SIGKILL in the test. The pool did not send it: suspect the program itself/,
  ],
  ['native exit', /^\[rank 1\] The process exited with status 0 in the test/],
  ['reallyExit', /^\[rank 1\] The process exited with status 3/],
  [
    'rank 0 is killed in a large all-reduce',
    /^\[rank 0\] .*SIGKILL.*allReduce\(67108864 × float32/s,
  ],
  ['killed while it waits for its peer to finish', /^\[rank 1\] .*SIGKILL/],
])('%s fails its test, and fresh ranks run the next', ([name, pattern]) => {
  expect(death(name)).toMatch(pattern)
})

test('process.exit(0) fails its test', () => {
  expect(death('process.exit')).toMatch(/^\[rank 1\] process\.exit unexpectedly called with "0"/)
})

test('no decided verdict is rewritten, and a crash does not erase an assertion', () => {
  expect(run.test('decided before').messages).toEqual([
    '[rank 1] expected 1 to be +0 // Object.is equality',
  ])
  expect(run.test('decided before').meta.nccl.afterRestart).toBeUndefined()
  expect(run.test('killed just after failing').messages).toEqual([
    expect.stringMatching(/^\[rank 1\] expected 1/),
    expect.stringMatching(/^\[rank 1\] .*SIGKILL/),
  ])
  expect(run.tests.filter(({ name }) => name === 'same name').map(({ state }) => state)).toEqual([
    'passed',
    'failed',
    'passed',
  ])
})

test('retry applies to a crash, and test.fails does not', () => {
  expect(run.test('passes on a retry after a crash')).toMatchObject({ state: 'passed', retries: 1 })
  expect(run.test('test.fails absorbs no crash').state).toBe('failed')
})

test('a death in a suite hook fails that suite', () => {
  expect(run.suite('in beforeAll').messages).toEqual([
    expect.stringMatching(/^\[rank 1\] .*SIGKILL in a beforeAll hook/),
  ])
  expect([
    run.test('in beforeAll > inside').state,
    run.after('in beforeAll > inside').state,
  ]).toEqual(['skipped', 'passed'])
  expect(run.suite('in afterAll').messages).toEqual([
    expect.stringMatching(/^\[rank 1\] .*SIGKILL in an afterAll hook/),
  ])
  expect([run.test('in afterAll > inside').state, run.after('in afterAll > inside').state]).toEqual(
    ['passed', 'passed'],
  )
  expect(run.test('in the middle of a suite > has had its beforeAll again').state).toBe('passed')
})

test("a poisoned communicator or context fails its test with the backend's error", () => {
  const name = 'poisons its communicator or context'
  const pattern =
    backend === 'nccl'
      ? /^\[rank 1\] .*CUDA_ERROR_ILLEGAL_ADDRESS.*context is poisoned/s
      : /^\[rank 1\] The host backend's send failed: Bad address/
  expect(run.test(name)).toMatchObject({
    messages: [expect.stringMatching(pattern)],
    ranks: ['blocked', 'fail'],
  })
  expect(run.after(name).state).toBe('passed')
})
