import { beforeAll, expect, test } from 'vitest'
import { backend, Project } from '../support/project.ts'

let run
beforeAll(async () => {
  run = await new Project('verdicts', {
    options: '{ env: (rank) => ({ MINE: rank * 10 }) }',
    test: "{ env: { RANK: '9', MINE: 'x' } }",
  }).run()
})

test("a plain test runs on every rank, with torchrun's variables, env and its own mocks", () => {
  const { state, meta } = run.test('a plain test')
  expect(state).toBe('passed')
  for (const rank of [0, 1, 2]) {
    expect(meta[`env${rank}`]).toEqual({
      RANK: `${rank}`,
      LOCAL_RANK: `${rank}`,
      WORLD_SIZE: '3',
      LOCAL_WORLD_SIZE: '3',
      MASTER_ADDR: '127.0.0.1',
      MASTER_PORT: meta.env0.MASTER_PORT,
      MINE: `${rank * 10}`,
    })
  }
  expect(Number(meta.env0.MASTER_PORT)).toBeGreaterThan(1023)
})

test('an error starts with its ranks, in the message and the stack, and equal ones merge', () => {
  const one = run.test('one rank fails')
  expect(one).toMatchObject({ state: 'failed', ranks: ['pass', 'fail', 'pass'] })
  expect(one.messages).toEqual(['[rank 1] expected 1 not to be 1 // Object.is equality'])
  expect(one.errors[0].stack).toMatch(
    /^AssertionError: \[rank 1\] .*\n\s+at .*verdicts\.test\.ts:\d+/,
  )
  expect(run.test('all fail alike').messages).toEqual([
    '[ranks 0-2] expected 1 to be 2 // Object.is equality',
  ])
  expect(run.status).toBe(1)
})

test('each rank keeps its own diff', () => {
  const errors = run
    .test('each has its own diff')
    .errors.toSorted((a, b) => a.message.localeCompare(b.message))
  expect(errors.map(({ diff }) => /\+\s+"rank": (\d)/.exec(diff)[1])).toEqual(['1', '2'])
})

test('expect.soft keeps every failure', () => {
  expect(run.test('soft').messages).toEqual([
    expect.stringMatching(/^\[rank 2\] first/),
    expect.stringMatching(/^\[rank 2\] second/),
  ])
})

test('test.for passes fixtures, and the result says which backend ran', () => {
  expect(run.test('case 1')).toMatchObject({ state: 'passed', meta: { nccl: { backend } } })
  expect(run.test('case 2').messages[0]).toMatch(
    /^\[ranks 0-2\] 1 of 1 float32 elements is wrong\n {2}\[0\] {2}expected 3 {2}found 6/,
  )
  expect(run.test('case 2').errors[0].stack).toMatch(/\n\s+at .*verdicts\.test\.ts:\d+/)
  expect(run.stderr).toMatch(
    backend === 'host' ? /3 ranks on the host backend, not NCCL/ : /3 ranks on NCCL \d/,
  )
})

test('a one-sided skip skips everywhere and names its rank, and a failure beats it', () => {
  expect(run.test('skips on one rank')).toMatchObject({
    state: 'skipped',
    note: 'skipped by rank 1: no room',
  })
  expect(run.test('skipIf on one rank')).toMatchObject({
    state: 'skipped',
    note: 'skipped by rank 2',
  })
  expect(run.test('skipped on one rank > inside')).toMatchObject({
    state: 'skipped',
    note: 'skipped by rank 1',
  })
  expect(run.test('a failure beats a skip')).toMatchObject({
    state: 'failed',
    ranks: ['skip', 'pass', 'fail'],
  })
  expect(run.stdout).toMatch(/1 todo/)
})

test('retry, repeats and test.fails act on the merged verdict', () => {
  expect(run.test('passes on a retry')).toMatchObject({
    state: 'passed',
    retries: 2,
    meta: { seen: Array(3).fill([0, 1, 2]) },
  })
  expect(run.test('retries only on its condition')).toMatchObject({
    state: 'failed',
    messages: ['[rank 2] flaky', '[rank 2] solid'],
  })
  expect(run.test('fails in one repeat')).toMatchObject({
    state: 'failed',
    meta: { repeats: 3 },
    ranks: ['pass', 'pass', 'fail'],
  })
  expect(run.test('fails on one rank, as expected').state).toBe('passed')
  expect(run.test('fails on no rank')).toMatchObject({
    state: 'failed',
    messages: ['[ranks 0-2] Expect test to fail'],
  })
})

test.for([
  ['array', 'It failed without giving an error.'],
  ['ranks', 'mine'],
  ['stack', 'odd'],
  ['nothing', 'undefined'],
])('the verdict goes by state, whatever was thrown: %s', ([name, message]) => {
  expect(run.test(`odd throws > ${name}`)).toMatchObject({
    state: 'failed',
    messages: [`[rank 1] ${message}`],
  })
})

test('hooks make calls, teardown still meets after a failure, and reporters hear of hooks', () => {
  expect(run.test('hooks > fail')).toMatchObject({
    ranks: ['fail', 'blocked', 'blocked'],
    messages: [expect.stringMatching(/^\[rank 0\]/)],
  })
  expect(run.test('hooks > order').meta.order).toEqual([
    'beforeAll',
    'beforeEach',
    'afterEach',
    'onTestFailed',
    'beforeEach',
  ])
  expect(run.events).toContainEqual(['hook', 'afterEach'])
})

test('a suite hook that fails on one rank fails the suite, with that error alone', () => {
  expect(run.suite('beforeAll fails on one rank')).toMatchObject({
    state: 'failed',
    messages: ['[rank 2] no set-up'],
  })
  expect(run.test('beforeAll fails on one rank > inside').state).toBe('skipped')
  expect(run.stdout.match(/\[rank \d\] afterAll ran/g)).toHaveLength(3)
  expect(run.suite('afterAll fails on one rank')).toMatchObject({
    state: 'failed',
    messages: [expect.stringMatching(/^\[rank 1\]/)],
  })
  expect(run.test('afterAll fails on one rank > inside').state).toBe('passed')
  expect(run.suite('aroundAll fails first on one rank').messages).toEqual(['[rank 1] not around'])
  expect(run.test('aroundAll fails first on one rank > inside').state).toBe('skipped')
})

test('an aroundEach that fails on one rank fails its test alone', () => {
  expect(run.test('aroundEach > before')).toMatchObject({
    messages: ['[rank 1] early'],
    ranks: ['blocked', 'fail', 'blocked'],
  })
  expect(run.test('aroundEach > after').messages).toEqual(['[rank 1] late'])
  expect(run.test('aroundEach > fine').state).toBe('passed')
})

test('concurrent and shuffled tests, fake timers and process.send keep the ranks in step', () => {
  const tests = run.tests.filter(({ name }) =>
    /^(concurrent|shuffled|fake timers|meddles)/.test(name),
  )
  expect(tests.map(({ state }) => state)).toEqual(Array(10).fill('passed'))
})

test('annotations and unhandled errors carry their rank, and unsendable meta is an error', () => {
  expect(run.test('annotates').annotations).toEqual(['[rank 2] a remark'])
  expect(run.unhandled.map(({ message }) => message)).toEqual(['[rank 2] stray'])
  expect(run.test('has meta that cannot travel').messages[0]).toMatch(/^\[rank 1\] .*task\.meta/)
})

test('a slow skip gets no tick, and the summary counts every reason, the commonest first', async () => {
  const project = new Project(undefined, { test: '{ slowTestThreshold: 1 }' }).write(
    'a.test.ts',
    `// @nccl-world-size 1
    import { setTimeout } from 'node:timers/promises'
    import { test } from 'vitest'
    test('passes slowly', () => setTimeout(10))
    test.for([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9])('skips %#', async (reason, { skip }) => {
      await setTimeout(10)
      skip('reason ' + reason + '\\nat length')
    })`,
  )
  const { stdout, stderr } = await project.run()
  expect(stdout.match(/(?<=✓ )(passes|skips)/g)).toEqual(['passes'])
  expect(stderr.match(/(?<=\[nccl\] )\d+ tests? skipped.*/g)).toEqual([
    '2 tests skipped: reason 9',
    ...[0, 1, 2, 3, 4, 5, 6].map((reason) => `1 test skipped: reason ${reason}`),
    '2 tests skipped for 2 other reasons',
  ])
  const { tests } = JSON.parse(project.read('.vitest-nccl/report.json'))
  expect(tests.at(-1).durationMs).toBeGreaterThan(1)
})
