// FIXED_NCCL names NCCL 2.32.3 or later. The library that the search finds must be 2.28.3 or 2.28.9.
import { realpathSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { repository } from '../support/native.ts'
import { Project } from '../support/project.ts'
import { canRun } from '../support/python.ts'

const { FIXED_NCCL } = process.env
if (!FIXED_NCCL)
  console.warn('FIXED_NCCL is not set, so the tests that need two releases are left out.')
const hasPyTorch = canRun('PyTorch', 'torch', 'pytest')

const HEAD = "import { expect, test } from 'vitest-pool-nccl/fixtures'\n"
const record = (project, name, env, args = []) =>
  project.run(args, { VITEST_NCCL_LIBRARY: '', ...env, VITEST_NCCL_OUTPUT_DIR: name })
const cli = (project, ...args) => project.cli(args, { VITEST_NCCL_LIBRARY: '' })

describe.concurrent('on a GPU', () => {
  test.runIf(FIXED_NCCL)(
    'bisect blames the library for the single-rank bfloat16 average',
    async () => {
      const project = new Project(undefined, { options: '{ worldSize: 1 }' }).write(
        'a.test.ts',
        `${HEAD}test('averages', async ({ solo, device }) => {
         const out = device.zeros(262_152, 'bfloat16')
         await expect(await solo.allReduce(device.full(out.length, 1, 'bfloat16'), { op: 'avg', out })).toHaveValues(1)
       })`,
      )
      await record(project, 'good', { VITEST_NCCL_LIBRARY: FIXED_NCCL })
      const bad = await record(project, 'bad', { NCCL_BUFFSIZE: '1048576' })
      expect(bad.test('averages').messages[0]).toContain('8 of 262152 bfloat16 elements are wrong')
      const { stdout, stderr } = await cli(
        project,
        'bisect',
        'good',
        'bad',
        '--library',
        FIXED_NCCL,
        '--runs=2',
      )
      expect(stdout, stderr).toMatch(
        /This alone turns green to red:\n {4}library +2\.3\d.* → 2\.28\.\d .*\n$/,
      )
      expect(stderr).toContain('NCCL_BUFFSIZE')
    },
  )

  test('two runs started at once take turns, and both pass', async () => {
    const project = new Project().write(
      'a.test.ts',
      `${HEAD}import { existsSync, mkdirSync, rmdirSync } from 'node:fs'
       import { until } from './helpers.ts'
       test('alone', { timeout: 100_000 }, async ({ world, device }) => {
         if (world.rank === 0) mkdirSync('in-use')
         await until(() => existsSync('go'))
         await expect(await world.allReduce(device.full(8, 1))).toHaveValues(2)
         if (world.rank === 0) rmdirSync('in-use')
       })`,
    )
    const runs = [project.begin(), project.begin()]
    await Promise.any(runs.map((run) => run.printed(/is waiting for 1 GPU, held by .*pid \d+/)))
    project.write('go', '')
    expect(await Promise.all(runs.map(({ done }) => done))).toMatchObject([
      { status: 0 },
      { status: 0 },
    ])
  })

  test.runIf(hasPyTorch)(
    "the example's subgroup turns red under DETAIL, and diff and bisect say so",
    async () => {
      const project = new Project(join(repository, 'examples', 'pytorch'))
      const only = ['-t', 'ProcessGroupNCCL']
      const [good, bad] = await Promise.all([
        record(project, 'good', { VITEST_NCCL_LEASE_DIR: 'other-leases' }, only),
        record(project, 'bad', { TORCH_DISTRIBUTED_DEBUG: 'DETAIL' }, only),
      ])
      expect([good.status, good.tests[0].state, bad.status], good.stderr).toEqual([0, 'passed', 1])
      expect(bad.tests[0].messages[0]).toMatch(
        /backed by '[\w.]+_ProcessGroupWrapper', which wraps '[\w.]+ProcessGroupNCCL'/,
      )
      expect(bad.tests[0].output).toContain('get_backend() says nccl')
      expect((await cli(project, 'diff', 'good', 'bad')).stdout).toMatch(
        /pass → fail.*TORCH_DISTRIBUTED_DEBUG +\(not set\) → DETAIL.*backend of group .*ProcessGroupNCCL → \S+_ProcessGroupWrapper, wrapping/s,
      )
      const { stdout, stderr } = await cli(project, 'bisect', 'good', 'bad', '--runs=1')
      const [lastTrial] = readReport(project.path('.vitest-nccl/bisect')).tests
      expect(stdout, `${stderr}${JSON.stringify(lastTrial.errors)}`).toMatch(
        /This alone turns green to red:\n {4}variable TORCH_DISTRIBUTED_DEBUG /,
      )
    },
  )

  test.runIf(hasPyTorch && FIXED_NCCL)(
    'PyTorch runs on the library that the project names',
    async () => {
      const project = new Project().write(
        'a.test.ts',
        `${HEAD}test('a', async ({ launch, task }) => {
         const cwd = '${join(repository, 'examples', 'pytorch')}'
         const { library, torch, stdout } = await launch(['python3', 'train.py'], { cwd, env: { NCCL_DEBUG: 'VERSION' } })
         Object.assign(task.meta, { library, torch, stdout })
       })`,
      )
      const { meta, messages } = (
        await record(project, 'out', { VITEST_NCCL_LIBRARY: FIXED_NCCL })
      ).test('a')
      expect(messages).toEqual([])
      expect(meta.library.path).toContain(realpathSync(FIXED_NCCL))
      expect(meta.stdout).toContain(`NCCL version ${meta.library.version}`)
      expect(meta.torch.builtWithNccl).not.toBe(meta.library.version)
    },
  )
})
