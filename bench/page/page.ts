// How long a large report's page takes to write, to open, to filter, and to open a test in.
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { chromium } from 'playwright-core'
import { expect, onTestFinished, test } from 'vitest'
import { renderPage } from '../../src/engine/report/html/page.ts'
import type { Report, ReportedTest } from '../../src/engine/report/types.ts'
import { range } from '../../src/shared/ranks.ts'

const [TESTS, RANKS, ROUNDS] = [20_000, 8, 5]
const TARGET_MS = 1000
const STORED = join(import.meta.dirname, '../../test/browser/stored/nccl-2.28.9-network.json')

/** Copies of a real run's cases. One in twenty fails, with 100 causes among them. */
function enlarge(report: Report): Report {
  const [failing, , passing] = report.tests as [ReportedTest, ReportedTest, ReportedTest]
  const tests = range(TESTS).map((index): ReportedTest => {
    const model = index % 20 === 0 ? failing : passing
    return {
      ...model,
      name: `TestSuite > test_case[${index}]`,
      causeKey: `${index % 2000}`,
      ranks: range(RANKS).flatMap((rank) =>
        model.ranks.slice(rank % 2, (rank % 2) + 1).map((own) => ({ ...own, rank })),
      ),
    }
  })
  return { ...report, tests }
}

async function time(work: () => unknown): Promise<number> {
  const startedAt = performance.now()
  await work()
  return Math.round(performance.now() - startedAt)
}

test(`a page of ${TESTS} tests on ${RANKS} ranks`, async () => {
  const folder = mkdtempSync(join(tmpdir(), 'nccl-page-'))
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium',
  })
  onTestFinished(async () => {
    await browser.close()
    rmSync(folder, { recursive: true })
  })
  const report = enlarge(JSON.parse(readFileSync(STORED, 'utf8')) as Report)
  const path = join(folder, 'report.html')
  const samples = {
    write: [] as number[],
    open: [] as number[],
    filter: [] as number[],
    details: [] as number[],
  }
  for (const _ of range(ROUNDS)) {
    samples.write.push(await time(() => writeFileSync(path, renderPage(report))))
    const page = await browser.newPage()
    samples.open.push(
      await time(() =>
        page.goto(`file://${path}`).then(() => page.locator('.open .error').first().waitFor()),
      ),
    )
    samples.filter.push(
      await time(() =>
        page
          .getByLabel('Filter')
          .fill('[1999')
          .then(() => page.getByText('1 to 11 of 11').waitFor()),
      ),
    )
    samples.details.push(
      await time(() =>
        page
          .locator('#rows .row')
          .last()
          .click()
          .then(() => page.locator('.open .calls').waitFor()),
      ),
    )
    await page.close()
  }
  const rows = Object.entries(samples).map(([step, times]) => {
    const sorted = times.toSorted((left, right) => left - right)
    return { step, 'median, ms': sorted[ROUNDS >> 1] ?? 0, least: sorted[0], most: sorted.at(-1) }
  })
  console.table(rows)
  console.log(`The page has ${(statSync(path).size / 2 ** 20).toFixed(1)} MiB.`)
  for (const row of rows.slice(1)) expect(row['median, ms']).toBeLessThan(TARGET_MS)
})
