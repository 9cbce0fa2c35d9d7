import { WorldLease } from '../../engine/placement/world-lease.ts'
import { RanksLostError } from '../../engine/world/ranks-lost.ts'
import { planWorld, type WorldPlan, type WorldRequest } from '../../engine/world/world-plan.ts'
import type { WorldSize } from '../../shared/options/types.ts'
import type { Verdict } from '../../shared/protocol/verdicts.ts'
import { type FileJob, FileRun } from './file-run.ts'
import type { WorldListener } from './handlers.ts'
import type { RunnerSetting } from './node-ranks.ts'
import { World } from './world.ts'

/** The messages of Vitest's worker protocol. They are opaque here: parent/vitest/ builds them. */
export interface WorkerScript {
  start(rank: number, env: NodeJS.ProcessEnv): unknown
  run: unknown
  stop: unknown
}

export interface FileRequest
  extends Pick<
    FileJob,
    'file' | 'observer' | 'allowance' | 'races' | 'onVitestMessage' | 'select'
  > {
  prepare(): Promise<{ request: WorldRequest; runner: RunnerSetting; size: WorldSize }>
  script: WorkerScript
  /** Whether the ranks may serve another file afterwards. */
  keepRanks: boolean
  /** Kept ranks serve only a file that would have started them alike. */
  startKey: string
}

interface CurrentRanks {
  world: World
  kind: string
  stopMessage: unknown
  hasStarted: boolean
}

function capacityOf({ machines }: WorldPlan): number {
  return Math.min(
    ...machines.map(({ assignment: { candidates, count } }) =>
      Math.floor(candidates.length / count),
    ),
  )
}

/** Runs files one after another, keeping a set of ranks between them where that is allowed. */
export class Supervisor {
  isKilled = false
  /** The world's ranks are from an earlier run, and files may have changed since. */
  isStale = false

  readonly #onPlanned: (capacity: number) => void
  #lease = new WorldLease()
  #current: CurrentRanks | undefined
  #run: FileRun | undefined

  /** `onPlanned` hears how many worlds like each new one could hold GPUs at once. */
  constructor(onPlanned: (capacity: number) => void = () => {}) {
    this.#onPlanned = onPlanned
  }

  async runFile(job: FileRequest): Promise<void> {
    // Ranks that died or froze while they rested did so in no test.
    if (this.isStale && !(await this.#current?.world.processes.isResponsive()))
      await this.#killAll()
    this.#run = new FileRun({
      ...job,
      startRanks: (listener, restarts) => this.#startRanks(job, listener, restarts),
      begin: (world) => this.#begin(world, job.script.run),
      // Kept ranks would hold their GPUs for the whole run.
      finish: async (world, onFailure) => {
        if (!job.keepRanks || (await this.isInTheWay())) await this.#shutDown(world, onFailure)
      },
    })
    if (this.isKilled) this.#run.cancel()
    await this.#run.run()
    this.#run = undefined
    if (this.#current?.world.processes.lostError) this.#forgetRanks()
  }

  isInTheWay(): Promise<boolean> {
    return this.#lease.isWantedElsewhere()
  }

  /** Output that came through Vitest's own console, and not through a pipe. */
  addOutput(...output: Parameters<FileRun['onLines']>): void {
    this.#run?.onLines(...output)
  }

  /** `message` tells the ranks to stop a running test. */
  cancel(message: unknown): void {
    if (this.#run?.cancel()) this.#current?.world.tellVitest(() => message)
  }

  /** Stops any ranks that were kept. Resolves to what went wrong in doing so. */
  async stop(): Promise<Verdict[]> {
    const world = this.#current?.world
    const failures: Verdict[] = []
    if (!world) return failures
    try {
      await this.#shutDown(world, (verdict) => failures.push(verdict))
    } catch (error) {
      if (!(error instanceof RanksLostError)) throw error
      failures.push(world.round.judge(await world.killAll()))
    } finally {
      this.#forgetRanks()
    }
    return failures
  }

  async kill(): Promise<void> {
    this.isKilled = true
    this.#run?.cancel()
    await this.#killAll()
  }

  async #startRanks(job: FileRequest, listener: WorldListener, restarts: number): Promise<World> {
    const { request, runner, size } = await job.prepare()
    const kept = restarts === 0 ? this.#current : undefined
    const kind = `${size} ${request.isListing} ${job.startKey}`
    const wasStale = this.isStale
    this.isStale = false
    if (kept) kept.world.listener = listener
    if (kept?.kind === kind) {
      if (wasStale) kept.world.forgetModules()
      return kept.world
    }
    const [failure] = kept ? await this.stop() : []
    if (failure)
      throw new Error(
        `The ranks of the previous file failed as they stopped: ${failure.errors[0]?.message}`,
      )

    const plan = await planWorld(request, size)
    const world = new World(plan, runner, this.#lease, listener, restarts)
    this.#onPlanned(capacityOf(plan))
    this.#current = { world, kind, stopMessage: job.script.stop, hasStarted: false }
    if (this.isKilled) world.processes.markLost(new RanksLostError([], { isFinal: true }))
    world.tellVitest((rank) => job.script.start(rank, plan.environments[rank]?.env ?? {}))
    return world
  }

  async #begin(world: World, runMessage: unknown): Promise<void> {
    if (this.#current?.hasStarted === false) {
      const { errors, cause } = await world.endRound((round) => round.judge())
      if (cause) throw new Error(errors.map(({ message }) => message).join('\n'))
      this.#current.hasStarted = true
    }
    await world.release({ state: 'pass' }, 'the import of the file', { needsGroups: false })
    world.tellVitest(() => runMessage)
  }

  async #shutDown(world: World, onFailure: (verdict: Verdict) => void): Promise<void> {
    await world.release({ state: 'pass' }, 'its shutdown', { needsGroups: false })
    world.tellVitest(() => this.#current?.stopMessage)
    const verdict = await world.endRound((round) => round.judge())
    if (verdict.state === 'fail') onFailure(verdict)
    await world.askToExit()
    await world.killAll()
  }

  async #killAll(): Promise<void> {
    await this.#current?.world.killAll()
    this.#forgetRanks()
  }

  #forgetRanks(): void {
    this.#current = undefined
    this.#lease.release()
    this.#lease = new WorldLease()
  }
}
