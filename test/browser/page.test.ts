// Finding one's way around the page.
import { beforeAll, describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { hasBrowser, isInView, openReport } from '../support/browser.ts'
import { Project } from '../support/project.ts'

describe.runIf(hasBrowser)('report.html', () => {
  let project
  beforeAll(async () => {
    project = new Project('report', {
      options:
        '{ worldSize: 4, env: (rank) => ({ NCCL_ALGO: rank === 3 ? "Tree" : "Ring", SAME: 1 }) }',
    })
    await project.run()
  })

  test('has failures first, with their ranks folded, and the first of them open', async () => {
    const { page, texts } = await openReport(project)
    expect((await texts('#rows .row .badge')).join()).toMatch(/^(fail,)+(skip,)+(pass,?)+$/)
    expect(await texts('#rows .test:first-child .error')).toHaveLength(1)
    const row = page.locator('#rows .row', { hasText: 'gradients are averaged' })
    expect(await row.locator('.chip').allTextContents()).toEqual(['✗ rank 3', 'blocked: ranks 0-2'])
  })

  test('shows a mismatch with its calls and groups', async () => {
    const body = await (await openReport(project)).open('gradients are averaged')
    expect(await body.locator('.error').textContent()).toContain(
      '[rank 3] ranks disagree on call 3',
    )
    expect(await body.locator('.parting + tr code').allTextContents()).toEqual([
      'allReduce(1024 × float16, avg)',
      'allReduce(1024 × float32, avg)',
    ])
    expect(await body.locator('table').last().textContent()).toContain('worldranks 0-3host')
  })

  test('says on what it ran, and where the ranks differ', async () => {
    const { page, texts } = await openReport(project)
    expect(await texts('header .caveat b')).toEqual(['Host backend'])
    expect(await page.locator('header').textContent()).toMatch(
      /vitest-pool-nccl \d.* · Vitest \d.* · Node \d/,
    )
    expect(await texts('#environment .differs')).toEqual([
      'NCCL_ALGO differsranks 0-2 Ringrank 3 Tree',
    ])
    await page.getByRole('link', { name: 'Environment' }).click()
    const started = page.getByText(
      /^Started 2 times, first at \d{4}-.*importing the file took \d.*backend took \d/,
    )
    await started.scrollIntoViewIfNeeded()
    expect([await started.count(), page.url().includes('#')]).toEqual([1, false])
  })

  test('keeps the filter and the open test in its address', async () => {
    const { page, names } = await openReport(project)
    const openRow = () => expect.poll(() => page.locator('.open .name').allTextContents())
    const shard = (index) => `report.test.ts > shard ${index} loads`
    await page.getByRole('link', { name: /^failed/ }).click()
    await page.getByLabel('Filter').fill('shard 7')
    await names().toEqual([shard(7), shard(17)])
    await page.getByRole('link', { name: shard(17) }).click()
    await openRow().toEqual([shard(17)])

    await page.reload()
    await openRow().toEqual([shard(17)])
    expect(await page.getByLabel('Filter').inputValue()).toBe('shard 7')
    expect(await page.locator('#states [aria-current]').textContent()).toBe('failed 2')
    expect(await isInView(page.locator('.open .error'))).toBe(true)

    await page.goBack()
    await openRow().toEqual([shard(7)])
    await page.goBack()
    await names().toContain('report.test.ts > all-reduce sums')
    expect(await page.getByLabel('Filter').inputValue()).toBe('')
  })

  test('copies the command that reproduces a failure, by keyboard', async () => {
    const { page, open } = await openReport(project, {
      permissions: ['clipboard-read', 'clipboard-write'],
    })
    await open('shard 19 loads')
    await page.locator('.open .row').focus()
    await page.keyboard.press('Tab')
    await page.keyboard.press('Enter')
    await page.getByRole('button', { name: 'Copied' }).waitFor()
    const { reproduce } = readReport(project.path('.vitest-nccl')).tests.find(
      ({ name }) => name === 'shard 19 loads',
    )
    expect(await page.evaluate('navigator.clipboard.readText()')).toBe(reproduce)
  })

  test('keeps names, errors and output as text, also through the address', async () => {
    const { page, names } = await openReport(project)
    await page.getByLabel('Filter').fill('PWNED')
    await names().toEqual([expect.stringContaining('</script><img src=x onerror=')])
    await page.locator('[aria-expanded=true]').click()
    await page.locator('[aria-expanded=false]').click()
    await page.reload()
    expect(await page.locator('#rows .body').textContent()).toMatch(
      /<script>document\.title = 2<\/script>.*<b id="injected">bold<\/b>/s,
    )
    expect([await page.locator('img, #injected').count(), await page.title()]).toEqual([
      0,
      expect.stringMatching(/^Failed/),
    ])
  })

  test('says so, and shows everything, for an address that names nothing', async () => {
    const { names, texts } = await openReport(project, { hash: '#only=9999&page=x&test=gone' })
    expect(await texts('#missing')).toEqual(['This report has no test called gone.'])
    await names().toContain('report.test.ts > all-reduce sums')
  })

  test('follows the light and dark schemes, and fits a phone', async () => {
    const look = async (colorScheme) =>
      (
        await openReport(project, { colorScheme, viewport: { width: 390, height: 800 } })
      ).page.evaluate(
        '[getComputedStyle(document.body).backgroundColor, document.documentElement.scrollWidth]',
      )
    expect([await look('light'), await look('dark')]).toEqual([
      ['rgb(255, 255, 255)', 390],
      ['rgb(17, 21, 27)', 390],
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
      .write('large.json', JSON.stringify({ ...report, tests, errors: [] }))
      .cli(['report', 'large.json', '--out', 'large'])
    expect(project.read('large/report.html').length).toBeLessThan(3 << 20)

    const hash = `#${new URLSearchParams({ test: 'report.test.ts > case 9999' })}`
    const { page, names } = await openReport(project, { folder: 'large', hash })
    expect(await page.locator('*').count()).toBeLessThan(5000)
    expect(await isInView(page.locator('.body').getByText('note 9999'))).toBe(true)
    await page.getByRole('link', { name: 'Previous' }).click()
    await names().toContain('report.test.ts > case 9800')
  })
})
