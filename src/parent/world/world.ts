import type { Stream } from '../../shared/process/process-tree.ts'
import { type Call, type Refusal, type SentCall, TEARDOWN } from '../../shared/protocol/calls.ts'
import type { CommunicatorInfo, WorldFacts } from '../../shared/protocol/facts.ts'
import type {
  Arrival,
  FixtureGroup,
  HookName,
  ParentMethods,
  SyncReply,
} from '../../shared/protocol/messages.ts'
import type { LaunchRequest } from '../../shared/protocol/programs.ts'
import type { CallRecord, Fault, Verdict } from '../../shared/protocol/verdicts.ts'
import { type NonEmpty, range } from '../../shared/ranks.ts'
import { givenVariables } from '../placement/environment.ts'
import type { WorldLease } from '../placement/world-lease.ts'
import { Launches } from '../programs/launches.ts'
import { mergeOutcomes } from '../verdicts/verdict.ts'
import { prepareGpus, startBackend, takeGpus } from './backend-start.ts'
import { Barrier } from './barrier.ts'
import { Groups } from './communicators/groups.ts'
import { explainDeaths } from './crash-report.ts'
import { RankLogs } from './rank-logs.ts'
import { RankProcesses } from './rank-processes.ts'
import { RanksLostError } from './ranks-lost.ts'
import { Round } from './round.ts'
import { Timeouts } from './timeouts/timeouts.ts'
import { Watchdog } from './timeouts/watchdog.ts'
import type { WorldPlan } from './world-plan.ts'

/** Whoever is using the world at present. */
export interface WorldListener {
  onVitestMessage(rank: number, message: unknown, reply: (message: unknown) => void): void
  onLines(rank: number, stream: Stream, text: string): void
  /** Rank 0 has entered hooks of this kind, or left them. */
  onHook(hook: HookName | undefined): void
  sharedDir(): string
}

/** One set of ranks, moved forward in lockstep: gather them, judge what they did, release them. */
export class World {
  readonly plan: WorldPlan
  readonly facts: WorldFacts
  listener: WorldListener

  readonly #processes: RankProcesses
  readonly #barrier: Barrier
  readonly #watchdog: Watchdog
  readonly #groups: Groups
  readonly #launches: Launches
  readonly #lease: WorldLease
  readonly #logs: RankLogs
  /** For each communicator, what each member has seen of it. */
  readonly #infos = new Map<number, Map<number, CommunicatorInfo>>()
  readonly #earlierCalls: CallRecord[][] = []
  #round: Round
  #timeouts: Timeouts
  #backendStarted: Promise<void> | undefined
  #startsPending = 0

  constructor(plan: WorldPlan, lease: WorldLease, listener: WorldListener, restarts: number) {
    const { size, backend, fallbackReason } = plan
    this.plan = plan
    this.facts = {
      size,
      backend,
      fallbackReason,
      restarts,
      sharing: 'none',
      variables: givenVariables(
        plan.environments.map(({ user }) => user),
        plan.userVariables,
      ),
      nodes: plan.slots.flatMap(({ host, localRank }) =>
        host.isRemote && localRank === 0 ? host.hostname : [],
      ),
      gpus: [],
      ranks: [],
      warnings: [],
    }
    this.listener = listener
    this.#lease = lease
    this.#logs = new RankLogs(
      plan.logFolder,
      plan.environments.map(({ user }) => user),
      (rank, text) => this.listener.onLines(rank, 'stdout', text),
    )
    this.#barrier = new Barrier(plan.processes.length)
    this.#watchdog = new Watchdog(plan, {
      isWaiting: (rank) => this.#round.waits().some((wait) => wait.rank === rank),
      onOverdue: (rank, step, timeoutMs) => this.#timeouts.onOverdueStep(rank, step, timeoutMs),
    })
    this.#processes = new RankProcesses(plan, {
      handlersFor: (rank) => this.#handlersFor(rank),
      onLines: (rank, stream, text) => this.listener.onLines(rank, stream, text),
      onOverdue: (ranks, label, timeoutMs) =>
        this.#timeouts.onOverdueRequest(ranks, label, timeoutMs),
    })
    this.#groups = new Groups(this.#processes)
    this.#launches = new Launches(this.#processes, plan, () => this.#takeGpusForPrograms())
    ;[this.#round, this.#timeouts] = this.#newRound()
    this.#watchAll('its start')
    if (plan.preparesGpus) void prepareGpus(this.#processes, plan, lease)
  }

  get lostError(): RanksLostError | undefined {
    return this.#processes.lostError
  }

  /** Then no fresh ranks can be had. */
  get hasLostNode(): boolean {
    return [...this.#processes.deaths.values()].some(({ how }) => how === 'lost')
  }

  /** The backend or a fixture's group is starting, or was when the ranks were lost. */
  get isStarting(): boolean {
    return this.#startsPending > 0
  }

  /** No communicator has to be closed or reopened before the next test. */
  get hasNothingToRecycle(): boolean {
    return !this.lostError && this.#groups.hasNothingToRecycle
  }

  get roundStartTime(): number {
    return this.#round.startTime
  }

  tellVitest(messageFor: (rank: number) => unknown): void {
    for (const rank of this.#processes.ranks)
      this.#processes.link(rank).tell('vitest', messageFor(rank))
  }

  isResponsive(): Promise<boolean> {
    return this.#processes.isResponsive()
  }

  forgetModules(): void {
    for (const rank of this.#processes.ranks) this.#processes.link(rank).tell('forgetModules')
  }

  /** Starts the world group now, while the ranks are still importing. */
  warmUp(): void {
    this.#start({ key: 'world', name: 'world', ranks: range(this.plan.size) }).catch(() => {})
  }

  /** Waits for every rank to arrive. Like every wait here, it rejects if the ranks are lost. */
  async gather(): Promise<NonEmpty<Arrival>> {
    const arrivals = await this.#processes.guard(this.#barrier.full())
    await this.#timeouts.settled()
    await this.#processes.guard(this.#processes.gang.drainOutput())
    this.#logs.forward()
    return arrivals
  }

  /** The verdict on what the ranks have done since they were last released. */
  judge(faults: readonly Fault[] = [], { isCancelled = false } = {}): Verdict {
    const { outcomes, conflict, log } = this.#round
    if (isCancelled) {
      for (const rank of this.#processes.ranks) {
        if ((outcomes.get(rank)?.state ?? 'blocked') === 'blocked')
          outcomes.set(rank, { state: 'skip', errors: [] })
      }
    }
    const all = [...(conflict ? [conflict] : []), ...faults, ...this.#timeouts.faults]
    const verdict = mergeOutcomes({
      worldSize: this.#processes.ranks.length,
      outcomes,
      faults: all,
    })
    // Ranks that were killed never said how long they took.
    const durationMs = this.lostError ? Date.now() - this.roundStartTime : verdict.durationMs
    const groups = log.contents.groups.map((group) => ({
      ...group,
      infos: this.#infosOf(group.communicator),
    }))
    return {
      ...verdict,
      durationMs,
      trace: {
        world: this.facts,
        calls: log.contents.calls,
        groups,
        programs: this.#launches.records,
      },
    }
  }

  /** The launches so far have been reported, or belong to no test that is still to come. */
  forgetPrograms(): void {
    this.#launches.records = []
  }

  /** Closes the account of the last round. What goes wrong from here on belongs to the next. */
  closeRound(): void {
    for (const rank of this.#processes.ranks) {
      if (this.#round.log.of(rank).length > 0) this.#earlierCalls[rank] = this.#round.log.of(rank)
    }
    ;[this.#round, this.#timeouts] = this.#newRound()
  }

  /** Sends the ranks on, into the step that `label` names, with healthy groups. */
  async release(answer: SyncReply, label: string, { needsGroups = true } = {}): Promise<void> {
    this.closeRound()
    if (needsGroups) await this.#groups.recycle()
    if (this.lostError) throw this.lostError
    this.#watchAll(label)
    this.#barrier.release(answer)
  }

  /** Releases every rank from its calls, for a run that has been cancelled. */
  cancelCalls(): void {
    for (const rank of this.#processes.ranks) this.#round.fail(rank, TEARDOWN, [])
    this.#launches.cancel()
  }

  markLost(lostError: RanksLostError): void {
    this.#processes.markLost(lostError)
  }

  askToExit(): Promise<void> {
    for (const rank of this.#processes.ranks) this.#watchdog.watch(rank, undefined)
    return this.#processes.askToExit()
  }

  /** Resolves, when all processes are gone, to the faults that explain why the ranks were lost. */
  async killAll(): Promise<Fault[]> {
    const processes = this.#processes
    this.#watchdog.stop()
    processes.markLost(new RanksLostError())
    const unkillable = await processes.gang.kill()
    this.#logs.close()
    const deaths = [...processes.deaths].flatMap(([rank, ending]) => {
      const [process, host] = [processes.gang.processes[rank], this.plan.slots[rank]?.host]
      const calls = [...(this.#earlierCalls[rank] ?? []), ...this.#round.log.of(rank)]
      return process && host
        ? {
            rank,
            host,
            ending,
            process,
            calls,
            step: processes.requests.get(rank) ?? this.#watchdog.stepOf(rank)?.label,
          }
        : []
    })
    const faults = [...(await explainDeaths(deaths)), ...(processes.lostError?.faults ?? [])]
    const message =
      'SIGKILL did not end the process. It is stuck in the kernel, which usually means a driver fault: see dmesg.'
    return unkillable.length > 0
      ? [
          ...faults,
          { kind: 'timeout', ranks: unkillable, error: { name: 'TimeoutError', message } },
        ]
      : faults
  }

  #newRound(): [Round, Timeouts] {
    const groups = this.#groups
    const round = new Round(this.plan.size, this.plan.checkCalls, {
      grant: (nextCalls, payloads) =>
        nextCalls[0]?.call.kind === 'launch'
          ? this.#launches.grant(payloads as LaunchRequest[])
          : groups.grant(nextCalls, payloads),
      abort: (communicator, refusal) => void groups.abort(communicator, refusal),
      retire: (communicator, refusal) => groups.retire(communicator, refusal),
    })
    return [
      round,
      new Timeouts(
        { plan: this.plan, processes: this.#processes, watchdog: this.#watchdog, round },
        groups,
      ),
    ]
  }

  #infosOf(communicator: number | undefined): CommunicatorInfo[] {
    return [...(this.#infos.get(communicator ?? -1) ?? [])]
      .sort(([left], [right]) => left - right)
      .map(([, info]) => info)
  }

  #watchAll(label: string): void {
    for (const rank of this.#processes.ranks) this.#watchdog.watch(rank, { label, limit: 'start' })
  }

  async #start(group?: FixtureGroup): Promise<void> {
    this.#startsPending++
    this.#backendStarted ??= startBackend(
      this.#processes,
      this.plan,
      this.#lease,
      this.#logs,
      this.facts,
    )
    await this.#backendStarted
    if (group) await this.#groups.openFixtureGroup(group)
    this.#startsPending--
  }

  async #takeGpusForPrograms(): Promise<void> {
    this.#startsPending++
    const [leased, described] = await Promise.all([
      takeGpus(this.#processes, this.plan, this.#lease),
      this.plan.describeGpus(),
    ])
    this.facts.gpus = described.filter(({ uuid = '' }) => leased.includes(uuid))
    if (this.facts.ranks.length === 0)
      this.facts.sharing =
        this.plan.machines
          .map(({ assignment }) => assignment.sharing)
          .find((each) => each !== 'none') ?? 'none'
    this.#startsPending--
  }

  async #abort(communicator: number, refusal: Refusal, isUrgent: boolean): Promise<void> {
    this.#groups.retire(communicator, refusal)
    // Otherwise a slower peer could lose a call that this rank has already completed.
    const done = isUrgent ? this.#groups.abort(communicator, refusal) : undefined
    this.#round.closeGroup(communicator, refusal)
    await done
  }

  #handlersFor(rank: number): ParentMethods {
    const withMembers = (call: SentCall): Call => ({
      ...call,
      group: this.#groups.labelOf(call.group),
    })
    return {
      vitest: (message) =>
        this.listener.onVitestMessage(rank, message, (reply) =>
          this.#processes.link(rank).tell('vitest', reply),
        ),
      step: (step) => {
        this.#watchdog.watch(rank, step)
        if (rank === 0) this.listener.onHook(step.hook)
      },
      sync: (arrival) => {
        this.#watchdog.watch(rank, undefined)
        if (rank === 0) this.listener.onHook(undefined)
        this.#round.arrive(rank, arrival.outcome)
        return this.#barrier.arrive(rank, arrival)
      },
      failed: (phase, outcome) => {
        this.#round.outcomes.set(rank, outcome)
        this.#round.fail(rank, phase)
      },
      expired: (expiry) => this.#timeouts.onExpiry(rank, expiry),
      needDevice: () => this.#start(),
      needGroup: (group) => this.#start(group),
      needSharedDir: () => this.listener.sharedDir(),
      survey: () => ({
        world: this.facts,
        capabilities: this.#infosOf(this.#groups.fixtureGroupId('world')).map(
          ({ capabilities }) => capabilities,
        ),
      }),
      communicatorInfo: (communicator, info) => {
        this.#infos.set(
          communicator,
          (this.#infos.get(communicator) ?? new Map<number, CommunicatorInfo>()).set(rank, info),
        )
      },
      held: (group) => this.#round.log.noteGroup(this.#groups.labelOf(group)),
      clear: (call, payload) => this.#round.clear(rank, withMembers(call), payload),
      record: (call) => this.#round.record(rank, withMembers(call)),
      recordAlone: (call, times) => this.#round.log.add(rank, withMembers(call), 'cleared', times),
      backendFailed: async (communicator) => {
        const earlier = this.#groups.abortedBy(communicator)
        if (!earlier)
          await this.#abort(communicator, { type: 'peerFailed', culprits: [rank] }, true)
        return earlier
      },
      programEnded: (report) => this.#launches.ended(rank, report),
      release: (communicator, isReusable) => this.#groups.release(rank, communicator, isReusable),
      abort: (communicator, group, { busyOn }) =>
        this.#abort(communicator, { type: 'aborted', group, rank }, busyOn === communicator),
    }
  }
}
