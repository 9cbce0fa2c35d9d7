// Copied beside every project's files.
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, rank, test, worldSize } from 'vitest-pool-nccl/fixtures'

export const faults = createRequire(import.meta.url)(process.env.FAULTS)

export const never = () => new Promise(() => {})

/** Follows a fault: the world must work, and the pid tells whether the ranks were replaced. */
export function healthy(name = 'next') {
  test(name, async ({ world, device, task }) => {
    await expect(await world.allReduce(device.full(8, 1))).toHaveValues(worldSize)
    task.meta.pid = process.pid
  })
}

/** True once for each name on this rank, however often the ranks restart. */
export function isFirstTime(name) {
  const mark = `seen-${name}-${rank}`
  const isFirst = !existsSync(mark)
  writeFileSync(mark, '')
  return isFirst
}

export async function until(condition) {
  while (!condition()) await sleep(5)
}

export const isStopped = (pid) => /\) T /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'))

/** The parent of this rank's reaper. */
export const agentPid = () =>
  Number(readFileSync(`/proc/${process.ppid}/stat`, 'utf8').split(') ')[1].split(' ')[1])
