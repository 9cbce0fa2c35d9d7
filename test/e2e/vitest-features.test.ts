import { existsSync, readdirSync } from 'node:fs'
import { describe, expect, onTestFinished, test } from 'vitest'
import { backend, Project } from '../support/project.ts'

const HEADER = "import { expect, rank, test, worldSize } from 'vitest-pool-nccl/fixtures'\n"
const MIXED = `${HEADER}test('passes', ({ world }) => world.barrier())\ntest('fails <&>', () => expect(rank).toBe(0))\ntest.skip('skipped', () => {})`

test('the json and junit reporters show each test once, and keep standard output parseable', async () => {
  const project = new Project().write('a.test.ts', MIXED)
  const { stdout } = await project.vitest([
    'run',
    '--pool=nccl',
    '--reporter=json',
    '--reporter=junit',
    '--outputFile.junit=junit.xml',
  ]).done
  const json = JSON.parse(/^\{.*\}$/m.exec(stdout)?.[0] ?? project.read('.vitest/json/output.json'))
  const results = json.testResults[0].assertionResults
  expect(results.map(({ title, status }) => [title, status])).toEqual([
    ['passes', 'passed'],
    ['fails <&>', 'failed'],
    ['skipped', 'skipped'],
  ])
  expect(results[1].failureMessages[0]).toMatch(/^AssertionError: \[rank 1\]/)
  expect(results[0].meta.nccl).toEqual({
    backend,
    version: expect.stringMatching(/^\d/),
    ranks: [
      { rank: 0, state: 'pass' },
      { rank: 1, state: 'pass' },
    ],
  })
  expect(stdout).not.toContain('[nccl]')
  expect(project.read('junit.xml').match(/<testcase /g)).toHaveLength(3)
  expect(project.read('junit.xml')).toMatch(
    /name="fails &lt;&amp;&gt;".*<failure message="\[rank 1\]/s,
  )
})

test('shards written as blobs merge into one run', async () => {
  const project = new Project().write('a.test.ts', MIXED).write('b.test.ts', MIXED)
  for (const shard of [1, 2]) {
    await project.vitest([
      'run',
      '--pool=nccl',
      `--shard=${shard}/2`,
      '--reporter=blob',
      `--outputFile=blobs/${shard}.json`,
    ]).done
  }
  const merged = await project.vitest(['run', '--pool=nccl', '--merge-reports=blobs']).done
  expect(merged.stdout).toMatch(/Tests {2}2 failed \| 2 passed \| 2 skipped \(6\)/)
  expect(merged.stderr).toContain('[rank 1] expected 1 to be +0')
})

test('-t filters, and a shuffled file runs in one order on every rank', async () => {
  const source = `${HEADER}test.for([1, 2, 3, 4, 5, 6])('keep %i', (n) => expect(n).toBeSameOnAllRanks())\ntest('drop', () => expect.unreachable())`
  const run = await new Project()
    .write('a.test.ts', source)
    .run(['-t', 'keep', '--sequence.shuffle.tests'])
  expect(run).toMatchObject({
    status: 0,
    states: { 'keep 1': 'passed', 'keep 6': 'passed', drop: 'skipped' },
  })
})

test('bail counts a merged failure once, and a crash too', async () => {
  const source = `${HEADER}import { afterAll } from 'vitest'
    afterAll(() => console.log('afterAll ran'))
    test('crash', () => void (rank && process.kill(process.pid, 'SIGKILL')))
    test('pass', () => {})
    test('fail', () => expect.unreachable())
    test('unreached', () => {})`
  const run = await new Project().write('a.test.ts', source).run(['--bail=2'])
  expect(run.states).toEqual({
    crash: 'failed',
    pass: 'passed',
    fail: 'failed',
    unreached: 'skipped',
  })
  expect(run.stdout.match(/afterAll ran/g)).toHaveLength(2)
})

test("bail stops another file's running test, and releases its calls", async () => {
  const project = new Project(undefined, { options: "{ backend: 'host' }" })
    .write(
      'waits.test.ts',
      `${HEADER}import { writeFileSync } from 'node:fs'\ntest('waits', { timeout: 0 }, ({ world }) => { writeFileSync('waiting', ''); return rank ? new Promise(() => {}) : world.barrier() })`,
    )
    .write(
      'fails.test.ts',
      `${HEADER}import { existsSync } from 'node:fs'\nimport { until } from './helpers.ts'\ntest('fails', { timeout: 0 }, async () => { await until(() => existsSync('waiting')); expect.unreachable() })`,
    )
  expect((await project.run(['--bail=1', '--maxWorkers=2'])).states).toEqual({
    waits: 'skipped',
    fails: 'failed',
  })
})

test('projects have their own options, beside one on another pool', async () => {
  const project = new Project()
    .write(
      'size.test.ts',
      "import { test } from 'vitest'\ntest('size', ({ task }) => { task.meta.size = process.env.WORLD_SIZE ?? 'none' })",
    )
    .write(
      'vitest.config.ts',
      `import { nccl } from 'vitest-pool-nccl'
       const ranks = (worldSize) => ({ plugins: [nccl({ worldSize, backend: '${backend}' })], test: { name: 'w' + worldSize, pool: 'nccl' } })
       export default { test: { projects: [ranks(1), ranks(3), { test: { name: 'forks' } }] } }`,
    )
  const run = await project.run([], {}, { flag: false })
  expect(Object.fromEntries(run.tests.map(({ project: name, meta }) => [name, meta.size]))).toEqual(
    { w1: '1', w3: '3', forks: 'none' },
  )
})

test('with isolate: false, files of one size share their ranks', async () => {
  const source = `${HEADER}test('pid', async ({ world, solo, task }) => { await world.barrier(); await solo.barrier(); task.meta.key = worldSize + ' ' + process.pid })`
  const project = new Project()
    .write('a.test.ts', `${source}\n\n\n`)
    .write('b.test.ts', `${source}\n\n`)
  const shared = await project.run(['--no-isolate', '--maxWorkers=1'])
  expect(shared.status).toBe(0)
  expect(new Set(shared.tests.map(({ meta }) => meta.key)).size).toBe(1)

  const mixed = await project
    .write('c.test.ts', `// @nccl-world-size 3\n${source}`)
    .run(['--no-isolate', '--maxWorkers=1'])
  expect(mixed.status).toBe(0)
  expect(mixed.tests.map(({ meta }) => meta.key[0]).sort()).toEqual(['2', '2', '3'])
})

test('watch mode reruns when an import changes', async () => {
  const project = new Project()
    .write('value.ts', 'export const value = 1')
    .write(
      'a.test.ts',
      `${HEADER}import { value } from './value.ts'\ntest('value', async ({ world }) => { await world.barrier(); expect(value).toBe(1) })`,
    )
  const { child, printed, done } = project.vitest(['watch', '--pool=nccl'])
  onTestFinished(() => child.kill() && done)
  await printed(/1 passed.*Waiting for file changes/s)
  project.write('value.ts', 'export const value = 2')
  expect((await printed(/Watching for file changes/)).stderr).toContain(
    '[ranks 0-1] expected 2 to be 1',
  )
})

test('vitest list names each test once, and needs no GPU', async () => {
  const project = new Project(undefined, { options: "{ backend: 'nccl' }" }).write(
    'a.test.ts',
    MIXED,
  )
  const listed = await project.vitest(['list', '--pool=nccl'], { CUDA_VISIBLE_DEVICES: '' }).done
  expect(listed).toMatchObject({ status: 0, stdout: 'a.test.ts > passes\na.test.ts > fails <&>\n' })
})

test('v8 coverage is merged over the ranks', async () => {
  const project = new Project()
    .write(
      'side.ts',
      "export function side(rank) {\n  if (rank === 0) {\n    return 'left'\n  }\n  return 'right'\n}\n",
    )
    .write(
      'a.test.ts',
      `${HEADER}import { side } from './side.ts'\ntest('side', () => expect(side(rank)).toBeDefined())`,
    )
  await project.run([
    '--coverage.enabled',
    '--coverage.reporter=json-summary',
    '--coverage.include=side.ts',
  ])
  expect(JSON.parse(project.read('coverage/coverage-summary.json')).total).toMatchObject({
    lines: { total: 3, pct: 100 },
    branches: { pct: 100 },
  })
})

describe('snapshots', () => {
  test('are kept for each rank, and shared ones are written once', async () => {
    const project = new Project().write(
      'a.test.ts',
      `${HEADER}test('file', () => { expect(rank).toMatchSnapshot() })
test('inline', () => { expect('same').toMatchInlineSnapshot() })
test('inline on one rank', () => { if (rank === 1) expect('alone').toMatchInlineSnapshot() })
test('raw', async () => { await expect('text').toMatchFileSnapshot('all.txt'); await expect(String(rank)).toMatchFileSnapshot(rank + '.txt') })`,
    )
    const run = await project.run(['--update'])
    expect(run.status).toBe(0)
    // One for each place: two ranks' own files, two lines of source and three text files.
    expect(run.stdout).toMatch(/Snapshots +7 written\n/)
    expect(readdirSync(project.path('__snapshots__'))).toEqual([
      'a.test.ts.rank-0-of-2.snap',
      'a.test.ts.rank-1-of-2.snap',
    ])
    expect(project.read('__snapshots__/a.test.ts.rank-1-of-2.snap')).toContain(
      'exports[`file 1`] = `1`;',
    )
    expect(project.read('a.test.ts').match(/toMatchInlineSnapshot\(.*?\)/g)).toEqual([
      'toMatchInlineSnapshot(`"same"`)',
      'toMatchInlineSnapshot(`"alone"`)',
    ])
    expect(['all.txt', '0.txt', '1.txt'].map((name) => project.read(name))).toEqual([
      'text',
      '0',
      '1',
    ])
    expect((await project.run([], { CI: 'true' })).status).toBe(0)
  })

  test('that differ between ranks in a shared file fail, and are not written', async () => {
    const source = `${HEADER}test('new', () => { expect(rank).toMatchInlineSnapshot() })\ntest('old', () => { expect(rank).toMatchInlineSnapshot(\`0\`) })\ntest('raw', () => expect(String(rank)).toMatchFileSnapshot('one.txt'))`
    const project = new Project().write('a.test.ts', source)
    const run = await project.run(['--update'])
    expect(run.suite('a.test.ts').messages).toEqual(
      Array(3).fill(expect.stringContaining('the ranks hold different values')),
    )
    expect(run.stdout).not.toMatch(/\d+ (written|updated)/)
    expect([project.read('a.test.ts'), existsSync(project.path('one.txt'))]).toEqual([
      source,
      false,
    ])
  })
})
