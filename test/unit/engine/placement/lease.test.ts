import { spawn } from 'node:child_process'
import { once } from 'node:events'
import {
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest'
import { GpuLease } from '../../../../src/engine/placement/lease.ts'
import { repository } from '../../../support/native.ts'

const addonPath = join(repository, 'build', `linux-${process.arch}`, 'addon.node')
const claim = (count, announce = () => {}) => ({
  addonPath,
  candidates: ['a', 'b'],
  count,
  file: 'x.test.ts',
  announce,
})
let folder

beforeEach(() => {
  const parent = mkdtempSync(join(tmpdir(), 'nccl-lease-'))
  folder = join(parent, 'leases')
  vi.stubEnv('VITEST_NCCL_LEASE_DIR', folder)
  return () => rmSync(parent, { recursive: true })
})

function newLease() {
  const lease = new GpuLease()
  onTestFinished(() => lease.release())
  return lease
}

/** Resolves once the other process holds the GPUs or has said that it waits for them. */
async function otherRun(count) {
  const source = `import { GpuLease } from '${join(repository, 'dist/src/engine/placement/lease.js')}'
    setInterval(() => {}, 1000)
    console.log(await new GpuLease().acquire({ ...${JSON.stringify(claim(count))}, announce: console.log }))`
  const child = spawn(process.execPath, ['--input-type=module', '-e', source], {
    stdio: ['ignore', 'pipe', 'inherit'],
  })
  onTestFinished(() => child.kill('SIGKILL'))
  await once(child.stdout, 'data')
  return child
}

test('worlds hold different GPUs at once, and a large one is not overtaken', async () => {
  const [first, large, late] = [newLease(), newLease(), newLease()]
  const order = []
  expect(await first.acquire(claim(1))).toEqual(['a'])
  const turns = [large.acquire(claim(2)), late.acquire(claim(1))].map((turn) =>
    turn.then((gpus) => order.push(gpus)),
  )
  first.release()
  await turns[0]
  expect(order).toEqual([['a', 'b']])
  large.release()
  await turns[1]
  expect([order[1], await newLease().acquire(claim(1))]).toEqual([['a'], ['b']])
})

test('a world that gives up while waiting is passed over', async () => {
  const [first, quitter] = [newLease(), newLease()]
  await first.acquire(claim(1))
  void quitter.acquire(claim(2))
  const turn = newLease().acquire(claim(1))
  quitter.release()
  expect(await turn).toEqual(['b'])
})

test('a waiting run says whom it waits for, and a killed holder frees its GPUs', async () => {
  const holder = await otherRun(2)
  const said = []
  const turn = newLease().acquire(claim(1, (message) => said.push(message)))
  expect(said).toEqual([
    expect.stringMatching(
      `^x.test.ts is waiting for 1 GPU, held by .+'s run in .+ \\(pid ${holder.pid}, x.test.ts\\)$`,
    ),
  ])
  holder.kill('SIGKILL')
  expect(await turn).toEqual(['a'])
})

test('a holder learns that another run waits, and a suspended waiter blocks nobody', async () => {
  const lease = newLease()
  await lease.acquire(claim(1))
  expect(lease.isWantedElsewhere()).toBe(false)
  const waiter = await otherRun(2)
  expect(lease.isWantedElsewhere()).toBe(true)
  waiter.kill('SIGSTOP')
  await vi.waitUntil(() => /\) T /.test(readFileSync(`/proc/${waiter.pid}/stat`, 'utf8')), 30_000)
  utimesSync(
    join(
      folder,
      readdirSync(folder).find((name) => name.endsWith('.ticket')),
    ),
    0,
    0,
  )
  expect(await newLease().acquire(claim(1))).toEqual(['b'])
})

test('every user can use the folder, and a link in it is not written through', async () => {
  await newLease().acquire(claim(1))
  expect([folder, join(folder, 'a.lock')].map((path) => statSync(path).mode & 0o7777)).toEqual([
    0o1777, 0o666,
  ])
  const precious = join(folder, '..', 'precious')
  writeFileSync(precious, 'mine')
  symlinkSync(precious, join(folder, 'b.lock'))
  await expect(newLease().acquire(claim(1))).rejects.toThrow(
    /cannot be used: ELOOP.*Set VITEST_NCCL_LEASE_DIR/,
  )
  expect(readFileSync(precious, 'utf8')).toBe('mine')
})
