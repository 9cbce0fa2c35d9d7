import { execFileSync, spawn } from 'node:child_process'
import { expect, onTestFinished, test, vi } from 'vitest'
import { descendantsOf, isAlive } from '../support/processes.ts'
import { backend, Project } from '../support/project.ts'

const gpuMemoryInUse = () =>
  execFileSync('nvidia-smi', ['--query-gpu=memory.used', '--format=csv,noheader,nounits'], {
    encoding: 'utf8',
  })

test.for(['SIGINT', 'SIGTERM', 'SIGKILL'])(
  'two seconds after %s of Vitest, nothing that it started is alive',
  async (signal) => {
    const bystander = spawn('sleep', ['1000'])
    onTestFinished(() => void bystander.kill())
    const memoryBefore = backend === 'nccl' && gpuMemoryInUse()
    const { child, printed, done } = new Project('lifetime', {
      options: '{ checkCalls: false }',
    }).vitest(['run', '--pool=nccl', '--reporter=verbose'])
    await printed(/stuck 0/)
    await printed(/stuck 1/)

    // Two reapers, two ranks and two orphaned sleeps, at least.
    const started = descendantsOf(child.pid)
    expect(started.length).toBeGreaterThanOrEqual(6)
    child.kill(signal)
    await vi.waitFor(() => expect(started.filter(isAlive)).toEqual([]), {
      timeout: 2000,
      interval: 10,
    })
    expect(isAlive(bystander.pid)).toBe(true)
    expect((await done).stdout).toMatch(/✓ .*decided/)
    if (memoryBefore)
      await vi.waitFor(() => expect(gpuMemoryInUse()).toBe(memoryBefore), { timeout: 2000 })
  },
)

test("a passing run leaves neither a rank's children nor its shared folder", async () => {
  const project = new Project().write(
    'a.test.ts',
    `import { spawn } from 'node:child_process'
     import { rank, test } from 'vitest-pool-nccl/fixtures'
     test('spawns', ({ task, sharedDir }) => {
       Object.assign(task.meta, { sharedDir, [rank]: spawn('sleep', ['1000'], { detached: true }).pid })
     })`,
  )
  const run = await project.run()
  const { meta } = run.test('spawns')
  expect(run.status).toBe(0)
  expect([meta[0], meta[1]].map((pid) => [typeof pid, isAlive(pid)])).toEqual(
    Array(2).fill(['number', false]),
  )
  expect(() => execFileSync('ls', [meta.sharedDir], { stdio: 'pipe' })).toThrow(/No such file/)
})

test('two runs of one project at once do not disturb each other', async () => {
  // Each waits for the other inside its test, so they are sure to overlap. One lease would forbid that.
  const project = new Project().write(
    'a.test.ts',
    `import { existsSync, writeFileSync } from 'node:fs'
     import { expect, test } from 'vitest-pool-nccl/fixtures'
     import { until } from './helpers.ts'
     test('sums its own', { timeout: 100_000 }, async ({ world, device, task }) => {
       const own = Number(process.env.OWN)
       writeFileSync(String(own), '')
       await until(() => existsSync(String(3 - own)))
       for (let round = 0; round < 20; round++) await expect(await world.allReduce(device.full(64, own))).toHaveValues(2 * own)
       task.meta.port = process.env.MASTER_PORT
     })`,
  )
  const runs = await Promise.all(
    ['1', '2'].map((own) => project.run([], { OWN: own, VITEST_NCCL_LEASE_DIR: `leases-${own}` })),
  )
  expect(runs.map(({ status }) => status)).toEqual([0, 0])
  expect(runs[0].tests[0].meta.port).not.toBe(runs[1].tests[0].meta.port)
})
