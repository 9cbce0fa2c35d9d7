// What the page says of one failure.
import { beforeAll, describe, expect, test } from 'vitest'
import { hasBrowser, isInView, openReport } from '../support/browser.ts'
import { versionOnlyNccl } from '../support/native.ts'
import { Project } from '../support/project.ts'

/** The number and the call of each cell under the marker. */
const partingIn = (body) =>
  body
    .locator('.parting + tr td')
    .evaluateAll((cells) => cells.map((cell) => cell.innerText.split('\n')[0]))

async function runPage(args, env, options) {
  const project = new Project('page', { options })
  await project.run(args, env)
  return project
}

describe.runIf(hasBrowser)('the calls', () => {
  let project
  beforeAll(async () => {
    project = await runPage(['calls'])
  })

  test('part at the mismatch that failed the test, and not at one that it caught', async () => {
    const { open } = await openReport(project)
    expect(await partingIn(await open('a caught mismatch and a real one'))).toEqual([
      '3 allReduce(8 × float32, sum)',
      '3 allReduce(8 × float32, max)',
    ])
    const caught = await open('a caught mismatch and an assertion')
    expect([await partingIn(caught), await caught.locator('.calls b').allTextContents()]).toEqual([
      [],
      ['refused', 'refused'],
    ])
  })

  test('part where a rank made none', async () => {
    const body = await (await openReport(project)).open('a rank that leaves')
    expect(await partingIn(body)).toEqual(['no call', '2 barrier()'])
  })

  test("are not called refused when a peer's failure ended them", async () => {
    const body = await (await openReport(project)).open('a rank that throws')
    expect([await partingIn(body), await body.locator('.calls b').allTextContents()]).toEqual([
      [],
      ['not made, since a rank had failed'],
    ])
    const rows = await body
      .locator('.calls tbody tr')
      .evaluateAll((all) =>
        all.map(({ cells }) =>
          [...cells].map((cell) => cell.querySelector('.number')?.textContent ?? ''),
        ),
      )
    expect(rows).toEqual([
      ['1', '1'],
      ['', '2'],
    ])
  })

  test('part after a correct transfer, when they are not checked', async () => {
    const unchecked = await runPage(['calls', '-t', 'after a transfer'], {
      VITEST_NCCL_CHECK_CALLS: 'false',
    })
    const body = await (await openReport(unchecked)).open('a mismatch after a transfer')
    expect(await partingIn(body)).toEqual([
      '2 allReduce(4 × float32, sum)',
      '2 allReduce(4 × float32, max)',
    ])
  })

  test('of a ring of 16 take two columns, that of the failing rank first', async () => {
    const ring = await runPage(['calls', '-t', 'a ring'], { VITEST_NCCL_WORLD_SIZE: '16' })
    const { open, texts } = await openReport(ring)
    const body = await open('a ring')
    expect(await texts('.open .chip')).toEqual(['✗ rank 13', 'blocked: ranks 0-12,14-15'])
    expect(await texts('.calls thead th')).toEqual(['rank 13 fail', 'ranks 0-12,14-15 blocked'])
    expect((await texts('.calls code')).slice(0, 2)).toEqual([
      'batch(send 4 × float32 to 14, recv 4 × float32 from 12)',
      'batch(send 4 × float32 to rank+1, recv 4 × float32 from rank-1)',
    ])
    await body.locator('.parting').scrollIntoViewIfNeeded()
    expect(await isInView(body.locator('.parting'))).toBe(true)
  })
})

describe.runIf(hasBrowser)('tests and hooks', () => {
  let project
  beforeAll(async () => {
    project = await runPage(['outcomes'])
  })

  test('every cause can be opened, whatever the filter holds, and comes into view', async () => {
    const { page, names } = await openReport(project)
    await page.getByLabel('Filter').fill('something else')
    await page.locator('#causes summary').click()
    expect(await page.locator('#causes a:visible').count()).toBe(63)
    for (const [cause, name] of [
      ['Kind59Error', 'has cause 59'],
      ['no checkpoint', 'with a broken hook'],
    ]) {
      await page.locator('#causes').getByRole('link', { name: cause }).click()
      await names().toEqual([`outcomes.test.ts > ${name}`])
      await expect.poll(() => isInView(page.locator('.open .error'))).toBe(true)
    }
    expect(await page.getByLabel('Filter').inputValue()).toBe('')
    expect(await page.locator('.open .output').textContent()).toBe('loading the checkpoint\n')
    await page.getByRole('link', { name: 'Show all' }).click()
    await names().toContain('outcomes.test.ts > is repeated')
  })

  test('the tests under a failed beforeAll are named, with that reason', async () => {
    const { page, names } = await openReport(project)
    await page.getByRole('link', { name: '1 test not run: a beforeAll hook failed' }).click()
    await names().toEqual(['outcomes.test.ts > with a broken hook > needs the checkpoint'])
  })

  test('a pass on a retry is flaky, and a repeated test is not', async () => {
    const { page, names, texts } = await openReport(project)
    expect(await page.title()).toContain('1 flaky')
    expect(await texts('#doubts a')).toEqual([
      '1 test passed on a retry, after Error: [rank 1] the port was taken',
    ])
    await page.getByRole('link', { name: 'flaky 1' }).click()
    await names().toEqual(['outcomes.test.ts > passes on a retry'])
  })

  test('long output opens at its end, and says that it was cut', async () => {
    const body = await (await openReport(project)).open('prints a lot')
    const edges = await body.locator('.output').evaluate((box) => {
      const [outer, inner] = [box, box.firstChild].map((each) => each.getBoundingClientRect())
      return [inner.top < outer.top, Math.abs(inner.bottom - outer.bottom) < 2]
    })
    expect(edges).toEqual([true, true])
    expect(await body.textContent()).toMatch(/It was cut.*rank-0\.log.*step 2000/s)
  })

  test('a crashed test and its ranks have the time that they took', async () => {
    const { open, texts } = await openReport(project)
    const body = await open('crashes after a while')
    const times = [
      ...(await texts('.open .time')),
      ...(await body.locator('td:nth-child(4)').allTextContents()).slice(0, 2),
    ]
    expect(times).toEqual(Array(3).fill(expect.stringMatching(/^\d+\.\d s$/)))
  })
})

describe.runIf(hasBrowser)('programs', () => {
  let project
  beforeAll(async () => {
    project = await runPage(
      ['launches'],
      {},
      "{ env: (rank) => ({ NCCL_ALGO: rank === 1 ? 'Tree' : 'Ring' }) }",
    )
  })

  test('skipped cases are at the top, by reason', async () => {
    const green = await runPage(['launches', '-t', 'mostly skips'])
    const { page, names, texts } = await openReport(green)
    expect(await page.title()).toBe('Passed: 2 skipped, 1 passed; cases: 40 skipped, 1 passed')
    expect((await texts('#not-run a')).slice(0, 2)).toEqual([
      '30 cases skipped: needs 8 GPUs',
      '10 cases skipped: needs NVLS',
    ])
    expect(await isInView(page.locator('#not-run a').first())).toBe(true)
    await page
      .getByRole('link', { name: /needs NVLS/ })
      .first()
      .click()
    await names().toHaveLength(10)
  })

  test("a case is found by name, with every rank's error whole", async () => {
    const body = await (await openReport(project)).open('reduce_scatter')
    expect(await body.locator('.error').allTextContents()).toEqual(
      [0, 1].map((rank) => expect.stringMatching(`^got ${rank}\n.*of rank ${rank}$`)),
    )
    expect(
      await body
        .locator('.error pre')
        .first()
        .evaluate((text) => text.scrollWidth - text.clientWidth),
    ).toBe(0)
  })

  test('libraries that differ are pointed out', async () => {
    const libraries = JSON.stringify([
      versionOnlyNccl(22809, '-DBANNER="2.28.9"'),
      versionOnlyNccl(23203, '-DBANNER="2.32.3"'),
    ])
    const mixed = new Project().write(
      'a.test.ts',
      `import { rank, test } from 'vitest-pool-nccl/fixtures'
      test('a', ({ launch }) => launch(['true'], { env: { LD_PRELOAD: ${libraries}[rank] } }))`,
    )
    await mixed.run()
    expect(await (await openReport(mixed)).texts('header .warning')).toEqual([
      expect.stringMatching(/^The ranks differ in Library: 2\.28\.9 .*; 2\.32\.3 /),
    ])
  })

  test('variables that differ are pointed out at the top, in the failing test and in the environment', async () => {
    const { open, texts } = await openReport(project)
    const differences = [
      'The ranks differ in NCCL_ALGO: Ring on rank 0; Tree on rank 1',
      'The ranks differ in NCCL_PROTO: (not set) on rank 0; LL on rank 1',
    ]
    expect(await texts('header .warning')).toEqual(differences)
    expect(await texts('#environment .differs')).toEqual([
      'NCCL_ALGO differsrank 0 Ringrank 1 Tree',
    ])
    const body = await open('gives one rank a protocol')
    expect((await texts('.open .warning')).sort()).toEqual(differences)
    expect(await body.textContent()).toMatch(/ended with .* on rank 0; status 1 on rank 1/)
    expect(await body.getByRole('columnheader', { name: 'State' }).count()).toBe(1)
  })
})
