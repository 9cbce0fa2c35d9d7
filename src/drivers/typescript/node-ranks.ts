import { totalSuspendedMs, withinAwake } from '../../engine/awake-time.ts'
import { RankProcesses, type RankProcessEvents } from '../../engine/world/rank-processes.ts'
import type { StartedRank, WorldPlan } from '../../engine/world/world-plan.ts'
import { compiledFile } from '../../shared/package.ts'
import type { ProcessSpec } from '../../shared/process/process-tree.ts'
import type { RankConfig } from '../../shared/protocol/messages/lifecycle.ts'
import type { RankMethods } from '../../shared/protocol/messages/methods.ts'

/** How long a rank has to show that its event loop still turns. */
export const PING_TIMEOUT_MS = 1000

/** What a rank needs to know to run Vitest's runner. */
export interface RunnerSetting extends Pick<RankConfig, 'vitestDist' | 'variant' | 'strictLane'> {
  execArgv: string[]
  /** The file is sure to need the GPUs, so the ranks need not wait for a test to ask. */
  preparesGpus: boolean
}

function describeProcess(plan: WorldPlan, runner: RunnerSetting, rank: number): ProcessSpec {
  const { host, env, wrap, debugger: place } = plan.started[rank] as StartedRank
  const config: RankConfig = {
    rank,
    worldSize: plan.size,
    vitestDist: runner.vitestDist,
    isDebugging: plan.isDebugging,
    binaries: host.binaries,
    debugger: place,
    address: host.isRemote ? host.address : undefined,
    checkCalls: plan.checkCalls,
    variant: runner.variant,
    strictLane: runner.strictLane,
  }
  const main = [process.execPath, ...runner.execArgv, compiledFile('src/rank/main.js')]
  return {
    reaper: host.binaries.reaper,
    command: [...wrap, ...main, JSON.stringify(config)],
    env,
    hasTerminal: place === 'here',
  }
}

/** Ranks that are Node processes. */
export class NodeRanks extends RankProcesses<RankMethods> {
  /** Each is known once its rank has said it. */
  readonly pids: number[] = []
  /** How much of the parent's suspensions each has been told of. */
  readonly #toldMs = this.ranks.map(() => totalSuspendedMs())

  constructor(plan: WorldPlan, runner: RunnerSetting, events: Omit<RankProcessEvents, 'specFor'>) {
    super(plan, { ...events, specFor: (rank) => describeProcess(plan, runner, rank) })
  }

  /** Asks them, since a rank that held a GPU takes a while to die and is reported only then. */
  isResponsive(): Promise<boolean> {
    const answers = this.guard(Promise.all(this.ranks.map((rank) => this.link(rank).ask('ping'))))
    return withinAwake(PING_TIMEOUT_MS, answers).then(Boolean, () => false)
  }

  /** Lets the ranks exit by themselves, so that profilers and wrappers can write their results. */
  async askToExit(): Promise<void> {
    this.isLeaving = true
    await this.askAll({
      ranks: this.ranks,
      label: 'its exit',
      ask: async (link, rank) => {
        link.tell('exit')
        await this.processOf(rank)?.ended
      },
    })
    this.checkAlive()
  }

  /** The rank must set its clock back before any reply lets its test end. */
  protected override send(rank: number, message: unknown): void {
    const totalMs = totalSuspendedMs()
    const untoldMs = totalMs - (this.#toldMs[rank] ?? totalMs)
    this.#toldMs[rank] = totalMs
    if (untoldMs > 0) this.link(rank).tell('parentWasSuspended', untoldMs)
    super.send(rank, message)
  }
}
