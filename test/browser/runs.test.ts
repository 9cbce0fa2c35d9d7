// What the page says of a whole run.
import { execFileSync } from 'node:child_process'
import { describe, expect, test } from 'vitest'
import { findBrokenWords, hasBrowser, isInView, openReport } from '../support/browser.ts'
import { Project } from '../support/project.ts'

const HEAD = "import { expect, test, variant } from 'vitest-pool-nccl/fixtures'\n"

describe.runIf(hasBrowser)('a run', () => {
  test('in which a file fails to import says so in its title, and names its commit', async () => {
    const project = new Project()
      .write('a.test.ts', "throw new Error('no driver')")
      .write('b.test.ts', `${HEAD}test('b', () => {})`)
    const git = (words) =>
      execFileSync('git', words.split(' '), { cwd: project.root, encoding: 'utf8' })
    git('init -q')
    git('-c user.name=test -c user.email=test@example.com commit -q --allow-empty -m first')
    await project.run()
    const { page, texts } = await openReport(project)
    expect(await page.title()).toBe(
      'Failed: 1 failure outside tests, 1 passed · a.test.ts: Error: [ranks 0-1] no driver',
    )
    expect(await texts('h1')).toEqual([
      expect.stringMatching(/^failed 1 failure outside tests.*a.test.ts: .*no driver$/),
    ])
    expect(await page.locator('header').textContent()).toContain(
      `commit ${git('rev-parse HEAD').slice(0, 12)}`,
    )
  })

  test.for([
    {
      where: 'a test',
      source: "test('hangs', { timeout: 0 }, hang)",
      title: 'a.test.ts > hangs',
      later: ['a.test.ts > later'],
    },
    { where: 'an import', source: 'await hang()', title: 'a.test.ts', later: [] },
  ])(
    'that SIGTERM ends in $where shows where, with its output',
    async ({ source, title, later }) => {
      const project = new Project().write(
        'a.test.ts',
        `${HEAD}const hang = () => new Promise(() => { console.log('waiting for the store'); setInterval(() => {}, 1000) })
      ${source}
      test('later', () => {})`,
      )
      const { child, printed, done } = project.vitest(['run', '--pool=nccl'])
      await printed(/(waiting for the store.*){2}/s)
      child.kill('SIGTERM')
      await done
      const { page, names, texts } = await openReport(project)
      expect(await page.title()).toMatch(
        new RegExp(`^Interrupted: .* · The run was interrupted in ${title}$`),
      )
      await names().toEqual([title, ...later])
      expect(await texts('.open .output')).toEqual(['waiting for the store\n'])
      expect((await texts('.open .error')).join()).toMatch(
        /had been running for \d+ s:\n +ranks 0-1/,
      )
    },
  )

  test('in a lane names the tests that it left out, and they can be searched for', async () => {
    const project = new Project(undefined, { options: '{ lanes: { pr: {}, nightly: {} } }' }).write(
      'a.test.ts',
      `${HEAD}test('quick', { tags: ['pr'] }, () => {})\ntest('soak', { tags: ['nightly'] }, () => {})`,
    )
    await project.run([], { VITEST_NCCL_LANE: 'pr' })
    const { open, texts } = await openReport(project)
    expect(await texts('#not-run a')).toEqual([
      expect.stringMatching(/^1 test left out of lane pr/),
    ])
    expect(await (await open('soak')).textContent()).toContain('It runs in lane nightly.')
  })

  test('of six projects in two lanes shows the worst result and its lane, in either order', async () => {
    const project = new Project()
      .write(
        'vitest.config.ts',
        `import { nccl, ncclMatrix } from 'vitest-pool-nccl'
        const axes = { env: { NCCL_TUNER_CONFIG_FILE: [1, 2, 3, 4, 5, 6].map((each) => '/etc/nccl/tuner/profile-' + each) } }
        const projects = ncclMatrix(axes, { options: { backend: 'host', worldSize: 1 }, lanes: ['pr', 'nightly'] })
        export default { plugins: [nccl({ lanes: { pr: {}, nightly: {} } })], test: { projects } }`,
      )
      .write(
        'a.test.ts',
        `${HEAD}test('sums', () => expect(process.env.VITEST_NCCL_LANE + variant.NCCL_TUNER_CONFIG_FILE.at(-1)).not.toBe('nightly6'))`,
      )
    for (const lane of ['pr', 'nightly'])
      await project.run(
        [],
        { VITEST_NCCL_LANE: lane, VITEST_NCCL_OUTPUT_DIR: lane },
        { flag: false },
      )
    for (const order of [
      ['pr', 'nightly'],
      ['nightly', 'pr'],
    ]) {
      await project.cli(['report', ...order, '--out', 'merged'])
      const { page, texts } = await openReport(project, { folder: 'merged' })
      expect(await texts('.matrix td.fail')).toEqual([
        '✗ 1 failed in lane nightly✓ 1 passed in lane pr',
        expect.stringMatching(/profile-6 in lane nightly$/),
      ])
      for (const width of [390, 640, 1280]) {
        await page.setViewportSize({ width, height: 720 })
        expect(await findBrokenWords(page.locator('.matrix')), `at ${width} px`).toEqual([])
      }
      for (const cell of await page.locator('.matrix td.fail').all())
        expect(await isInView(cell)).toBe(true)
      expect((await texts('#rows .name')).filter((title) => title.includes('profile-6'))).toEqual([
        expect.stringMatching(/sums \(lane nightly\)$/),
        expect.stringMatching(/sums \(lane pr\)$/),
      ])
    }
  })
})
