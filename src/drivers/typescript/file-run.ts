import { tmpdir } from 'node:os'
import { CANCELLED, FileResults } from '../../engine/schedule/file-results.ts'
import type { FileObserver } from '../../engine/schedule/observer.ts'
import { OutputBudget, type RunAllowance } from '../../engine/schedule/output-budget.ts'
import {
  CANNOT_START,
  NODE_LOST,
  RestartPolicy,
  TOO_MANY_RESTARTS,
} from '../../engine/schedule/restart-policy.ts'
import type { RaceSetting } from '../../engine/verdicts/races.ts'
import { amend, verdictOf } from '../../engine/verdicts/verdict.ts'
import { addLiveWorld, type LiveWorld } from '../../engine/world/live-worlds.ts'
import { RanksLostError, setupFault } from '../../engine/world/ranks-lost.ts'
import { maskText } from '../../shared/known-secrets.ts'
import type { Stream } from '../../shared/process/process-tree.ts'
import { TemporaryFolder } from '../../shared/process/temporary-folder.ts'
import type { HookName } from '../../shared/protocol/messages/lifecycle.ts'
import type { ProgramRecord } from '../../shared/protocol/programs.ts'
import type { WhyNotRun } from '../../shared/protocol/states.ts'
import type { Fault, TaskShape, Verdict } from '../../shared/protocol/verdicts.ts'
import { firstLine, messageOf } from '../../shared/text.ts'
import type { WorldListener } from './handlers.ts'
import { Lockstep } from './lockstep.ts'
import type { World } from './world.ts'

export interface FileJob {
  /** The file as a task, before anything in it is known. */
  file: TaskShape
  observer: FileObserver
  allowance: RunAllowance
  races: RaceSetting
  onVitestMessage: WorldListener['onVitestMessage']
  /** Marks the tasks that have no part in this run. */
  select: (tasks: TaskShape[]) => TaskShape[]
  /** Resolves to ranks that have been spawned, or kept from an earlier file, and are idle. */
  startRanks(listener: WorldListener, restarts: number): Promise<World>
  begin(world: World): Promise<void>
  /** The ranks have finished the file, and may be kept or stopped. */
  finish(world: World, onFailure: (verdict: Verdict) => void): Promise<void>
}

/** The file goes no further. `why` is for the tests that did not run. */
interface Stop {
  why?: WhyNotRun
}

/** One file's run, on as many sets of ranks as it takes. */
export class FileRun implements WorldListener {
  readonly onVitestMessage: WorldListener['onVitestMessage']

  readonly #job: FileJob
  readonly #results: FileResults
  readonly #lockstep: Lockstep
  readonly #budget: OutputBudget
  readonly #policy = new RestartPolicy()
  /** The folder outlasts a restart of the ranks. */
  readonly #sharedDir = new TemporaryFolder('vitest-nccl-shared-')
  #world: World | undefined
  /** Fresh ranks, which start while the lost ones die: a GPU is slow to let a process go. */
  #nextWorld: Promise<World> | undefined
  #hook: { task: TaskShape; name: HookName } | undefined
  #restarts = 0

  constructor(job: FileJob) {
    this.#job = job
    this.onVitestMessage = job.onVitestMessage
    this.#results = new FileResults(job.file, job.observer, job.races)
    this.#lockstep = new Lockstep(this.#results, job.observer, job.select)
    this.#budget = new OutputBudget(job.allowance)
  }

  /** Never rejects: whatever happens, the file is finished with a verdict for every task. */
  async run(): Promise<void> {
    let why: WhyNotRun | undefined
    try {
      why = await this.#runUntilDone()
    } catch (error) {
      await this.#world?.killAll()
      this.#failFile(setupFault(messageOf(error)))
    }
    await (await this.#nextWorld?.catch(() => undefined))?.killAll()
    this.#sharedDir.remove()
    this.#results.close(why ?? (this.#lockstep.isCancelled ? CANCELLED : undefined))
    await this.#job.observer.flushed()
  }

  /** Returns whether a test is running, which its ranks must then be told to stop. */
  cancel(): boolean {
    const world = this.#world
    const isInTest = this.#results.current.type === 'test'
    this.#lockstep.isCancelled = true
    if (world?.isStarting) world.processes.markLost(new RanksLostError([], { isFinal: true }))
    else if (isInTest) world?.cancelCalls()
    return isInTest
  }

  /** `origin` is the stack that `printConsoleTrace` asks for. */
  onLines(source: number | string, stream: Stream, lines: string, origin?: string): void {
    const text = maskText(lines)
    const task = this.#results.current
    const admitted = this.#budget.admit(task.id, source, text)
    if (admitted) this.#job.observer.output(task, source, stream, admitted, origin)
  }

  onHook(name: HookName | undefined): void {
    if (name === this.#hook?.name) return
    if (this.#hook) this.#job.observer.hook(this.#hook.task, this.#hook.name, 'end')
    this.#hook = name && { task: this.#results.current, name }
    if (this.#hook) this.#job.observer.hook(this.#hook.task, this.#hook.name, 'start')
  }

  onProgram(record: ProgramRecord): void {
    this.#results.addProgram(record)
  }

  sharedDir(): string {
    return this.#sharedDir.under(this.#world?.plan.sharedFolder ?? tmpdir())
  }

  /** Resolves to the reason why some tests were not run, if there is one. */
  async #runUntilDone(): Promise<WhyNotRun | undefined> {
    for (; !this.#lockstep.isCancelled; this.#restarts++) {
      const needsBackend = (this.#world?.facts.ranks.length ?? 0) > 0
      const world = await (this.#nextWorld ?? this.#job.startRanks(this, this.#restarts))
      this.#nextWorld = undefined
      const { completedAttempts } = this.#lockstep
      this.#world = world
      this.#lockstep.isPastCollection = false
      this.#job.observer.worldStarted(world.facts)
      const leaveList = addLiveWorld(this.#describeLive(world))
      if (needsBackend) world.warmUp()
      try {
        await this.#job.begin(world)
        await this.#lockstep.drive(world)
        await this.#job.finish(world, (failure) => this.#results.failFile(failure))
        return undefined
      } catch (error) {
        if (!(error instanceof RanksLostError)) throw error
        world.processes.markLost(error)
        this.#startNextWorld(world)
        const stop = await this.#recordFailure(
          world,
          this.#lockstep.completedAttempts > completedAttempts,
        )
        if (stop) return stop.why
      } finally {
        leaveList()
      }
    }
    return undefined
  }

  #describeLive(world: World): LiveWorld {
    const { plan, launches } = world
    const results = this.#results
    return {
      plan,
      get running() {
        return { file: plan.purpose, name: results.currentName, startTime: world.round.startTime }
      },
      locate: (isToBeStopped) => launches.locate(isToBeStopped) ?? world.round.timeouts.locate(),
    }
  }

  #startNextWorld({ plan, processes: { lostError, hasLostNode }, isStarting }: World): void {
    const { isCancelled, isPastCollection } = this.#lockstep
    if (isCancelled || !isPastCollection || !this.#results.hasOtherTests) return
    if (plan.isDebugging || lostError?.isFinal || isStarting || hasLostNode) return
    this.#nextWorld = this.#job.startRanks(this, this.#restarts + 1)
    this.#nextWorld.catch(() => {})
  }

  /** Fails what the lost ranks were running. Resolves to nothing if fresh ranks should go on. */
  async #recordFailure(world: World, hasCompletedAttempt: boolean): Promise<Stop | undefined> {
    const { isCancelled, isPastCollection, tasks } = this.#lockstep
    const faults = await world.killAll()
    this.onHook(undefined)
    const judged = world.round.judge(faults, { isCancelled })
    const hasDied = faults.some(({ kind }) => kind === 'crash' || kind === 'exit')
    const isFinal = world.processes.lostError?.isFinal === true
    const verdict = hasDied || isFinal ? judged : amend(judged, 'The ranks were killed.')
    const reason = this.#policy.decide({
      hasDied,
      isFinal,
      hasCompletedAttempt,
      hasLostNode: world.processes.hasLostNode,
      wasStarting: world.isStarting || !isPastCollection,
    })
    const isRecorded = (judged.isFault || isCancelled) && reason !== 'died twice'
    this.#results.interrupt(isRecorded ? verdict : undefined, world.round.startTime)
    await this.#job.observer.flushed()
    if (this.#lockstep.isCancelled) return {}
    const isDone = tasks !== undefined && !this.#results.hasWork
    switch (reason) {
      case 'node lost':
        return { why: NODE_LOST }
      case 'died twice': {
        const again = `fresh ranks died while starting too. ${firstLine(verdict.errors[0]?.message ?? '')}`
        if (!tasks) this.#results.amendFileFailure(`Then ${again}`)
        return { why: { code: 'cannotStart', reason: again } }
      }
      case 'cannot start':
        return { why: CANNOT_START }
      case 'too many restarts':
        if (isDone) return {}
        this.#failFile(TOO_MANY_RESTARTS.fault)
        return { why: TOO_MANY_RESTARTS.why }
      case undefined:
        return isDone ? {} : undefined
    }
  }

  #failFile(fault: Fault): void {
    this.#results.failFile(verdictOf(fault))
  }
}
