import { tmpdir } from 'node:os'
import type { Stream } from '../../shared/process/process-tree.ts'
import { TemporaryFolder } from '../../shared/process/temporary-folder.ts'
import type { HookName } from '../../shared/protocol/messages.ts'
import type { Fault, TaskShape, Verdict } from '../../shared/protocol/verdicts.ts'
import { firstLine, messageOf } from '../../shared/text.ts'
import { amend, mergeOutcomes } from '../verdicts/verdict.ts'
import { RanksLostError, setupFault } from '../world/ranks-lost.ts'
import type { World, WorldListener } from '../world/world.ts'
import { FileResults } from './file-results.ts'
import { Lockstep } from './lockstep.ts'
import type { FileObserver } from './observer.ts'
import { OutputBudget, type RunAllowance } from './output-budget.ts'

/** Restarts in a row, with no test attempt ending soundly in between, before a file is given up. */
export const MOST_RESTARTS = 20

export interface FileJob {
  /** The file as a task, before anything in it is known. */
  file: TaskShape
  observer: FileObserver
  allowance: RunAllowance
  onVitestMessage: WorldListener['onVitestMessage']
  /** Marks the tasks that have no part in this run. */
  select: (tasks: TaskShape[]) => TaskShape[]
  /** Resolves to ranks that have been spawned, or kept from an earlier file, and are idle. */
  startRanks(listener: WorldListener, restarts: number): Promise<World>
  begin(world: World): Promise<void>
  /** The ranks have finished the file, and may be kept or stopped. Resolves to a failure, if any. */
  dismiss(world: World): Promise<Verdict | undefined>
}

/** The file goes no further. `note` says why, on the tests that did not run. */
interface Stop {
  note?: string
}

/** One file's run, on as many sets of ranks as it takes. */
export class FileRun implements WorldListener {
  readonly onVitestMessage: WorldListener['onVitestMessage']

  readonly #job: FileJob
  readonly #results: FileResults
  readonly #lockstep: Lockstep
  readonly #budget: OutputBudget
  /** It outlasts a restart of the ranks. */
  readonly #sharedDir = new TemporaryFolder('vitest-nccl-shared-')
  #world: World | undefined
  /** Fresh ranks, which start while the lost ones die: a GPU is slow to let a process go. */
  #nextWorld: Promise<World> | undefined
  #hook: { task: TaskShape; name: HookName } | undefined
  #restarts = 0
  #restartsInARow = 0
  #hasDiedStarting = false

  constructor(job: FileJob) {
    this.#job = job
    this.onVitestMessage = job.onVitestMessage
    this.#results = new FileResults(job.file, job.observer)
    this.#lockstep = new Lockstep(this.#results, job.observer, job.select)
    this.#budget = new OutputBudget(job.allowance)
  }

  /** Never rejects: whatever happens, the file is finished with a verdict for every task. */
  async run(): Promise<void> {
    let note: string | undefined
    try {
      note = await this.#runUntilDone()
    } catch (error) {
      await this.#world?.killAll()
      this.#failFile(setupFault(messageOf(error)))
    }
    await (await this.#nextWorld?.catch(() => undefined))?.killAll()
    this.#sharedDir.remove()
    this.#results.close(note)
    await this.#job.observer.flushed()
  }

  /** Returns whether a test is running, which its ranks must then be told to stop. */
  cancel(): boolean {
    const world = this.#world
    const isInTest = this.#results.current.type === 'test'
    this.#lockstep.isCancelled = true
    if (world?.isStarting) world.markLost(new RanksLostError([], { isFinal: true }))
    else if (isInTest) world?.cancelCalls()
    return isInTest
  }

  /** `origin` is the stack that `printConsoleTrace` asks for. */
  onLines(rank: number, stream: Stream, text: string, origin?: string): void {
    const task = this.#results.current
    const admitted = this.#budget.admit(task.id, rank, text)
    if (admitted) this.#job.observer.output(task, rank, stream, admitted, origin)
  }

  onHook(name: HookName | undefined): void {
    if (name === this.#hook?.name) return
    if (this.#hook) this.#job.observer.hook(this.#hook.task, this.#hook.name, 'end')
    this.#hook = name && { task: this.#results.current, name }
    if (this.#hook) this.#job.observer.hook(this.#hook.task, this.#hook.name, 'start')
  }

  sharedDir(): string {
    return this.#sharedDir.under(this.#world?.plan.sharedFolder ?? tmpdir())
  }

  /** Resolves to the reason why some tests were not run, if there is one. */
  async #runUntilDone(): Promise<string | undefined> {
    for (; !this.#lockstep.isCancelled; this.#restarts++) {
      const needsBackend = (this.#world?.facts.ranks.length ?? 0) > 0
      const world = await (this.#nextWorld ?? this.#job.startRanks(this, this.#restarts))
      this.#nextWorld = undefined
      const { completedAttempts } = this.#lockstep
      this.#world = world
      this.#lockstep.isPastCollection = false
      this.#job.observer.worldStarted(world.facts)
      if (needsBackend) world.warmUp()
      try {
        await this.#job.begin(world)
        await this.#lockstep.drive(world)
        const failure = await this.#job.dismiss(world)
        if (failure) this.#results.failFile(failure)
        return undefined
      } catch (error) {
        if (!(error instanceof RanksLostError)) throw error
        world.markLost(error)
        this.#restartsInARow =
          this.#lockstep.completedAttempts > completedAttempts ? 0 : this.#restartsInARow + 1
        this.#startNextWorld(world)
        const stop = await this.#recordFailure(world)
        if (stop) return stop.note
      }
    }
    return undefined
  }

  #startNextWorld({ plan, lostError, isStarting, hasLostNode }: World): void {
    const { isCancelled, isPastCollection } = this.#lockstep
    if (isCancelled || !isPastCollection || !this.#results.hasOtherTests) return
    if (plan.isDebugging || lostError?.isFinal || isStarting || hasLostNode) return
    this.#nextWorld = this.#job.startRanks(this, this.#restarts + 1)
    this.#nextWorld.catch(() => {})
  }

  /** Charges the loss to what was running. Resolves to nothing if fresh ranks should go on. */
  async #recordFailure(world: World): Promise<Stop | undefined> {
    const { isCancelled, isPastCollection, tasks } = this.#lockstep
    const faults = await world.killAll()
    this.onHook(undefined)
    const judged = world.judge(faults, { isCancelled })
    const hasDied = faults.some(({ kind }) => kind === 'crash' || kind === 'exit')
    const isFinal = world.lostError?.isFinal === true
    const verdict = hasDied || isFinal ? judged : amend(judged, 'The ranks were killed.')

    // A death while starting may be chance, so it gets one more try. Anything else would recur.
    const wasStarting = world.isStarting || !isPastCollection
    const isSecondDeath = wasStarting && hasDied && this.#hasDiedStarting && !world.hasLostNode
    this.#hasDiedStarting = wasStarting && hasDied
    const isCharged = (judged.isFault || isCancelled) && !isSecondDeath
    this.#results.interrupt(isCharged ? verdict : undefined, world.roundStartTime)
    await this.#job.observer.flushed()

    if (this.#lockstep.isCancelled) return {}
    if (world.hasLostNode) return { note: 'not run: a node was lost' }
    if (isSecondDeath) {
      const again = `fresh ranks died while starting too. ${firstLine(verdict.errors[0]?.message ?? '')}`
      if (!tasks) this.#results.amendFileFailure(`Then ${again}`)
      return { note: `not run: ${again}` }
    }
    if (isFinal || (wasStarting && !hasDied)) return { note: 'not run: the world could not start' }
    if (tasks && !this.#results.hasWork) return {}
    if (this.#restartsInARow < MOST_RESTARTS) return undefined
    const message = `The ranks were lost ${MOST_RESTARTS} times in a row, so the rest of the file was not run.`
    this.#failFile({ kind: 'setup', ranks: [], error: { name: 'RestartLimitError', message } })
    return { note: 'not run: too many restarts' }
  }

  #failFile(fault: Fault): void {
    this.#results.failFile(mergeOutcomes({ worldSize: 0, outcomes: new Map(), faults: [fault] }))
  }
}
