// The worlds of this process that may be running something, for whoever asks where they stand.

import { maskData } from '../../shared/known-secrets.ts'
import { describeCall } from '../../shared/protocol/call-text.ts'
import { ranksOf } from '../../shared/ranks.ts'
import { blameStuck, type Stuck, tabulateStuck } from '../judge/stuck.ts'
import type { RankSnapshot, Snapshot } from '../report/snapshot.ts'
import type { Place } from '../report/types.ts'
import { describeStacks, mainStackOf } from '../watching/stacks.ts'
import type { WorldPlan } from './world-plan.ts'

export interface Running {
  /** From the project's root. Both are empty outside any file. */
  file: string
  name: string
  /** By `Date.now()`. */
  startTime: number
}

export interface LiveWorld {
  readonly plan: WorldPlan
  /** Nothing, while its ranks are idle. */
  readonly running: Running | undefined
  locate(isToBeStopped: boolean): Promise<Located>
}

export interface Located extends Stuck {
  /** What a rank that is in a call is inside. By default it is PyTorch. */
  backend?: string
  /** For ranks that are no examined programs. */
  pids?: (number | undefined)[]
}

export type PlacedSnapshot = Place & { snapshot: Snapshot }

const worlds = new Set<LiveWorld>()
/** Callers who ask at the same time get the same answer. */
const pending = new WeakMap<LiveWorld, Promise<Located>>()

/** Returns the function that takes it off the list. */
export function addLiveWorld(world: LiveWorld): () => void {
  worlds.add(world)
  return () => void worlds.delete(world)
}

export function listLiveWorlds(): LiveWorld[] {
  return [...worlds]
}

function describeRanks(
  { positions, running, pids = [] }: Located,
  { slots }: WorldPlan,
): RankSnapshot[] {
  const describe = (who: number | string): RankSnapshot => {
    const own = running.find((each) => each.who === who)
    const rank = typeof who === 'number' ? who : null
    const { wait, outside } = positions[rank ?? -1] ?? {}
    return {
      rank,
      name: rank === null ? `${who}` : `rank ${rank}`,
      pid: own?.processes[0]?.pid ?? pids[rank ?? -1] ?? null,
      node: slots[own?.owner ?? rank ?? 0]?.host.hostname || null,
      call: wait ? describeCall(wait.call) : null,
      waitsFor: outside?.awaited ?? wait?.awaited ?? [],
      stack: mainStackOf(own),
    }
  }
  const others = running.flatMap(({ who }) => (typeof who === 'string' ? who : []))
  return [...ranksOf(positions), ...new Set(others)].map(describe)
}

function locateOnce(world: LiveWorld, isToBeStopped: boolean): Promise<Located> {
  const shared = isToBeStopped ? undefined : pending.get(world)
  const located = shared ?? world.locate(isToBeStopped).finally(() => pending.delete(world))
  pending.set(world, located)
  return located
}

/** A snapshot takes under two seconds. Nothing, if the world is idle, or its ranks are lost meanwhile. */
export async function takeSnapshot(
  world: LiveWorld,
  isToBeStopped: boolean,
): Promise<PlacedSnapshot | undefined> {
  const { running, plan } = world
  const located = running && (await locateOnce(world, isToBeStopped).catch(() => undefined))
  if (!located) return undefined
  const culprits = blameStuck(located)
  const snapshot = {
    runningMs: Date.now() - running.startTime,
    culprits,
    ranks: describeRanks(located, plan),
    positions: tabulateStuck(located, located.backend).join('\n'),
    stacks: describeStacks(located.running, culprits).join('\n'),
  }
  return maskData({ project: plan.project, file: running.file, name: running.name, snapshot })
}

export async function takeSnapshots(isToBeStopped: boolean): Promise<PlacedSnapshot[]> {
  const taken = await Promise.all(
    listLiveWorlds().map((world) => takeSnapshot(world, isToBeStopped)),
  )
  return taken.flatMap((each) => each ?? [])
}
