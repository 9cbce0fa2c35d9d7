import { existsSync } from 'node:fs'
import { beforeAll, describe, expect, test, vi } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'

import { backend, Project } from '../support/project.ts'

describe('under random delays', () => {
  let run
  beforeAll(async () => {
    run = await new Project('blame').run()
  })

  test.for([
    [
      'three return early',
      [/^\[ranks 1-3\] ranks 1-3 finished without making the call that rank 0 waits in/],
    ],
    [
      'one returns early and one skips',
      [/^\[ranks 1-2\] rank 1 finished and rank 2 skipped the test without/],
    ],
    ['one returns early and one fails', [/^\[rank 3\] late or early$/]],
    ['three fail alike and one otherwise', [/^\[rank 2\] odd$/, /^\[ranks 0-1,3\] common$/]],
    [
      'each fails with its own number',
      [0, 1, 2, 3].map((rank) => new RegExp(`^\\[rank ${rank}\\] expected`)),
    ],
    [
      'all fail on solo',
      [/^\[ranks 0-3\] expected group 'solo' \(world ranks <rank>\) to be backed by/],
    ],
    ['two of four mismatch', [/^\[ranks 1,3\] ranks disagree on call 1/]],
    [
      'a mismatch beside a failure',
      [/^\[rank 2\] unrelated$/, /^\[ranks 0-1\] ranks disagree on a transfer/],
    ],
    [
      'two cycles',
      [/^\[ranks 0-3\] ranks 0-1 wait for each other, and so do ranks 2-3\n(  rank \d.*\n){4}/],
    ],
    [
      'a cycle after some good calls',
      [/^\[ranks 0-3\] ranks 0-1 wait for each other, and so do ranks 2-3\n/],
    ],
    [
      'a finally block makes a call',
      [
        /^\[rank 1\] ranks disagree.*The call of rank 1 came from another line\..*an error in flight may be the reason/s,
      ],
    ],
    [
      'all crash',
      [
        /^\[ranks 0-3\] The process was killed by SIGSEGV in the test\.\nNative stack \(SIGSEGV\) of rank 0/,
      ],
    ],
  ])('%s always gives one message', ([scenario, patterns]) => {
    const tests = run.tests.filter(({ name }) => name.startsWith(`${scenario} > `))
    // The calls of earlier tests are shown only if the same processes made them.
    const accounts = tests.map(({ messages, ranks }) =>
      JSON.stringify([messages.map((message) => message.replace(/\nLast calls.*/s, '')), ranks]),
    )
    expect(tests.length).toBeGreaterThan(2)
    expect([...new Set(accounts)]).toEqual([accounts[0]])
    expect(tests[0].messages).toEqual(patterns.map((pattern) => expect.stringMatching(pattern)))
  })

  test('and each scenario is one cause', () => {
    expect(run.stderr).toContain('223 failures, with 12 causes')
  })
})

describe('causes', () => {
  let project
  let run
  let report
  beforeAll(async () => {
    project = new Project('causes')
    run = await project.run([], { GITHUB_STEP_SUMMARY: project.path('summary.md') })
    report = readReport(project.path('.vitest-nccl'))
  })

  test('go by what went wrong and where, and not by numbers, ranks or first lines', () => {
    const byKey = new Map()
    for (const { causeKey, name } of report.tests)
      byKey.set(causeKey, [...(byKey.get(causeKey) ?? []), name])
    expect(Array.from(byKey.values(), (names) => [names[0], names.length])).toEqual([
      ['solo 0', 20],
      ['helper float32 > 1', 15],
      ['thrown in a helper 1', 3],
      ['dtype 0', 4],
      ['root 0', 5],
      ['one line, count', 1],
      ['one line, op', 1],
      ['same words 1', 1],
      ['same words 2', 1],
      ['absent 0', 6],
    ])
  })

  test('twenty tests that fail alike on solo are one cause, on all ranks', () => {
    expect(run.stderr).toMatch(
      /57 failures, with 10 causes:\n {2}20 × assertion: Error: \[ranks 0-3\] expected group 'solo'/,
    )
  })

  test('are the same in the terminal, the page, the job summary and diff', async () => {
    project.write('good.json', JSON.stringify({ ...report, tests: [] }))
    const diff = await project.cli(['diff', 'good.json', '.vitest-nccl'])
    const counts = (text) =>
      Array.from(text.matchAll(/(\d+) ×(?= [a-z]+:|<)/g), ([, count]) => Number(count))
    const expected = [20, 15, 6, 5, 4, 3, 1, 1, 1, 1]
    expect(counts(run.stderr)).toEqual(expected.slice(0, 8))
    for (const text of [
      project.read('.vitest-nccl/report.html'),
      project.read('summary.md'),
      diff.stdout,
    ])
      expect(counts(text)).toEqual(expected)
  })
})

test('a failure of the backend that every rank meets is reported for every rank', async () => {
  // NCCL starts no communicator on a network that it does not know. The host backend cannot send from address 8.
  const options = backend === 'nccl' ? "{ env: { NCCL_NET: 'none' } }" : '{}'
  const source = `// @nccl-world-size 3
import { rank, test } from 'vitest-pool-nccl/fixtures'
test('fails', async ({ world, device }) => {
  await world.allGatherObject(null)
  await world.batch((batch) => {
    batch.send(device.wrap({ address: 8n, length: 4 }), { to: (rank + 1) % 3 })
    batch.recv(device.zeros(4), { from: (rank + 2) % 3 })
  })
})`
  const run = await new Project(undefined, { options }).write('a.test.ts', source).run()
  expect(run.test('fails').messages).toEqual([
    expect.stringMatching(
      backend === 'nccl'
        ? /^\[ranks 0-2\] Group 'world' could not start/
        : /^\[ranks 0-2\] .*Bad address/,
    ),
  ])
})

test('a stop of Vitest, as by Ctrl-Z, counts against no timeout', async () => {
  const source = `
import { existsSync, writeFileSync } from 'node:fs'
import { rank, test } from 'vitest-pool-nccl/fixtures'
import { until } from './helpers.ts'
test('waits for the parent', { timeout: 1500 }, async ({ world }) => {
  await world.barrier()
  console.log('stop now')
  await until(() => existsSync('stopped'))
  // It fires after the test's own timer, which was set earlier.
  setTimeout(() => writeFileSync('overdue-' + rank, ''), 1500)
  await world.barrier()
})`
  const project = new Project().write('a.test.ts', source)
  const { child, printed, done } = project.begin()
  await printed(/stop now/)
  child.kill('SIGSTOP')
  project.write('stopped', '')
  const isOverdue = (rank) => existsSync(project.path(`overdue-${rank}`))
  await vi
    .waitUntil(() => isOverdue(0) && isOverdue(1), { timeout: 60_000 })
    .finally(() => child.kill('SIGCONT'))
  expect((await done).test('waits for the parent')).toMatchObject({ messages: [], state: 'passed' })
})
