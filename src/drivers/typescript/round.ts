import { mergeOutcomes, withLifetime } from '../../engine/verdicts/verdict.ts'
import { CallLog } from '../../engine/world/call-log.ts'
import { PeerWait } from '../../engine/world/peer-wait.ts'
import type { WorldPlan } from '../../engine/world/world-plan.ts'
import {
  type BackendFailure,
  BODY,
  type Call,
  type Phase,
  type Refusal,
  TEARDOWN,
  type Wait,
} from '../../shared/protocol/calls.ts'
import type { WorldFacts } from '../../shared/protocol/facts.ts'
import type { Clearance, OrRefusal } from '../../shared/protocol/messages/backend.ts'
import type { Fault, Outcome, Verdict } from '../../shared/protocol/verdicts.ts'
import { nameRanks, ranksOf } from '../../shared/ranks.ts'
import type { Launches } from '../program/launches.ts'
import { BackendFailures } from './communicators/backend-failures.ts'
import type { Groups } from './communicators/groups.ts'
import type { NodeRanks } from './node-ranks.ts'
import { RoundCalls } from './round-calls.ts'
import { Timeouts } from './timeouts/timeouts.ts'
import type { StepTimers } from './timeouts/step-timers.ts'
import { UncheckedRoundCalls } from './unchecked-round-calls.ts'

/** The parts of a world that outlast its rounds. */
export interface WorldParts {
  plan: WorldPlan
  facts: WorldFacts
  processes: NodeRanks
  stepTimers: StepTimers
  groups: Groups
  launches: Launches
}

/** What happens between two sync points: the ranks' calls, their timeouts, and how each ended. */
export class Round {
  readonly startTime = Date.now()
  readonly log: CallLog
  readonly timeouts: Timeouts
  readonly #outcomes = new Map<number, Outcome>()
  readonly #failedInBody = new Set<number>()
  readonly #backendFailures = new BackendFailures()
  readonly #peerWait: PeerWait
  readonly #world: WorldParts
  readonly #calls: RoundCalls
  /** The same, under `checkCalls: false`. */
  readonly #unchecked: UncheckedRoundCalls | undefined
  #hasFailure = false

  constructor(world: WorldParts) {
    this.log = new CallLog(world.plan.size)
    this.#world = world
    this.#unchecked = world.plan.checkCalls ? undefined : new UncheckedRoundCalls(this.log, world)
    this.#calls = this.#unchecked ?? new RoundCalls(this.log, world)
    this.timeouts = new Timeouts({
      plan: world.plan,
      processes: world.processes,
      stepTimers: world.stepTimers,
      groups: world.groups,
      log: this.log,
      waits: () => this.waits(),
      conflict: () => this.#unchecked?.conflict,
      release: (...late) => this.release(...late),
      stopWaitingForPeers: () => this.#peerWait.giveUp(),
    })
    this.#peerWait = new PeerWait({
      isNeeded: () => this.#hasUntoldFailure,
      haveAllStopped: () => world.processes.ranks.every((rank) => this.#hasStopped(rank)),
      nextDeadline: () => world.stepTimers.nextDeadline,
      act: () => this.#actOnFailure(),
    })
  }

  /** The verdict on what the ranks have done in this round. `faults` are what the caller found. */
  judge(faults: readonly Fault[] = [], { isCancelled = false } = {}): Verdict {
    const { processes, groups, facts } = this.#world
    const outcomes = this.#outcomes
    this.#unchecked?.finishReplay()
    for (const rank of isCancelled ? processes.ranks : []) {
      if ((outcomes.get(rank)?.state ?? 'blocked') === 'blocked')
        outcomes.set(rank, { state: 'skip', errors: [], note: 'the run was cancelled' })
    }
    const conflict = this.#unchecked?.conflict
    const verdict = mergeOutcomes({
      worldSize: processes.ranks.length,
      outcomes,
      failedInBody: this.#failedInBody,
      faults: [...(conflict ? [conflict] : []), ...faults, ...this.timeouts.faults],
    })
    const { calls, groups: used } = this.log.contents
    return {
      ...withLifetime(verdict, this.startTime, processes.lostAt),
      trace: {
        world: facts,
        calls,
        groups: used.map((group) => ({ ...group, infos: groups.infos.of(group.communicator) })),
      },
    }
  }

  /** Why these ranks must not run another test. It follows "because". */
  get restartReason(): string | undefined {
    const own = [...this.#outcomes].flatMap(([rank, { restartReason: reason }]) =>
      reason ? { rank, reason } : [],
    )
    const [first] = own.sort((left, right) => left.rank - right.rank)
    return first && `on ${nameRanks(ranksOf(own))} ${first.reason}`
  }

  clear(rank: number, call: Call, payload: unknown): Promise<OrRefusal<Clearance>> {
    const decision = this.#calls.clear(rank, call, payload)
    this.onProgress()
    return decision
  }

  record(rank: number, call: Call): void {
    this.log.add(rank, call, 'unchecked')
    this.#unchecked?.record(rank, call)
    this.onProgress()
  }

  /** The rank has failed, and has yet to run its teardown. */
  fail(rank: number, phase: Phase, outcome: Outcome): void {
    this.#outcomes.set(rank, outcome)
    if (phase === BODY) this.#failedInBody.add(rank)
    this.#noteFailure(rank, phase)
    this.onProgress()
  }

  /** Rejects, with no wait for slower ranks, these ranks' calls and those that need them. */
  release(ranks: number[], phase: Phase, culprits: number[]): void {
    for (const rank of ranks) this.#noteFailure(rank, phase, culprits)
    this.#peerWait.giveUp()
    this.#abortUnmatched()
  }

  arrive(rank: number, outcome: Outcome): void {
    this.#outcomes.set(rank, outcome)
    if (outcome.state === 'fail') this.#noteFailure(rank, TEARDOWN)
    this.#calls.depart(rank, outcome.state === 'skip' ? 'skipped' : 'finished')
    this.onProgress()
  }

  /** Resolves, once the peers are released, to a refusal if the failure was another rank's doing. */
  async backendFailed(
    rank: number,
    communicator: number,
    failure: BackendFailure | undefined,
  ): Promise<Refusal | undefined> {
    const earlier = this.#world.groups.abortedBy(communicator)
    if (earlier) return earlier
    const answer = this.#backendFailures.add({ rank, communicator, failure })
    this.onProgress()
    return answer
  }

  onProgress(): void {
    this.#peerWait.update()
    this.#abortUnmatched()
  }

  /** Aborts a communicator for the ranks that use it. `isUrgent`: also the calls now in the backend. */
  async abort(communicator: number, refusal: Refusal, isUrgent: boolean): Promise<void> {
    const { groups } = this.#world
    groups.retire(communicator, refusal)
    // Otherwise a slower peer could lose a call that this rank has already completed.
    const done = isUrgent ? groups.abort(communicator, refusal) : undefined
    this.#calls.closeGroup(communicator, refusal)
    this.#abortUnmatched()
    await done
  }

  waits(): Wait[] {
    return this.#calls.waits()
  }

  #noteFailure(rank: number, phase: Phase, culprits?: number[]): void {
    this.#hasFailure = true
    this.#calls.fail(rank, phase, culprits)
  }

  get #hasUntoldFailure(): boolean {
    const { lostError, isAboutToBeLost } = this.#world.processes
    if (lostError) return false
    return isAboutToBeLost || this.#backendFailures.isPending || this.#calls.hasRefusals
  }

  /** Whether the rank can do nothing more until the parent answers it. */
  #hasStopped(rank: number): boolean {
    const { processes, stepTimers } = this.#world
    if (processes.deaths.has(rank) || this.#backendFailures.has(rank)) return true
    if (processes.requests.has(rank)) return false
    return !stepTimers.stepOf(rank) || this.#calls.hasStopped(rank)
  }

  /** The gravest first. After a death nobody is released: all are about to be killed. */
  #actOnFailure(): void {
    const { processes } = this.#world
    if (processes.isAboutToBeLost) processes.markLost()
    else if (this.#backendFailures.isPending)
      this.#backendFailures.resolve((communicator, refusal) =>
        this.abort(communicator, refusal, true),
      )
    else this.#calls.refuse()
  }

  #abortUnmatched(): void {
    if (!this.timeouts.isDiagnosing)
      this.#unchecked?.abortUnmatched(this.#world.groups, this.#hasFailure)
  }
}
