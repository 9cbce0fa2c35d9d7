import { existsSync } from 'node:fs'
import { beforeAll, describe, expect, test } from 'vitest'
import { Project } from '../support/project.ts'

const HEADER = "import { expect, rank, test, worldSize } from 'vitest-pool-nccl/fixtures'\n"

describe('on four ranks', () => {
  const source = `${HEADER}// @nccl-world-size 4
test('odd one', ({ device }) => expect({ w: device.full(4, rank === 2 ? 1 : 0) }).toBeSameOnAllRanks())
test('odd one, softly', async ({ task }) => {
  await expect.soft(rank === 3).toBeSameOnAllRanks()
  task.meta[rank] = 'went on'
})
test('halves', () => expect(rank < 2).toBeSameOnAllRanks())
test('negated', () => expect(1).not.toBeSameOnAllRanks())
test.fails('expected to fail', () => expect(rank === 1).toBeSameOnAllRanks())
test('soft equality', ({ device }) => {
  expect.soft(device.full(4, 1)).toEqual(device.full(4, 2))
  expect.soft(1).toEqual(2)
  expect.soft(1).toEqual(1)
})
test('plain equality', () => { expect(1).toEqual(2) })
test('snapshot', ({ device }) => { expect(device.zeros(1)).toMatchSnapshot() })
test('inline snapshot', ({ device }) => { expect({ w: device.zeros(1) }).toMatchInlineSnapshot() })
test('file snapshot', ({ device }) => expect([device.zeros(1)]).toMatchFileSnapshot('buffer.txt'))
test('private snapshot', ({ device }) => { expect(new (class { #w = device.zeros(1); get w() { return this.#w } })()).toMatchSnapshot() })
test('written', () => { expect(1).toMatchInlineSnapshot() })
test('updated', async () => {
  expect(1).toMatchInlineSnapshot(\`0\`)
  await expect('new').toMatchFileSnapshot('old.txt')
})`
  let project
  let run
  let report
  beforeAll(async () => {
    project = new Project().write('a.test.ts', source).write('old.txt', 'old')
    run = await project.run(['--update'])
    report = JSON.parse(project.read('.vitest-nccl/report.json'))
  })
  const causeOf = (name) => report.tests.find((each) => each.name === name).cause

  test('toBeSameOnAllRanks blames the minority, and leads with it', () => {
    expect(run.test('odd one').messages).toEqual([
      "[rank 2] the ranks of group 'world' hold 2 different values\n" +
        '  rank 2       w: 4 × float32, from [0]: 1, 1, 1, 1\n' +
        '  ranks 0-1,3  w: 4 × float32, from [0]: 0, 0, 0, 0',
    ])
    expect(causeOf('odd one')).toMatchObject({ kind: 'assertion', ranks: [2] })
    expect(causeOf('odd one, softly')).toMatchObject({ kind: 'assertion', ranks: [3] })
    expect(run.test('odd one, softly').meta).toMatchObject({ 0: 'went on', 3: 'went on' })
    for (const name of ['halves', 'negated'])
      expect(causeOf(name)).toMatchObject({ kind: 'assertion', ranks: [0, 1, 2, 3] })
    expect(run.states['expected to fail']).toBe('passed')
  })

  test("Vitest's equality stays soft, and points at the test's line", () => {
    expect(run.test('soft equality').messages).toEqual([
      expect.stringMatching(/^\[ranks 0-3\] toEqual\(\) cannot compare.*toHaveValues/),
      '[ranks 0-3] expected 1 to deeply equal 2',
    ])
    expect(run.stderr).toMatch(/ ❯ a\.test\.ts:16:/)
    expect(run.stderr).not.toMatch(/❯ .*(equality|contents)\.[jt]s/)
  })

  test('no kind of snapshot takes a buffer', () => {
    for (const kind of ['', 'inline ', 'file ', 'private '])
      expect(run.test(`${kind}snapshot`).messages).toEqual([
        expect.stringContaining('Take it of await buffer.toArray().'),
      ])
    expect(
      ['__snapshots__', 'buffer.txt'].filter((name) => existsSync(project.path(name))),
    ).toEqual([])
  })

  test('a snapshot that the ranks share is counted once', () => {
    expect(run.stdout).toMatch(/Snapshots +1 written\n +2 updated/)
  })
})

test('a comment or retry condition that has no effect gets a warning', async () => {
  const project = new Project(undefined, { options: '{ worldSize: 1 }' }).write(
    'a.test.ts',
    `${HEADER}// @nccl-world-sise 3
test('flaky', { retry: { count: 1, condition: () => false } }, ({ task }) => {
  expect([worldSize, task.result.retryCount]).toEqual([1, 1])
})`,
  )
  const run = await project.run()
  expect(run.states).toEqual({ flaky: 'passed' })
  const { warnings } = JSON.parse(project.read('.vitest-nccl/report.json'))
  expect(warnings).toEqual([
    'a.test.ts:2: The comment `@nccl-world-sise 3` has no effect. Write `// @nccl-world-size 4` on a line of its own.',
    expect.stringMatching(/^a\.test\.ts: A retry condition .* 'flaky'.*condition: \/timed out\//),
  ])
  for (const warning of warnings) expect(run.stderr).toContain(`Warning: ${warning}`)
})
