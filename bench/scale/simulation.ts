import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { type Host, localHost } from '../../src/engine/placement/host.ts'
import { WorldLease } from '../../src/engine/placement/world-lease.ts'
import { World } from '../../src/drivers/typescript/world.ts'
import { planWorld } from '../../src/engine/world/world-plan.ts'
import { binariesIn, packagedFolder } from '../../src/shared/addon/binaries.ts'
import { resolveSettings } from '../../src/shared/options/resolve.ts'
import type { ProcessEvents } from '../../src/shared/process/process-tree.ts'
import { encodeFrame, FrameReader } from '../../src/shared/protocol/frames.ts'
import { heapMib } from './heap.ts'

export interface Cost {
  cpuUsPerCall: number
  heapMib: number
}

/** A node whose ranks are all in one other process, as they would all be behind one agent. */
function simulatedHost(size: number, calls: number): Host {
  const child = spawn(
    process.execPath,
    [join(import.meta.dirname, 'simulated-ranks.mjs'), `${size}`, `${calls}`],
    { stdio: ['pipe', 'pipe', 'inherit'] },
  )
  const listeners: ProcessEvents[] = []
  const frames = new FrameReader()
  const ended = once(child, 'close').then(() => ({ how: 'killed' }) as const)
  const spawnRank: Host['spawn'] = (_, events) => {
    const rank = listeners.push(events) - 1
    if (rank === size - 1) {
      child.stdout.on('data', (chunk: Buffer) => {
        for (const [from, message] of frames.read(chunk) as [number, unknown][])
          listeners[from]?.onMessage(message)
      })
    }
    const send = (message: unknown): void => void child.stdin.write(encodeFrame([rank, message]))
    return {
      ended,
      send,
      lastOutput: [],
      crashTrace: '',
      drainOutput: async () => {},
      kill: () => void child.kill(),
      abandon: () => {},
    }
  }
  return { ...localHost(binariesIn(packagedFolder()), () => {}), spawn: spawnRank }
}

/** The real supervisor and referee, in this process, under ranks that only make calls. */
export async function simulate(size: number, calls: number): Promise<Cost> {
  // The last world is collected only once its pipes have closed.
  await sleep(200)
  heapMib()
  const before = heapMib()
  const plan = await planWorld(
    {
      settings: resolveSettings({ backend: 'host' }, {}, '.'),
      hosts: [simulatedHost(size, calls)],
      sharedFolder: undefined,
      inheritedEnv: process.env,
      isListing: false,
      isDebugging: true,
      purpose: '',
      makeLogFolder: () => '',
    },
    size,
  )
  const listener = {
    onVitestMessage: () => {},
    onLines: () => {},
    onHook: () => {},
    onProgram: () => {},
    sharedDir: () => '',
  }
  const runner = {
    execArgv: [],
    vitestDist: '',
    variant: {},
    strictLane: undefined,
    preparesGpus: false,
  }
  const world = new World(plan, runner, new WorldLease(), listener, 0)
  const runRound = async (): Promise<number> => {
    const start = process.cpuUsage()
    await world.release({ state: 'pass' }, 'the calls')
    const { trace } = await world.endRound((round) => round.judge())
    const { user, system } = process.cpuUsage(start)
    if (trace?.calls.some(({ total }) => total !== calls))
      throw new Error('Some rank did not make its calls.')
    return (user + system) / calls
  }
  await world.endRound(() => {})
  await runRound()
  const rounds = [await runRound(), await runRound(), await runRound()].sort(
    (left, right) => left - right,
  )
  const cost = { cpuUsPerCall: rounds[1] ?? Number.NaN, heapMib: heapMib() - before }
  await world.killAll()
  return cost
}
