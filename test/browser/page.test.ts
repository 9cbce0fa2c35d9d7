import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { chromium } from 'playwright-core'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { readReport } from '../../src/parent/report/read.ts'
import { Project } from '../support/project.ts'

const executablePath = process.env.PATH.split(delimiter)
  .flatMap((folder) =>
    ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)),
  )
  .find((path) => existsSync(path))

if (!executablePath && process.env.CI) throw new Error('CI must have Chromium on PATH.')
if (!executablePath)
  console.warn('Chromium is not on PATH, so the tests of report.html are left out.')

describe.runIf(executablePath)('report.html', () => {
  let browser
  let project
  beforeAll(async () => {
    project = new Project('report', {
      options:
        '{ worldSize: 4, env: (rank) => ({ NCCL_ALGO: rank === 3 ? "Tree" : "Ring", SAME: 1 }) }',
    })
    await project.run()
    browser = await chromium.launch({ executablePath })
  })
  afterAll(() => browser?.close())

  async function open(folder, colorScheme = 'light') {
    const page = await (await browser.newContext({ offline: true, colorScheme })).newPage()
    const trouble = []
    page.on('pageerror', (error) => trouble.push(error.message))
    page.on('console', (message) => trouble.push(message.text()))
    page.on('request', (request) => request.isNavigationRequest() || trouble.push(request.url()))
    await page.goto(`file://${project.path(folder)}/report.html`)
    await page.locator('#rows details').first().waitFor()
    return { page, trouble, titles: () => page.locator('#rows .title').allTextContents() }
  }

  test('works offline, failures first, with a grid, a timeline and groups', async () => {
    const { page, trouble, titles } = await open('.vitest-nccl')
    const first = page.locator('#rows details').first()
    expect((await titles())[0]).toBe('report.test.ts > gradients are averaged')
    expect(
      await first.locator('.cells span').evaluateAll((cells) => cells.map((cell) => cell.title)),
    ).toEqual(['rank 0: blocked', 'rank 1: blocked', 'rank 2: blocked', 'rank 3: fail'])
    expect(await first.locator('.error').textContent()).toContain(
      '[rank 3] ranks disagree on call 3',
    )
    expect(await first.locator('.parting + tr code').allTextContents()).toEqual([
      'allReduce(1024 × float32, avg)',
      'allReduce(1024 × float16, avg)',
    ])
    expect(await first.locator('table').last().textContent()).toContain('world0, 1, 2, 3host')
    expect((await page.locator('#rows summary .badge').allTextContents()).join()).toMatch(
      /^(fail,)+(skip,)+(pass,?)+$/,
    )
    expect(trouble).toEqual([])
  })

  test('marks where the ranks differ in their environment', async () => {
    const { page } = await open('.vitest-nccl')
    expect(await page.locator('#environment .differs').allTextContents()).toEqual([
      'NCCL_ALGO differsranks 0-2 Ringrank 3 Tree',
    ])
  })

  test('filters by cause and by name, and keeps names, errors and output as text', async () => {
    const { page, titles, trouble } = await open('.vitest-nccl')
    await page.getByRole('link', { name: /checkpoint not found/ }).click()
    await expect.poll(titles).toHaveLength(20)
    await page.getByRole('link', { name: 'Show all causes' }).click()
    await page.locator('#all').waitFor({ state: 'hidden' })
    await page.getByLabel('Filter by name').fill('PWNED')
    expect(await titles()).toEqual([expect.stringContaining('</script><img src=x onerror=')])
    await page.locator('#rows .error').waitFor()
    expect(await page.locator('#rows .body').textContent()).toMatch(
      /<script>document\.title = 2<\/script>.*<b id="injected">bold<\/b>/s,
    )
    expect([await page.locator('img, #injected').count(), await page.title(), trouble]).toEqual([
      0,
      expect.stringContaining('failed'),
      [],
    ])
  })

  test('follows the light and dark schemes', async () => {
    const background = async (scheme) =>
      (await open('.vitest-nccl', scheme)).page.evaluate(
        'getComputedStyle(document.body).backgroundColor',
      )
    expect([await background('light'), await background('dark')]).toEqual([
      'rgb(255, 255, 255)',
      'rgb(17, 21, 27)',
    ])
  })

  test('with 10,000 tests on 8 ranks, holds few elements and can still reach the last test', async () => {
    const report = readReport(project.path('.vitest-nccl'))
    const [model] = report.tests
    const ranks = Array.from({ length: 8 }, (_, rank) => ({ ...model.ranks[0], rank }))
    const tests = Array.from({ length: 10_000 }, (_, index) => ({
      ...model,
      name: `case ${index}`,
      note: `note ${index}`,
      ranks,
    }))
    await project
      .write('large.json', JSON.stringify({ ...report, tests }))
      .cli(['report', 'large.json', '--out', 'large'])
    expect(project.read('large/report.html').length).toBeLessThan(3 << 20)

    const { page, titles } = await open('large')
    expect(await page.locator('*').count()).toBeLessThan(5000)
    await page.getByRole('button', { name: 'Show more' }).click()
    expect(await titles()).toHaveLength(400)
    await page.getByLabel('Filter by name').fill('case 9999')
    await page.locator('#rows summary').click()
    await expect(page.getByText('note 9999').textContent()).resolves.toContain('world 0')
  })
})
