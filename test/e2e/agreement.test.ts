import { existsSync, rmSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { gunzipSync } from 'node:zlib'
import { beforeAll, describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { parseJunit } from '../../src/shared/parsers/junit.ts'
import { backend, Project } from '../support/project.ts'

const HEAD = `import { afterAll, beforeAll } from 'vitest'
import { rank, test } from 'vitest-pool-nccl/fixtures'
import { faults, healthy } from './helpers.ts'
const cases = (launch, inside = '', then = '', more = {}) =>
  launch(['sh', '-c', 'printf %s "$2" > "$1"; ' + then, 'sh', '{junit}',
    '<testsuite><testcase name="a"/><testcase name="b">' + inside + '</testcase></testsuite>'],
    { junit: true, ...more })
const BAD = '<failure message="1 != 2"/>'
`
const GREEN = "test('green', ({ launch }) => cases(launch))\n"
const REPORTERS = [
  '--reporter=default',
  '--reporter=junit',
  '--outputFile.junit=junit.xml',
  '--reporter=json',
  '--outputFile.json=vitest.json',
]
const LATEST = ['report.json', 'report.html', 'cases.junit.xml'].map((name) =>
  join('.vitest-nccl', name),
)
const FILES = [...LATEST, 'junit.xml', 'vitest.json']
const configOf = (projects, root = '{}') =>
  `import { nccl, ncclMatrix } from 'vitest-pool-nccl'
   export default { plugins: [nccl(${root})], test: { projects: ${projects} } }`

let left
let vitestMajor

beforeAll(async () => {
  const project = new Project().write('a.test.ts', HEAD + GREEN)
  const ended = await project.vitest(['run', '--pool=nccl', ...REPORTERS]).done
  expectAgreement(project, ended, 'passed')
  left = Object.fromEntries(FILES.map((name) => [name, project.read(name)]))
  vitestMajor = Number.parseInt(JSON.parse(left[LATEST[0]]).runs[0].vitestVersion, 10)
})

/** A project that holds the files of a green run. */
function afterGreenRun({ source = '', first = GREEN, files, ...config } = {}) {
  const project = new Project(undefined, config).write('a.test.ts', HEAD + first + source)
  for (const [name, text] of Object.entries({ ...left, ...files })) project.write(name, text)
  return project
}

/** With the tests' details, which the page holds compressed. */
function textOfPage(html) {
  const { chunks } = JSON.parse(/<script id="data"[^>]*>(.*?)<\/script>/.exec(html)[1])
  return html + chunks.map((chunk) => gunzipSync(Buffer.from(chunk, 'base64'))).join('')
}

function expectAgreement(project, { status, stdout, stderr }, wanted, reason = '') {
  const isRed = wanted !== 'passed'
  const junitIsRed = (name) => parseJunit(project.read(name)).some(({ state }) => state === 'fail')
  const report = readReport(project.path('.vitest-nccl'))
  const summary = stderr
    .split(/(?<=\[nccl\] Report: .*\n)/)
    .findLast((part) => /Report: /.test(part))
  const page = /Report: (.*)/.exec(summary)?.[1]
  expect(
    {
      exit: status !== 0,
      terminal: /\[nccl\] (\d+ failures?, with|The run was interrupted)/.test(summary),
      report: report.status,
      cases: junitIsRed(LATEST[2]),
      junit: junitIsRed('junit.xml'),
      json:
        !existsSync(project.path('vitest.json')) ||
        !JSON.parse(project.read('vitest.json')).success,
    },
    stdout + stderr,
  ).toEqual({
    exit: isRed,
    terminal: isRed,
    report: wanted,
    cases: isRed,
    junit: isRed,
    json: isRed,
  })
  expect(page).toBe(`.vitest-nccl/runs/${report.runs[0].id}/report.html`)
  expect(project.read(LATEST[1])).toBe(project.read(page))
  expect(readReport(project.path(dirname(page)))).toEqual(report)
  const [json, html, cases] = LATEST.map((name) => project.read(name))
  expect(html).toContain(`<h1><span class="badge ${wanted}">`)
  for (const text of [summary, json, textOfPage(html), cases]) expect(text).toContain(reason)
  return report
}

const globalSetup = (text) => ({ test: "{ globalSetup: 'setup.ts' }", files: { 'setup.ts': text } })
const COVERAGE = {
  source: "import './half.ts'",
  files: { 'half.ts': 'export function unused() {\n  return 1\n}' },
  args: ['--coverage', '--coverage.include=half.ts', '--coverage.thresholds.functions=100'],
}
const CRASH_AT_EXIT = {
  source: "test('fine', () => void (rank && faults.crashAtExit()))",
  args: ['--no-isolate'],
}

describe.concurrent('every output is red, and says why, after', () => {
  test.for([
    ['a bad variable', { env: { VITEST_NCCL_WORLD_SIZE: 'two' } }, 'VITEST_NCCL_WORLD_SIZE'],
    ['a bad option', { options: '{ worldSise: 2 }' }, 'worldSise'],
    [
      'a bad matrix',
      { files: { 'vitest.config.ts': configOf('ncclMatrix({ worldSize: [] })') } },
      'worldSize',
    ],
    [
      'a reporter that does not load',
      { args: ['--reporter=./none.js'] },
      'before it started the run',
    ],
    ['no matching file', { args: ['nothing'] }, 'No test file was found'],
    [
      'a global setup that throws',
      globalSetup("export default () => { throw new Error('no data') }"),
      'no data',
    ],
    ['a global setup that exits', globalSetup('export default () => process.exit(3)'), 'set to 3'],
    ['a file that does not import', { source: "throw new Error('no import')" }, 'no import'],
    [
      'a failure before the launch',
      { first: "test('early', () => { throw new Error('no input') })" },
      'no input',
    ],
    [
      'a failed launch in beforeAll',
      { source: 'test.beforeAll(({ launch }) => cases(launch, BAD))' },
      'failed 1 of 2',
    ],
    ['a failed case', { source: "test('bad', ({ launch }) => cases(launch, BAD))" }, '1 != 2'],
    [
      'a rank killed during a launch',
      {
        source:
          "test('dies', ({ launch }) => cases(launch, '', rank ? 'kill -9 ' + process.pid : ''))",
      },
      'SIGKILL',
    ],
    [
      'a failed case in afterAll',
      { source: 'test.afterAll(({ launch }) => cases(launch, BAD))' },
      'failed 1 of 2',
    ],
    [
      'an unhandled error',
      {
        source:
          "test('leaks', async () => { void Promise.reject(new Error('stray')); await new Promise(setImmediate) })",
      },
      'stray',
    ],
    [
      "a failure in another pool's project",
      {
        files: {
          'vitest.config.ts': configOf(
            "[{ test: { include: ['b.test.ts'] } }, ...ncclMatrix({ backend: ['host'] }, { test: { include: ['a.test.ts'] } })]",
          ),
          'b.test.ts': "throw new Error('plain')",
        },
        flags: [],
      },
      'b.test.ts',
    ],
    [
      'a strict lane that ran nothing',
      {
        options: '{ lanes: { pr: { strict: true } } }',
        env: { VITEST_NCCL_LANE: 'pr' },
        args: ['-t', 'none'],
      },
      'no test executed',
    ],
    ['kept ranks that crash as they stop', CRASH_AT_EXIT, 'SIGSEGV'],
    ['a coverage threshold', COVERAGE, 'does not meet global threshold'],
    [
      'a global teardown that sets the status',
      globalSetup('export function teardown() { process.exitCode = 4 }'),
      'set to 4',
    ],
    ['--merge-reports with no blobs', { args: ['--merge-reports'] }, '.vitest'],
  ])('%s', async ([, { args = [], flags = ['--pool=nccl'], env, ...given }, reason]) => {
    const project = afterGreenRun(given)
    const ended = await project.vitest(['run', ...flags, ...REPORTERS, ...args], env).done
    expectAgreement(project, ended, 'failed', reason)
  })

  test.for(['SIGINT', 'SIGTERM'])('%s', async (signal) => {
    const project = afterGreenRun({
      source: "test('waits', () => { console.log('waiting'); return new Promise(() => {}) }, 1e6)",
    })
    const { child, printed, done } = project.vitest(['run', '--pool=nccl', ...REPORTERS])
    await printed(/waiting/)
    child.kill(signal)
    expectAgreement(project, await done, 'interrupted', 'interrupted')
  })
})

describe.concurrent('the outputs agree', () => {
  const run = (project, ...args) =>
    project.vitest(['run', '--pool=nccl', ...REPORTERS, ...args]).done

  test('on a global teardown that throws, which only Vitest 5 counts as a failure', async () => {
    const project = afterGreenRun(
      globalSetup("export function teardown() { throw new Error('busy') }"),
    )
    const wanted = vitestMajor >= 5 ? ['failed', 'busy'] : ['passed']
    expectAgreement(project, await run(project), ...wanted)
  })

  test('on a failed case that its test expects', async () => {
    const project = afterGreenRun({
      source: "test('tolerates', ({ launch }) => cases(launch, BAD, '', { reject: false }))",
    })
    expectAgreement(project, await run(project), 'passed')
  })

  test.for([
    ['green shards', { source: '' }, 'passed', ''],
    [
      'a failed test',
      { source: "test('bad', () => { throw new Error('no sum') })" },
      'failed',
      'no sum',
    ],
    ['kept ranks that crashed', CRASH_AT_EXIT, 'failed', 'SIGSEGV'],
    [
      'a failed teardown',
      globalSetup('export function teardown() { process.exitCode = 4 }'),
      'failed',
      'set to 4',
    ],
  ])('after --merge-reports of %s', async ([, { args = [], ...given }, wanted, reason]) => {
    const project = afterGreenRun(given).write('b.test.ts', `${HEAD}healthy()`)
    for (const name of ['a', 'b']) {
      const blob = ['--reporter=blob', `--outputFile.blob=blobs/${name}.json`]
      await project.vitest(['run', '--pool=nccl', `${name}.test`, ...blob, ...args]).done
    }
    const ended = await project.vitest(['run', '--merge-reports=blobs', ...REPORTERS]).done
    const report = expectAgreement(project, ended, wanted, reason)
    expect(report.tests.map(({ name }) => name)).toEqual(expect.arrayContaining(['green', 'next']))
    expect(ended.stderr).toMatch(
      backend === 'host' ? /2 ranks on the host backend/ : /2 ranks on NCCL/,
    )
  })
})

describe.concurrent('the last report stays after', () => {
  const BAD = { VITEST_NCCL_WORLD_SIZE: 'two' }
  test.for([
    ['vitest list', (project) => project.vitest(['list', '--pool=nccl']).done, 0],
    ['vitest list that fails', (project) => project.vitest(['list', '--pool=nccl'], BAD).done, 1],
    ['vitest-nccl lanes', (project) => project.cli(['lanes']), 0],
    ['vitest-nccl lanes that fails', (project) => project.cli(['lanes'], BAD), 1],
    ['a failed run in another pool', (project) => project.vitest(['run']).done, 1],
    ['a bad variable in another pool', (project) => project.vitest(['run'], BAD).done, 1],
  ])('%s', async ([name, act, status]) => {
    const test = name.includes('lanes') ? "{ pool: 'nccl' }" : '{}'
    const project = afterGreenRun({ options: '{ lanes: { pr: {} } }', test })
    expect(await act(project)).toMatchObject({ status })
    for (const file of FILES) expect(project.read(file)).toBe(left[file])
  })
})

test('two runs at once each print the path of their own report', async () => {
  const project = afterGreenRun({
    source: `import { existsSync } from 'node:fs'
      import { vi } from 'vitest'
      test('waits', () => { console.log('waiting'); return vi.waitUntil(() => !existsSync('hold'), 1e5) }, 1e5)`,
    files: { hold: '', 'b.test.ts': "throw new Error('red')" },
  })
  const green = project.vitest(['run', '--pool=nccl', 'a.test'])
  await green.printed(/waiting/)
  const red = await project.vitest(['run', '--pool=nccl', 'b.test']).done
  rmSync(project.path('hold'))
  const statuses = [red, await green.done].map(
    ({ stderr }) => readReport(project.path(dirname(/Report: (.*)/.exec(stderr)[1]))).status,
  )
  expect([...statuses, readReport(project.path('.vitest-nccl')).status]).toEqual([
    'failed',
    'passed',
    'passed',
  ])
})

test("root options that miss a matrix's projects are a warning in the summary and the report", async () => {
  const config = configOf(
    "ncclMatrix({ backend: ['host'], worldSize: [1, 2] })",
    '{ checkCalls: false }',
  )
  const project = afterGreenRun({ files: { 'vitest.config.ts': config } })
  const ended = await project.vitest(['run', ...REPORTERS]).done
  const { warnings } = expectAgreement(project, ended, 'passed')
  expect(warnings).toEqual([expect.stringContaining('run without checkCalls')])
  expect(ended.stderr).toContain(`Warning: ${warnings[0]}`)
})
