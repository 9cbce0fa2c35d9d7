// stored/ has reports from one H200, with the paths and the GPU's UUID replaced. Those of pytest are cut to a few cases.
import { join } from 'node:path'
import { beforeAll, describe, expect, test } from 'vitest'
import { hasBrowser, openReport } from '../support/browser.ts'
import { Project } from '../support/project.ts'

async function merge(...names) {
  const project = new Project()
  const stored = names.map((name) => join(import.meta.dirname, 'stored', name))
  await project.cli(['report', ...stored, '--out', '.vitest-nccl'])
  return project
}

const cellsOf = (rows) =>
  rows.evaluateAll((all) => all.map(({ cells }) => [...cells].map((cell) => cell.textContent)))
const factsOf = async (page, id) =>
  Object.fromEntries(await cellsOf(page.locator(`#world-${id} tbody tr`)))

describe.runIf(hasBrowser)("reports of PyTorch's own suite", () => {
  let project
  beforeAll(async () => {
    project = await merge('nccl-2.28.9-network.json', 'nccl-2.32.3-p2p.json')
  })

  test('say at the top, and in each test, that the GPUs were virtual', async () => {
    const { texts } = await openReport(project)
    expect(await texts('header .caveat')).toEqual([
      expect.stringMatching(/^Virtual GPUs 2 virtual GPUs on 1 × NVIDIA H200/),
    ])
    expect(await texts('.open .tag')).toEqual(['Virtual GPUs'])
  })

  test("have each world's device, library and transport", async () => {
    const { page } = await openReport(project)
    const card = {
      Device: 'NVIDIA H200',
      Driver: expect.stringMatching(/^580\./),
      CUDA: '13.0',
      Fabric: 'unsupported',
    }
    expect([await factsOf(page, 0), await factsOf(page, 1)]).toMatchObject([
      { ...card, Library: expect.stringMatching(/^2\.28\.9 \(\/venv\//), Transports: 'NET/Socket' },
      {
        ...card,
        Library: expect.stringMatching(/^2\.32\.3 \(\/opt\/nccl-2\.32\.3\//),
        Transports: 'P2P/CUMEM',
      },
    ])
  })

  test("show PyTorch's frames and call sites by their paths in the package", async () => {
    const { texts } = await openReport(project)
    const places = [
      ...(await texts('.open .frames div')),
      ...(await texts('.open .calls td small')),
    ]
    expect(
      places.filter((text) =>
        text.includes('torch/testing/_internal/distributed/distributed_test.py:'),
      ),
    ).not.toEqual([])
    expect(places.filter((text) => text.includes('site-packages'))).toEqual([])
  })
})

describe.runIf(hasBrowser)('a report of TypeScript, whose ranks loaded different libraries', () => {
  const [OWN, COPY] = ['nccl-2.32.3', 'nccl-copy'].map((name) => `/opt/${name}/lib/libnccl.so.2`)
  const DIFFERENCE = `The ranks differ in Library: ${OWN} on rank 0; ${COPY} on rank 1`
  let project
  beforeAll(async () => {
    project = await merge('typescript.json')
  })

  test('points that out at the top, with the project, and in the failing test', async () => {
    const { texts } = await openReport(project)
    expect(await texts('header .warning')).toEqual([
      `|two-files| ${DIFFERENCE}`,
      expect.stringMatching(/^\|two-files\| The ranks differ in NCCL_HOME/),
      expect.stringMatching(/^\|two-releases\| The ranks differ in NCCL_HOME/),
      expect.stringContaining('different files of one NCCL release'),
    ])
    expect(await texts('.open .warning')).toContain(DIFFERENCE)
    expect(await texts('header .caveat')).toEqual([])
  })

  test("has the ranks' device and libraries, and marks only what should not differ", async () => {
    const { page, texts } = await openReport(project)
    expect(await factsOf(page, 0)).toMatchObject({
      'Library differs': `rank 0 ${OWN}rank 1 ${COPY}`,
      Version: '2.32.3',
      Device: 'NVIDIA H200',
      'Compute capability': '9.0',
      'Passed over': expect.stringContaining('libnccl.so.2.28.3'),
      NCCL_RAS_ADDR: expect.stringMatching(/^rank 0 .*rank 1 /),
    })
    expect(await texts('#world-0 .differs th')).toEqual(['Library differs', 'NCCL_HOME differs'])
  })

  test("has each group's transports and capabilities", async () => {
    const body = await (await openReport(project)).open('|two-files| sums.test.ts > sums')
    const [heads, ...rows] = await cellsOf(body.locator('h4:text-is("Groups") + * tr'))
    expect(
      rows.map((cells) => Object.fromEntries(heads.map((head, index) => [head, cells[index]]))),
    ).toMatchObject([
      { Group: 'world', Backend: 'nccl', Transports: 'P2P/CUMEM', deviceApi: 'true', gin: 'false' },
      { Group: 'solo', Members: 'rank 0', Transports: 'none used' },
      { Group: 'solo', Members: 'rank 1', Transports: 'none used' },
    ])
  })

  test('names the releases that kept a world from starting', async () => {
    const body = await (await openReport(project)).open('|two-releases| sums.test.ts > sums')
    expect(await body.textContent()).toMatch(/rank 0 +2\.32\.3 .*\n +rank 1 +2\.30\.7 /)
  })
})
