import { execFileSync, spawn } from 'node:child_process'
import { expect, onTestFinished, test, vi } from 'vitest'
import { descendantsOf, isAlive, readProc } from '../support/processes.ts'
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

const untilGone = (pids) =>
  vi.waitFor(() => expect(pids.filter(isAlive)).toEqual([]), { timeout: 2000, interval: 10 })

/** A run whose one rank has launched `script`, once that has started `count` sleeps. */
async function startSleeping(script, count) {
  const project = new Project(undefined, { options: '{ worldSize: 1 }' }).write(
    'a.test.ts',
    `import { test } from 'vitest-pool-nccl/fixtures'
     test('sleeps', { timeout: 0 }, ({ launch }) => launch(['sh', '-c', '${script} echo started; wait']))`,
  )
  const { child, printed } = project.vitest(['run', '--pool=nccl'])
  onTestFinished(() => void child.kill('SIGKILL'))
  await printed(/started/)
  const isSleep = (pid) => readProc(pid, 'comm') === 'sleep\n'
  await vi.waitFor(() => expect(descendantsOf(child.pid).filter(isSleep)).toHaveLength(count))
  const family = [child.pid, ...descendantsOf(child.pid)]
  const reapers = family.filter((pid) => readProc(pid, 'comm') === 'reaper\n')
  const named = family.filter((pid) => readProc(pid, 'cmdline').includes('vitest'))
  return { family, reapers, named, sleeps: family.filter(isSleep) }
}

/** Stopped first, none of them can react to another's death. */
function killAtOnce(pids) {
  for (const pid of pids) process.kill(pid, 'SIGSTOP')
  for (const pid of pids) {
    try {
      process.kill(pid, 'SIGKILL')
    } catch (error) {
      if (error.code !== 'ESRCH') throw error
    }
  }
}

test('SIGKILL of everything with vitest in its command line leaves nothing', async () => {
  const { family, named } = await startSleeping('sleep 300 & env -i setsid sleep 300 &', 2)
  killAtOnce(named)
  await untilGone(family)
})

test('SIGKILL of the reapers too leaves only what left its group, until the next run', async () => {
  const live = await startSleeping('setsid sleep 300 &', 1)
  const { family, named, reapers, sleeps } = await startSleeping(
    'sleep 300 & env -i sleep 300 & setsid sleep 301 &',
    3,
  )
  expect(reapers).toHaveLength(2)
  const detached = sleeps.find((pid) => readProc(pid, 'cmdline').includes('301'))
  const runOf = (pid) => /REAPER_RUN=([^\0]*)/.exec(readProc(pid, 'environ'))[1]
  const sleepIn = (run) => {
    const child = spawn('sleep', ['300'], { env: { ...process.env, REAPER_RUN: run } })
    onTestFinished(() => void child.kill())
    return child.pid
  }
  const ofAnotherMachine = sleepIn(runOf(detached).replace(/:[^:]+/, ':another-boot'))
  // A dead run's id may since have passed to a live process, which started at another time.
  const ofReusedId = sleepIn(runOf(live.sleeps[0]).replace(/\d+$/, '1'))

  killAtOnce([...named, ...reapers])
  await untilGone(family.filter((pid) => pid !== detached))
  const next = new Project(undefined, { options: '{ worldSize: 1 }' }).write(
    'a.test.ts',
    `import { test } from 'vitest'\ntest('passes', () => {})`,
  )
  expect((await next.run()).status).toBe(0)
  await untilGone([detached, ofReusedId])
  // A query of the GPU is in the family too, and ends by itself.
  const underReapers = live.reapers.flatMap((pid) => [pid, ...descendantsOf(pid)])
  const bystanders = [live.family[0], ...underReapers, ...live.sleeps, ofAnotherMachine]
  expect(bystanders.filter(isAlive)).toEqual(bystanders)
})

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
