import type { WorldLease } from '../../engine/placement/world-lease.ts'
import { type Death, examineCrash } from '../../engine/verdicts/deaths.ts'
import { describeForPrograms } from '../../engine/world/gpus.ts'
import { describeWhen } from '../../engine/world/ranks-lost.ts'
import { plannedFacts, type WorldPlan } from '../../engine/world/world-plan.ts'
import { TEARDOWN } from '../../shared/protocol/calls.ts'
import type { WorldFacts } from '../../shared/protocol/facts.ts'
import type { FixtureGroup } from '../../shared/protocol/messages/backend.ts'
import type { Arrival, SyncReply } from '../../shared/protocol/messages/lifecycle.ts'
import type { Ending } from '../../shared/protocol/programs.ts'
import type { CallRecord, Fault } from '../../shared/protocol/verdicts.ts'
import { type NonEmpty, range } from '../../shared/ranks.ts'
import { Launches } from '../program/launches.ts'
import { prepareGpus, startBackend, takeGpus } from './backend-start.ts'
import { Barrier } from './barrier.ts'
import { Groups } from './communicators/groups.ts'
import { handlersFor, type Recipients, type WorldListener } from './handlers.ts'
import { NodeRanks, type RunnerSetting } from './node-ranks.ts'
import { RankLogs } from './rank-logs.ts'
import { Round } from './round.ts'
import { StepTimers } from './timeouts/step-timers.ts'

/** One set of ranks, moved forward round by round: `release` begins one, and `endRound` ends it. */
export class World implements Recipients {
  readonly plan: WorldPlan
  readonly facts: WorldFacts
  readonly processes: NodeRanks
  readonly barrier: Barrier
  readonly stepTimers: StepTimers
  readonly groups: Groups
  readonly launches: Launches
  listener: WorldListener
  readonly #lease: WorldLease
  readonly #logs: RankLogs
  /** Each rank's calls in the last round in which it made any, for a crash report. */
  readonly #earlierCalls: CallRecord[][] = []
  #round: Round
  #backendStarted: Promise<void> | undefined
  #startsPending = 0

  constructor(
    plan: WorldPlan,
    runner: RunnerSetting,
    lease: WorldLease,
    listener: WorldListener,
    restarts: number,
  ) {
    this.plan = plan
    this.facts = plannedFacts(plan, restarts)
    this.listener = listener
    this.#lease = lease
    this.#logs = new RankLogs(
      plan.logFolder,
      plan.environments.map(({ user }) => user),
      (rank, text) => this.listener.onLines(rank, 'stdout', text),
    )
    this.barrier = new Barrier(plan.started.length)
    this.stepTimers = new StepTimers(plan, {
      isWaiting: (rank) => this.round.waits().some((wait) => wait.rank === rank),
      onOverdue: (...overdue) => this.round.timeouts.onOverdueStep(...overdue),
    })
    this.processes = new NodeRanks(plan, runner, {
      handlersFor: (rank) => handlersFor(rank, this),
      onLines: (...output) => this.listener.onLines(...output),
      onAboutToBeLost: () => this.round.onProgress(),
      onOverdue: (...overdue) => this.round.timeouts.onOverdueRequest(...overdue),
    })
    this.groups = new Groups(this.processes)
    this.launches = new Launches(this.processes, plan, {
      facts: this.facts,
      takeGpus: () =>
        this.#whileStarting(() =>
          describeForPrograms(takeGpus(this.processes, plan, lease), plan, this.facts),
        ),
      print: (...output) => this.listener.onLines(...output),
      onEnded: (record) => this.listener.onProgram(record),
    })
    this.#round = new Round(this)
    this.#timeAll('its start')
    // A context that is made early would keep a program, or the ranks that these replace, off the GPU.
    if (runner.preparesGpus && !plan.hasExclusiveGpu) void prepareGpus(this.processes, plan, lease)
  }

  get round(): Round {
    return this.#round
  }

  /** The backend or a fixture's group is starting, or was when the ranks were lost. */
  get isStarting(): boolean {
    return this.#startsPending > 0
  }

  tellVitest(messageFor: (rank: number) => unknown): void {
    for (const rank of this.processes.ranks)
      this.processes.link(rank).tell('vitest', messageFor(rank))
  }

  forgetModules(): void {
    for (const rank of this.processes.ranks) this.processes.link(rank).tell('forgetModules')
  }

  start(group?: FixtureGroup): Promise<void> {
    return this.#whileStarting(async () => {
      const startedAt = Date.now()
      this.#backendStarted ??= startBackend(
        this.processes,
        this.plan,
        this.#lease,
        this.#logs,
        this.facts,
      )
      await this.#backendStarted
      if (group) await this.groups.openFixtureGroup(group)
      this.facts.start.backendMs ??= Date.now() - startedAt
    })
  }

  /** Starts the world group now, while the ranks are still importing. */
  warmUp(): void {
    this.start({ key: 'world', name: 'world', ranks: range(this.plan.size) }).catch(() => {})
  }

  /**
   * Waits for every rank at the next sync point, has `record` judge the round, and closes it, so
   * that what goes wrong later belongs to the next. If `record` throws, the round stays open.
   */
  async endRound<T>(record: (round: Round, arrivals: NonEmpty<Arrival>) => T): Promise<T> {
    const arrivals = await this.processes.guard(this.barrier.full())
    await this.round.timeouts.settled()
    await this.processes.drainOutput()
    this.#logs.forward()
    this.processes.checkAlive()
    const recorded = record(this.round, arrivals)
    this.#beginRound()
    return recorded
  }

  /** Sends the ranks on, into the step that `label` names, with healthy groups. */
  async release(reply: SyncReply, label: string, { needsGroups = true } = {}): Promise<void> {
    this.#beginRound()
    if (needsGroups) await this.groups.recycle()
    this.processes.checkAlive()
    this.#timeAll(label)
    this.launches.schedule = (reply.entered ?? reply).attempt?.schedule
    this.barrier.release(reply)
  }

  /** Releases every rank from its calls, for a run that has been cancelled. */
  cancelCalls(): void {
    this.round.release(this.processes.ranks, TEARDOWN, [])
    this.launches.cancel()
  }

  askToExit(): Promise<void> {
    for (const rank of this.processes.ranks) this.stepTimers.begin(rank, undefined)
    return this.processes.askToExit()
  }

  /** Resolves, when all processes are gone, to the faults that explain why the ranks were lost. */
  async killAll(): Promise<Fault[]> {
    this.stepTimers.stop()
    const faults = await this.processes.killAndExplain((...death) => this.#describeDeath(...death))
    this.#logs.close()
    return faults
  }

  async #describeDeath(rank: number, ending: Ending): Promise<Death> {
    const { processes, plan, stepTimers } = this
    const [process, host] = [processes.processOf(rank), plan.slots[rank]?.host]
    return {
      rank,
      subject: 'The process',
      when: describeWhen((processes.requests.get(rank) ?? stepTimers.stepOf(rank))?.label, host),
      ending,
      crash: await examineCrash(host, ending, { trace: process?.crashTrace ?? '', stack: [] }),
      calls: [...(this.#earlierCalls[rank] ?? []), ...this.round.log.of(rank)],
      lastOutput: process?.lastOutput ?? [],
    }
  }

  #beginRound(): void {
    const { log } = this.round
    for (const rank of this.processes.ranks)
      if (log.of(rank).length > 0) this.#earlierCalls[rank] = log.of(rank)
    this.#round = new Round(this)
  }

  #timeAll(label: string): void {
    for (const rank of this.processes.ranks) this.stepTimers.begin(rank, { label, limit: 'start' })
  }

  /** A start that fails stays counted, which is how `isStarting` outlasts the ranks. */
  async #whileStarting<T>(start: () => Promise<T>): Promise<T> {
    this.#startsPending++
    const started = await start()
    this.#startsPending--
    return started
  }
}
