// Faults in collection, start-up and shutdown, where no test is running.
import { beforeAll, describe, expect, test } from 'vitest'
import { faultsLibrary } from '../support/native.ts'
import { Project } from '../support/project.ts'

const HEADER = `
import { describe } from 'vitest'
import { expect, rank, test } from 'vitest-pool-nccl/fixtures'
import { faults, healthy, isFirstTime, never } from './helpers.ts'
`

function projectWith(files, config) {
  const project = new Project(undefined, config)
  for (const [name, body] of Object.entries(files)) project.write(`${name}.test.ts`, HEADER + body)
  return project
}

describe('a file', () => {
  const FILES = {
    names: "test(rank ? 'b' : 'a', () => {})",
    extra: "test('one', () => {}); if (rank) test('two', () => {})",
    only: "(rank ? test.only : test)('focus', () => {}); test('failing', () => expect.unreachable())",
    'suite-only': "(rank ? describe.only : describe)('focus', () => test('in', () => {}))",
    todo: "(rank ? test.todo : test)('later', () => {})",
    fails: "(rank ? test.fails : test)('flip', () => {})",
    retry: "test('again', { retry: rank }, () => {})",
    repeats: "test('more', { repeats: rank }, () => {})",
    throws: "test('unreached', () => {}); if (rank) throw new Error('bad import')",
    crashes: "if (rank) faults.segfault(); test('unseen', () => {})",
    'crashes-once': "if (rank && isFirstTime('import')) faults.exit(); healthy('rescued')",
    reordered:
      "const names = isFirstTime('order') ? ['dies', 'other'] : ['other', 'dies']; for (const name of names) test(name, () => void (rank && name === 'dies' && faults.abort()))",
    'at-exit': "test('before the exit', () => void (rank && faults.crashAtExit()))",
    'worker-fixture':
      "test.extend('w', { scope: 'worker' }, ({}, { onCleanup }) => { onCleanup(() => { if (rank) throw new Error('bad teardown') }); return 1 })('uses it', ({ w }) => {})",
    'out-of-step':
      "describe('s', () => { test.beforeAll(({}, suite) => { if (rank) suite.tasks.reverse() }); test('x', () => {}); test('y', () => {}) })",
    'bad-comment': '// @nccl-world-size 0',
    empty: '',
  }
  let run
  beforeAll(async () => {
    run = await projectWith(FILES).run()
  })

  test.for([
    ['names', /collected different tests.*\n {2}rank 0 {2}test "a"\n {2}rank 1 {2}test "b"/],
    ['extra', /rank 0 {2}nothing more\n {2}rank 1 {2}test "two"/],
    ['only', /rank 1 {2}test "focus" \(only\)/],
    ['suite-only', /rank 1 {2}suite "focus" \(only\)/],
    ['todo', /rank 1 {2}test "later" \(todo\)/],
    ['fails', /rank 1 {2}test "flip" \(fails\)/],
    ['retry', /rank 1 {2}test "again" \(retry 1\)/],
    ['repeats', /rank 1 {2}test "more" \(repeats 1\)/],
    ['throws', /^\[rank 1\] bad import$/],
    ['crashes', /^\[rank 1\] .*SIGSEGV in the import of the file.*followNullPointer/s],
    ['crashes-once', /^\[rank 1\] .*status 0 in the import/],
    [
      'reordered',
      /After a restart the ranks collected different tests.*before {2}test "dies"\n {2}after {3}test "other"/s,
    ],
    ['at-exit', /^\[rank 1\] .*SIGSEGV in its exit/],
    ['worker-fixture', /^\[rank 1\] bad teardown$/],
    ['bad-comment', /@nccl-world-size comment must be a whole number from 1 to 256, but is 0/],
    ['empty', /No test suite found/],
  ])('fails once, with its cause: %s', ([name, pattern]) => {
    expect(run.suite(`${name}.test.ts`)).toMatchObject({
      state: 'failed',
      messages: [expect.stringMatching(pattern)],
    })
  })

  test('keeps what was decided, and passes nothing that did not run', () => {
    expect(run.states).toMatchObject({
      rescued: 'passed',
      'before the exit': 'passed',
      failing: 'skipped',
      unreached: 'skipped',
      dies: 'failed',
      other: 'skipped',
    })
    expect(run.unhandled).toEqual([])
  })

  test('fails when its ranks fall out of step', () => {
    expect(run.suite('s').messages[0]).toMatch(
      /fell out of step:\n {2}rank 0 {2}reached the start of test "x"\n {2}rank 1 {2}reached the start of test "y"/,
    )
    expect(run.states['s > x']).toBe('skipped')
  })
})

describe.concurrent('start and shutdown', () => {
  const THREE = { three: "healthy('a'); healthy('b'); healthy('c')" }
  const DEADLINE = { VITEST_NCCL_START_TIMEOUT: '8000' }
  const inListen = (fault) => ({
    options: `{ env: (rank) => (rank ? { LD_PRELOAD: '${faultsLibrary()}', FAULT_IN_LISTEN: '${fault}' } : {}) }`,
  })

  test('an import that never settles is blamed on its rank', async () => {
    const run = await projectWith({ stuck: 'if (rank) await never(); healthy()' }).run([], DEADLINE)
    expect(run.suite('stuck.test.ts').messages).toEqual([
      expect.stringMatching(
        /^\[rank 1\] Timed out after 8000ms in the import of the file.*startTimeout/,
      ),
    ])
  })

  test('so is a freeze during shutdown', async () => {
    const run = await projectWith({
      stuck: "test('fine', () => void (rank && process.on('exit', faults.block)))",
    }).run([], DEADLINE)
    expect(run.suite('stuck.test.ts').messages).toEqual([
      expect.stringMatching(/^\[rank 1\] Timed out after 8000ms in its exit/),
    ])
    expect(run).toMatchObject({ status: 1, states: { fine: 'passed' } })
  })

  test("a hang in a communicator's init fails once", async () => {
    const run = await projectWith(THREE, inListen('hang')).run([], DEADLINE)
    expect(run.states).toEqual({ a: 'failed', b: 'skipped', c: 'skipped' })
    expect(run.test('a').messages).toEqual([
      expect.stringMatching(/^\[ranks? (0-)?1\] Timed out after 8000ms in the start of/),
    ])
    expect(run.test('b').note).toBe('not run: the world could not start')
  })

  test("a crash in a communicator's init fails once", async () => {
    const run = await projectWith(THREE, inListen('crash')).run()
    expect([...run.tests, ...run.suites].flatMap(({ messages }) => messages)).toEqual([
      expect.stringMatching(/^\[rank 1\] .*SIGSEGV in the start of/),
    ])
    expect(run.test('c')).toMatchObject({
      state: 'skipped',
      note: expect.stringMatching(/died while starting too.*SIGSEGV/),
    })
  })

  test('a world that starts more slowly than testTimeout fails no test', async () => {
    const files = {
      slow: "test('quick', { timeout: 350 }, ({ world }) => expect(world.size).toBe(2)); describe('s', () => { test.beforeAll(({ solo }) => {}, 350); test('t', () => {}) })",
    }
    expect(await projectWith(files, inListen('slow')).run()).toMatchObject({
      status: 0,
      states: { quick: 'passed', 's > t': 'passed' },
    })
  })

  test('restarts are bounded', async () => {
    const run = await projectWith({
      doomed:
        "// @nccl-world-size 1\ntest('dies', { retry: 1000 }, faults.exit); test('rest', () => {})",
    }).run()
    expect(run.test('dies').errors).toHaveLength(20)
    expect(run.test('rest')).toMatchObject({ state: 'skipped', note: 'not run: too many restarts' })
    expect(run.stderr.match(/^\[nccl\] 1 test .*/gm)).toEqual([
      '[nccl] 1 test not run: too many restarts',
    ])
    expect(run.suite('doomed.test.ts').messages[0]).toContain('lost 20 times in a row')
  })

  test('with isolate: false, a failure as the ranks stop still fails the run', async () => {
    const run = await projectWith({
      late: "test('fine', () => void (rank && faults.crashAtExit()))",
    }).run(['--no-isolate'])
    expect(run).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/failed as they stopped.*\[rank 1\] .*SIGSEGV/s),
    })
  })
})
