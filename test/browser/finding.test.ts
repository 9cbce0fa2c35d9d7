// How a reader gets from a name, a link or a cause to the right rows.
import { beforeAll, describe, expect, test } from 'vitest'
import { hasBrowser, openReport } from '../support/browser.ts'
import { Project } from '../support/project.ts'

const HEAD = "import { expect, rank, test } from 'vitest-pool-nccl/fixtures'\n"
const HELPERS = `${HEAD}function check(value) {
  expect(value).toBe(0)
}
function need(what) {
  throw new Error('there is no ' + what)
}
test('loss', () => check(1))
test.for([2, 3])('shape %i', (n) => check(n))
test('disk', () => need('disk'))
test('driver', () => need('driver'))
test.for(Array.from({ length: 150 }, (_, n) => 1150 - n))('sums %i and 11', () => {})
test('sums 11', () => {})`

describe.runIf(hasBrowser)('a page', () => {
  let project
  beforeAll(async () => {
    project = new Project(undefined, { options: '{ worldSize: 1 }' }).write('a.test.ts', HELPERS)
    await project
      .write('b.test.ts', `${HEAD}test.only('focus', () => {})\ntest('other', () => {})`)
      .run()
  })

  test.for(['a.test.ts > sums 11', 'a.test.ts::sums 11', 'sums 11'])(
    'lists the test called %s first',
    async (typed) => {
      const { page, texts } = await openReport(project)
      await page.getByLabel('Filter').fill(typed)
      await expect.poll(async () => (await texts('#rows .name'))[0]).toBe('a.test.ts > sums 11')
      expect(await texts('#count')).toEqual(['1 to 100 of 151'])
    },
  )

  test('keeps different errors of one helper apart, and the cases of one test together', async () => {
    const { texts } = await openReport(project)
    expect(await texts('#causes .badge')).toEqual(['2 ×', '1 ×', '1 ×', '1 ×'])
  })

  test('gives a forgotten only as the reason for a skip', async () => {
    const { texts } = await openReport(project)
    expect(await texts('#not-run a')).toEqual(["1 test skipped: 'focus' is marked .only"])
  })

  test('searches all tests after a cause has been chosen', async () => {
    const { page, names } = await openReport(project)
    await page.locator('#causes').getByRole('link', { name: 'no disk' }).click()
    await names().toEqual(['a.test.ts > disk'])
    await page.getByLabel('Filter').fill('focus')
    await names().toContain('b.test.ts > focus')
  })

  test("shows the same cause for a link from an earlier run's page, or says that it is gone", async () => {
    const { page } = await openReport(project)
    const linkTo = (name) =>
      page.locator('#causes').getByRole('link', { name }).getAttribute('href')
    const [driver, disk] = [await linkTo('no driver'), await linkTo('no disk')]
    await project.run(['-t', 'driver|focus'], { VITEST_NCCL_OUTPUT_DIR: 'next' })
    const same = await openReport(project, { folder: 'next', hash: driver })
    await same.names().toEqual(['a.test.ts > driver'])
    const gone = await openReport(project, { folder: 'next', hash: disk })
    expect(await gone.page.locator('#missing').innerText()).toMatch(
      /^No test in this report has the cause/,
    )
  })
})

describe.runIf(hasBrowser)('what differs', () => {
  test('equal calls share a row, when one group of a mesh has a mismatch', async () => {
    const project = new Project(undefined, { options: '{ worldSize: 4 }' }).write(
      'a.test.ts',
      `${HEAD}test('mesh', async ({ world, device }) => {
        const row = await world.split({ color: rank >> 1 })
        await row.allReduce(device.full(1, 1))
        await row.allReduce(device.full(rank === 3 ? 5 : 2, 1))
        await row.allReduce(device.full(3, 1))
      })`,
    )
    await project.run()
    const { page } = await openReport(project)
    const rows = await page.locator('.calls tbody tr:has(td)').evaluateAll((all) =>
      all.map((row) =>
        Array.from(row.querySelectorAll('code'), (code) => /\d+(?= ×)/.exec(code.textContent)?.[0])
          .sort()
          .join(),
      ),
    )
    expect(rows.slice(1)).toEqual(['1,1,1', '2,2,5', '3'])
  })

  test('is shown for a secret, an empty value and one that ends in a space', async () => {
    const env =
      "(rank) => ({ NCCL_X_TOKEN: 'secret-' + rank + 'abcdefgh', NCCL_ALGO: ['Ring', 'Ring '][rank], NCCL_PROTO: ['', 'LL'][rank] })"
    const project = new Project(undefined, { options: `{ env: ${env} }` })
    await project.write('a.test.ts', `${HEAD}test('a', ({ world }) => world.barrier())`).run()
    const { texts } = await openReport(project)
    expect(
      (await texts('header .warning')).filter((text) => text.includes('differ in')).sort(),
    ).toEqual([
      'The ranks differ in NCCL_ALGO: Ring on rank 0; "Ring " on rank 1',
      'The ranks differ in NCCL_PROTO: "" on rank 0; LL on rank 1',
      'The ranks differ in NCCL_X_TOKEN: *** (1) on rank 0; *** (2) on rank 1',
    ])
  })
})
