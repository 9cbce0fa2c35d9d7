import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { chromium } from 'playwright-core'
import { afterAll, expect, onTestFinished } from 'vitest'

const executablePath = process.env.PATH.split(delimiter)
  .flatMap((folder) =>
    ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)),
  )
  .find((path) => existsSync(path))

if (!executablePath && process.env.CI) throw new Error('CI must have Chromium on PATH.')
if (!executablePath)
  console.warn('Chromium is not on PATH, so the tests of report.html are left out.')

export const hasBrowser = executablePath !== undefined

let launched
afterAll(async () => (await launched)?.close())

/** Opens a project's report.html offline. The test fails on any error, message or request of the page. */
export async function openReport(project, { folder = '.vitest-nccl', hash = '', ...options } = {}) {
  launched ??= chromium.launch({ executablePath })
  const context = await (await launched).newContext({
    offline: true,
    viewport: { width: 1280, height: 720 },
    ...options,
  })
  const page = await context.newPage()
  const trouble = []
  page.on('pageerror', (error) => trouble.push(error.message))
  page.on('console', (message) => trouble.push(message.text()))
  page.on('request', (request) => request.isNavigationRequest() || trouble.push(request.url()))
  onTestFinished(async () => {
    await context.close()
    expect(trouble).toEqual([])
  })
  await page.goto(`file://${project.path(folder)}/report.html${hash}`)
  await page.locator('#count:not(:empty)').waitFor()

  const texts = (selector) => page.locator(selector).allTextContents()
  return {
    page,
    texts,
    /** The list is drawn a moment after a click or a key, so this is for `await names().toEqual(…)`. */
    names: () => expect.poll(() => texts('#rows .name'), { timeout: 30_000 }),
    /** Finds the row whose title ends like this, and resolves to its details. */
    async open(name) {
      await page.getByLabel('Filter').fill(name)
      const line = page.locator('#rows .row').filter({
        has: page.locator('.name', { hasText: new RegExp(`${name.replaceAll('|', '\\|')}$`) }),
      })
      await page.waitForFunction(
        (typed) => document.querySelector('#rows .row')?.href.includes(typed),
        `${new URLSearchParams({ q: name })}`,
      )
      if ((await line.getAttribute('aria-expanded')) === 'false') await line.click()
      await line.and(page.locator('[aria-expanded=true]')).waitFor()
      return page.locator('#rows .body')
    },
  }
}

/** Whether all of its width, and its top, are in the window. */
export function isInView(locator) {
  return locator.evaluate((element) => {
    const { left, right, top } = element.getBoundingClientRect()
    return left >= 0 && right <= innerWidth && top >= -1 && top < innerHeight
  })
}

/** The words in it that begin on one line and end on the next. */
export function findBrokenWords(locator) {
  return locator.evaluate((element) => {
    const [walker, broken] = [document.createTreeWalker(element, NodeFilter.SHOW_TEXT), []]
    while (walker.nextNode()) {
      for (const { 0: word, index } of walker.currentNode.data.matchAll(/[a-z]+/gi)) {
        const range = new Range()
        range.setStart(walker.currentNode, index)
        range.setEnd(walker.currentNode, index + word.length)
        if (new Set(Array.from(range.getClientRects(), ({ top }) => top)).size > 1)
          broken.push(word)
      }
    }
    return broken
  })
}
