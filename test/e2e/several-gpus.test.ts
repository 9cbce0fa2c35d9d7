// On a stand-in driver, which can have eight cards, MIG instances and exclusive mode where CI has no GPU.
import { describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { devicesPrinted, gpusOf, listDevices, listedGpus } from '../support/native.ts'
import { backend, Project } from '../support/project.ts'
import { bareProject } from '../support/python.ts'

/** Each test launches a shell script, whose `$0` lists the devices. Resolves to each rank's output. */
async function launchScripts(files, env, options = '{}') {
  const project = new Project(undefined, { options: `{ backend: 'nccl', ...${options} }` })
  for (const [name, [size, script, launchOptions]] of Object.entries(files))
    project.write(
      `${name}.test.ts`,
      `// @nccl-world-size ${size}
      import { rank, test } from 'vitest-pool-nccl/fixtures'
      test('${name}', async ({ launch, task }) => {
        task.meta[rank] = (await launch(${JSON.stringify(['sh', '-c', script, listDevices()])}, ${JSON.stringify(launchOptions)})).stdout
      })`,
    )
  const run = await project.run(['--maxWorkers=2'], { VITEST_NCCL_LIBRARY: '', ...env })
  expect(run.status, run.stderr).toBe(0)
  return (name) => run.test(name).ranks.map((_, rank) => run.test(name).meta[rank])
}

const lastLine = (output) => output.trim().split('\n').at(-1)
const seenIn = (output) => devicesPrinted(output).flatMap(gpusOf)
/** The two files wait for each other, so they are sure to overlap. */
const meet = (own, other) => `touch ${own}; until [ -e ${other} ]; do sleep 0.02; done;`

describe.runIf(backend === 'host').concurrent('eight cards', () => {
  const mixed = { ...listedGpus(8), LISTED_MIXED: '1' }

  test('programs get numbers that name the leased GPUs, whichever card is the fastest', async () => {
    const script = '"$0"; echo $CUDA_VISIBLE_DEVICES'
    const outputOf = await launchScripts(
      { a: [2, `${meet('a', 'b')} ${script}`], b: [2, `${meet('b', 'a')} ${script}`] },
      // Counted from the fastest, these are the cards 7, 6, 4 and 1.
      { ...mixed, CUDA_VISIBLE_DEVICES: '1,2,4,7' },
    )
    const found = ['a', 'b'].flatMap(outputOf).map((each) => `${lastLine(each)} ${seenIn(each)}`)
    expect(found.sort()).toEqual([
      '3,0 GPU-04,GPU-01',
      '3,0 GPU-04,GPU-01',
      '6,5 GPU-07,GPU-06',
      '6,5 GPU-07,GPU-06',
    ])
  })

  test('a program that is given another order gets the same GPUs, by UUID', async () => {
    const env = { CUDA_DEVICE_ORDER: 'FASTEST_FIRST' }
    const outputOf = await launchScripts({ a: [2, '"$0"', { env }] }, mixed)
    expect(seenIn(outputOf('a')[0])).toEqual(['GPU-08', 'GPU-07'])
  })

  test("with 'p2p', every rank has NVLS off, and fewer blocks where more than two share", async () => {
    const script = 'echo $NCCL_NVLS_ENABLE $NCCL_MAX_CTAS'
    const env = { ...listedGpus(8), CUDA_VISIBLE_DEVICES: '0,1' }
    const outputOf = await launchScripts(
      { a: [3, script], b: [5, script] },
      env,
      "{ sharing: 'p2p' }",
    )
    expect(['a', 'b'].map((name) => [...new Set(outputOf(name))])).toEqual([['0\n'], ['0 21\n']])
  })

  test('twelve virtual GPUs spread over all of them', async () => {
    const { stdout } = await bareProject().cli(
      ['launch', '--gpus=12', listDevices()],
      listedGpus(8),
    )
    expect(
      seenIn(stdout)
        .map((name) => name.at(-1))
        .join(''),
    ).toBe('112334556778')
  })
})

describe.runIf(backend === 'host').concurrent('MIG instances', () => {
  const split = (cards, instances) => ({ ...listedGpus(cards), LISTED_INSTANCES: `${instances}` })
  const script = '"$0"; echo ${NCCL_HOSTID:-none} $NCCL_NET'

  test('are taken from different cards, if there are enough', async () => {
    const [output] = (await launchScripts({ a: [2, script] }, split(2, 3)))('a')
    expect([seenIn(output), lastLine(output)]).toEqual([['MIG-11', 'MIG-12'], 'none'])
  })

  test("of one card pose as nodes, even under 'p2p', and two worlds have their own", async () => {
    const asked = { virtualGpus: true }
    const outputOf = await launchScripts(
      {
        a: [2, `${meet('a', 'b')} ${script}`, asked],
        b: [2, `${meet('b', 'a')} ${script}`, asked],
      },
      split(1, 4),
      "{ sharing: 'p2p' }",
    )
    expect(['a', 'b'].map((name) => `${seenIn(outputOf(name)[0])}`).sort()).toEqual([
      'MIG-11,MIG-21',
      'MIG-31,MIG-41',
    ])
    const [first, second] = outputOf('a').map(lastLine)
    expect([first, second]).toEqual([
      expect.stringMatching(/rank-0 Socket$/),
      expect.stringMatching(/rank-1 Socket$/),
    ])
  })

  test("of one card are refused by sharing: 'never'", async () => {
    const env = { ...split(1, 4), VITEST_NCCL_SHARING: 'never' }
    expect((await bareProject().cli(['launch', '--gpus=2', 'true'], env)).stderr).toContain(
      '1 is visible, since NCCL counts the MIG instances of a card as one',
    )
  })
})

describe.runIf(backend === 'host').concurrent('exclusive mode', () => {
  const exclusive = (project, cards) => ({ ...listedGpus(cards), LISTED_EXCLUSIVE: project.root })
  const REFUSAL = /2 ranks cannot share GPU-01\S+: its compute mode is EXCLUSIVE_PROCESS/

  test('ranks that would share are refused with the cause, unless MPS serves them', async () => {
    const project = new Project(undefined, { options: "{ backend: 'nccl', library: '/nowhere' }" })
    project.write('a.test.ts', "import { healthy } from './helpers.ts'\nhealthy('a')")
    const env = { ...exclusive(project, 1), CUDA_MPS_PIPE_DIRECTORY: project.path('mps') }
    expect((await project.run([], env)).test('a').messages[0]).toMatch(REFUSAL)
    expect(await project.cli(['doctor'], env)).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(REFUSAL),
    })
    project.write('mps/control', '')
    expect((await project.run([], env)).test('a').messages[0]).toContain('No usable NCCL library')
  })

  test('a program that opens the GPU once runs, and one that is shut out is told why', async () => {
    const project = bareProject()
    const launch = (...more) =>
      project.cli(['launch', '--gpus=2', listDevices(), ...more], exclusive(project, 1))
    expect((await launch()).status).toBe(0)
    expect(readReport(project.path('.vitest-nccl')).worlds[0].gpus).toMatchObject([
      { isExclusive: true },
    ])
    expect((await launch(listDevices())).stderr).toMatch(
      /error 46\n.*compute mode is EXCLUSIVE_PROCESS.*launch from a file that does not/s,
    )
  })
})
