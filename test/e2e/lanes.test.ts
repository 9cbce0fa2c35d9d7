import { describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { backend, Project } from '../support/project.ts'

const LANES = `{ pr: { backend: 'auto' }, nightly: { includes: ['pr'], worldSize: 3, strict: true } }`
const withLanes = (options = '') =>
  new Project('lanes', { options: `{ lanes: ${LANES}, ${options} }` })
const stored = (project) => readReport(project.path('.vitest-nccl'))

describe.concurrent('lanes', () => {
  test('a lane says what it left out and where that runs, and takes no GPU for it', async () => {
    const project = withLanes()
    const run = await project.run([], {
      VITEST_NCCL_LANE: 'pr',
      GITHUB_STEP_SUMMARY: project.path('summary.md'),
    })
    expect(run).toMatchObject({
      status: 0,
      states: { untagged: 'passed', quick: 'passed', 'in a tagged file': 'skipped' },
    })
    const line = '4 tests left out of lane pr, and run in lane nightly'
    expect(run.stderr).toContain(`[nccl] ${line}`)
    expect(project.read('summary.md')).toMatch(new RegExp(`lane pr, passed: 2 passed.*${line}`))
    const { lane, notRun, worlds } = stored(project)
    expect([lane, notRun.length, worlds.map((world) => world.backend)]).toEqual(['pr', 4, [null]])
    expect(notRun).toContainEqual(
      expect.objectContaining({
        file: 'whole.test.ts',
        name: 'in a tagged file',
        lanes: ['nightly'],
      }),
    )
  })

  test('a strict lane fails an unmet requirement, caught or not, unless it is optional', async () => {
    const project = withLanes()
    const run = await project.run([], { VITEST_NCCL_LANE: 'nightly' })
    expect(run.states).toEqual({
      untagged: 'passed',
      quick: 'passed',
      'slow > needs nodes': 'failed',
      'slow > hides that it needs nodes': 'failed',
      'slow > would like nodes': 'skipped',
      'in a tagged file': 'passed',
    })
    expect(run.test('untagged').meta.worldSize).toBe(3)
    expect(run.test('slow > needs nodes').messages).toEqual([
      expect.stringMatching(
        /^\[ranks 0-2\] It requires at least 9 nodes, but found 1\.\nLane nightly is strict/,
      ),
    ])
    expect(run.stderr).toContain('Lane nightly left out no test')
    expect(stored(project).tests.find(({ state }) => state === 'fail')).toMatchObject({
      cause: { kind: 'requirement' },
      reproduce: expect.stringMatching(/^VITEST_NCCL_LANE=nightly VITEST_NCCL_WORLD_SIZE=3 /),
    })
  })

  test.for([[['whole', '-t', 'nothing']], [['no-such-file', '--passWithNoTests']]])(
    'a strict lane fails when no test executes: %j',
    async ([args]) => {
      const project = withLanes()
      const { status, stderr } = await project.run(args, { VITEST_NCCL_LANE: 'nightly' })
      expect([status, stored(project).status]).toEqual([1, 'failed'])
      expect(stderr).toContain('Lane nightly is strict, and no test executed')
    },
  )

  test('with no lane everything runs, and an unknown lane lists the real ones', async () => {
    expect(await withLanes().run(['whole'])).toMatchObject({
      status: 0,
      states: { 'in a tagged file': 'passed' },
    })
    expect(await withLanes().run([], { VITEST_NCCL_LANE: 'weekly' })).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/'weekly', which is not a lane.*'pr', 'nightly'/),
    })
  })

  test('vitest-nccl lanes lists tests and needs, and prints a CI matrix', async () => {
    const project = withLanes("backend: 'nccl', sharing: 'never'")
    const [text, json] = await Promise.all([
      project.cli(['lanes']),
      project.cli(['lanes', '--json']),
    ])
    expect(text.stdout).toMatch(
      /^pr: 2 tests\. Needs 2 GPUs; backend auto; world size 2\n {2}mixed.test.ts > untagged\n.*\nnightly \(strict\): 6 tests\. Needs 3 GPUs; backend nccl; world size 3\n/,
    )
    expect(json).toMatchObject({ status: 0, stdout: expect.stringMatching(/^.*\n$/) })
    expect(JSON.parse(json.stdout)).toEqual({
      include: [
        {
          lane: 'pr',
          strict: false,
          tests: 2,
          worldSizes: [2],
          backends: ['auto'],
          gpus: 2,
          nodes: 1,
          libraries: [],
        },
        {
          lane: 'nightly',
          strict: true,
          tests: 6,
          worldSizes: [3],
          backends: ['nccl'],
          gpus: 3,
          nodes: 1,
          libraries: [],
        },
      ],
    })
  })
})

describe.concurrent('a matrix', () => {
  const matrix = () =>
    new Project()
      .write(
        'vitest.config.ts',
        `import { nccl, ncclMatrix } from 'vitest-pool-nccl'
         const axes = { worldSize: [1, 2], env: { GIN: ['0', '1'] } }
         const projects = ncclMatrix(axes, { options: { backend: '${backend}' }, lanes: ['nightly'], exclude: [{ worldSize: 1, GIN: '1' }] })
         export default { plugins: [nccl({ lanes: { pr: {}, nightly: {} } })], test: { projects } }`,
      )
      .write(
        'a.test.ts',
        `// @nccl-world-size 2
         import { expect, test, variant, worldSize } from 'vitest-pool-nccl/fixtures'
         test('<gin>', () => {
           expect(variant).toEqual({ worldSize, GIN: process.env.GIN })
           expect(variant.GIN).toBe('0')
         })`,
      )

  test('runs each combination, whatever the variables say, and shows a grid', async () => {
    const project = matrix()
    const run = await project.run([], { VITEST_NCCL_WORLD_SIZE: '5', GIN: '7' }, { flag: false })
    expect(Object.fromEntries(run.tests.map((each) => [each.project, each.state]))).toEqual({
      'worldSize=1,GIN=0': 'skipped',
      'worldSize=2,GIN=0': 'passed',
      'worldSize=2,GIN=1': 'failed',
    })
    expect(run.stderr).toContain(
      '1 test left out of projects of another size, as the file asks for 2 ranks',
    )
    expect(run.stderr).toMatch(
      /GIN=0 +GIN=1\n {2}worldSize=1 +– not run +– not run\n {2}worldSize=2 +✓ 1 passed +✗ 1 failed\n/,
    )
    expect(project.read('.vitest-nccl/report.html').replace(/<wbr>|<\/?div>/g, '')).toMatch(
      /<td class="fail"><a [^>]*>✗ 1 failed<.*a.test.ts &#62; &#60;gin&#62;<\/th><td class="fail">.*GIN=1<.*<td class="pass">.*GIN=0</,
    )
  })

  test('is left out of other lanes, and says so', async () => {
    const run = await matrix().run(['--project=worldSize=2,GIN=1'], { VITEST_NCCL_LANE: 'pr' })
    expect(run).toMatchObject({
      status: 0,
      stderr: expect.stringContaining('1 test left out of lane pr, and run in lane nightly'),
    })
  })
})
