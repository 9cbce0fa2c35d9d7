// What every kind of run does while rank 0 waits in an all-reduce, and rank 1 for the file `go`.

import { existsSync, readdirSync } from 'node:fs'
import { expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { askStatus, findRunFolders } from '../../src/engine/report/status.ts'
import { descendantsOf, isAlive, programOf } from './processes.ts'

const PATIENCE = { timeout: 60_000, interval: 100 }
// PyTorch 2.4 does not show a call's reduction.
const WAITING = /rank 0 +waiting for rank 1 in all_?[rR]educe\(4 × float32(, sum)?\) on 'world'/

const ask = async (project) => (await Promise.all(findRunFolders(project.root).map(askStatus)))[0]

/** Resolves to the snapshot, once it shows the wait. */
export async function whenStuck(project) {
  const look = async () => (await ask(project))?.running[0]?.snapshot
  await expect.poll(async () => (await look())?.positions, PATIENCE).toMatch(WAITING)
  return look()
}

/** `begin(env)` starts the run. `line` is where rank 1 is, if ranks of its kind have stacks. */
export function testStuckRuns({ begin, name, line }) {
  test('status shows who waits for whom, and the run then passes', async () => {
    const { project, done } = begin()
    await whenStuck(project)
    const [text, json] = [await project.cli(['status']), await project.cli(['status', '--json'])]
    const { running } = JSON.parse(json.stdout).runs[0]
    const { ranks, culprits } = running[0].snapshot
    for (const { rank, pid } of ranks)
      expect(programOf(pid), `rank ${rank}`).toMatch(/^(python|node)/)
    project.write('go', '')

    expect(text.status).toBe(0)
    expect(text.stdout).toContain(`${name} has been running for `)
    expect(text.stdout).toMatch(WAITING)
    expect(text.stdout).toContain(`rank 1 is pid ${project.read('pid')}`)
    expect(culprits).toEqual([1])
    expect(ranks.slice(0, 2).map(({ waitsFor }) => waitsFor)).toEqual([[1], []])
    expect(ranks[1].stack.join()).toContain(line ?? '')
    expect((await done).status).toBe(0)
    expect(await project.cli(['status'])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('No run is going in'),
    })
  })

  test.for(['SIGINT', 'SIGTERM'])('%s prints and stores the same', async (signal) => {
    const { project, child, done } = begin()
    await whenStuck(project)
    const family = descendantsOf(child.pid)
    child.kill(signal)
    const { status, stdout, stderr } = await done
    expect(status).not.toBe(0)
    expect(stdout + stderr).toContain(`${name} had been running for `)
    expect(stdout + stderr).toMatch(WAITING)
    const report = readReport(project.path('.vitest-nccl'))
    expect(report.status).toBe('interrupted')
    const [{ snapshot }] = report.unfinished.filter((each) => each.snapshot)
    expect(snapshot.positions).toMatch(WAITING)
    expect(snapshot.stacks).toContain(line ?? '')
    await expect.poll(() => family.filter(isAlive), PATIENCE).toEqual([])
  })

  test('a second signal ends the run without waiting for a rank to say where it is', async () => {
    const { project, child, done } = begin()
    const { ranks } = await whenStuck(project)
    const family = descendantsOf(child.pid)
    for (const { pid } of ranks) process.kill(pid, 'SIGSTOP')
    // Some of the signals come while the report is being written.
    const repeating = setInterval(() => child.kill('SIGINT'), 1)
    const { status } = await done.finally(() => clearInterval(repeating))
    expect(status).not.toBe(0)
    await expect.poll(() => family.filter(isAlive), PATIENCE).toEqual([])
    const [run] = readdirSync(project.path('.vitest-nccl/runs'))
    expect(readReport(project.path(`.vitest-nccl/runs/${run}`)).status).toBe('interrupted')
    expect(existsSync(project.path(`.vitest-nccl/runs/${run}/status.json`))).toBe(false)
  })

  test('a test that takes long is named in the log, with where its ranks are', async () => {
    const { project, printed, done } = begin({ VITEST_NCCL_SLOW_AFTER: '200' })
    const { stderr } = await printed(WAITING)
    expect(stderr).toContain(`${name} has been running for `)
    project.write('go', '')
    expect((await done).status).toBe(0)
  })
}

/** The ranks make calls until the file `go` exists. */
export async function askOften({ project, done }) {
  const isRunning = async () => (await ask(project))?.running.length > 0
  await expect.poll(() => existsSync(project.path('pid')), PATIENCE).toBe(true)
  for (let asked = 0; asked < 100; asked++) expect(await isRunning()).toBe(true)
  project.write('go', '')
  return done
}
