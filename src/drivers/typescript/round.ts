import { type Decision, Referee } from '../../engine/matching/referee.ts'
import { UncheckedCalls } from '../../engine/matching/unchecked-calls.ts'
import { mergeOutcomes } from '../../engine/verdicts/verdict.ts'
import type { Watch } from '../../engine/watching/watch.ts'
import { describeGroups } from '../../engine/watching/watched-groups.ts'
import { WatchedRanks } from '../../engine/watching/watched-ranks.ts'
import { CallLog } from '../../engine/world/call-log.ts'
import { PeerWait } from '../../engine/world/peer-wait.ts'
import type { RankProcesses } from '../../engine/world/rank-processes.ts'
import type { WorldPlan } from '../../engine/world/world-plan.ts'
import { deadlockCulprits } from '../../shared/protocol/call-text.ts'
import {
  type BackendFailure,
  BODY,
  type Call,
  type NextCall,
  type Phase,
  type Refusal,
  TEARDOWN,
  type Wait,
} from '../../shared/protocol/calls.ts'
import { errorFromRefusal } from '../../shared/protocol/errors.ts'
import type { WorldFacts } from '../../shared/protocol/facts.ts'
import type { Clearance, OrRefusal } from '../../shared/protocol/messages/backend.ts'
import type { LaunchRequest } from '../../shared/protocol/programs.ts'
import type { Fault, Outcome, Verdict } from '../../shared/protocol/verdicts.ts'
import { nameRanks, ranksOf } from '../../shared/ranks.ts'
import type { Launches } from '../program/launches.ts'
import { PytestWorld } from '../pytest/pytest-world.ts'
import { BackendFailures } from './communicators/backend-failures.ts'
import type { Groups } from './communicators/groups.ts'
import { Timeouts } from './timeouts/timeouts.ts'
import type { Watchdog } from './timeouts/watchdog.ts'

/** The parts of a world that outlast its rounds. */
export interface WorldParts {
  plan: WorldPlan
  facts: WorldFacts
  processes: RankProcesses
  watchdog: Watchdog
  groups: Groups
  launches: Launches
  pytest: PytestWorld | undefined
}

interface PendingRequest {
  payload: unknown
  answer(decision: OrRefusal<Clearance>): void
}

/** What happens between two sync points: the ranks' calls, their timeouts, and how each ended. */
export class Round {
  readonly startTime = Date.now()
  readonly log: CallLog
  readonly timeouts: Timeouts
  /** In a pytest file, whose calls no referee clears. */
  readonly watched: Watch | undefined
  /** The same, if pytest runs on every rank. */
  readonly watchedRanks: WatchedRanks | undefined
  readonly #outcomes = new Map<number, Outcome>()
  readonly #failedInBody = new Set<number>()
  readonly #backendFailures = new BackendFailures()
  readonly #peerWait: PeerWait
  readonly #world: WorldParts
  readonly #referee = new Referee()
  readonly #unchecked: UncheckedCalls | undefined
  readonly #requests = new Map<number, PendingRequest>()
  #hasFailure = false
  #hasToldRanksOfConflict = false

  constructor(world: WorldParts) {
    this.log = new CallLog(world.plan.size)
    this.#world = world
    this.#unchecked = world.plan.checkCalls ? undefined : new UncheckedCalls()
    this.timeouts = new Timeouts({
      plan: world.plan,
      processes: world.processes,
      watchdog: world.watchdog,
      groups: world.groups,
      log: this.log,
      watch: () => this.watched,
      waits: () => this.watchedRanks?.evidence.waits ?? this.waits(),
      conflict: () => this.#conflict,
      release: (...late) => this.release(...late),
      stopWaitingForPeers: () => this.#peerWait.giveUp(),
    })
    this.watched = world.pytest?.watchRound(this.log)
    this.watchedRanks = this.watched instanceof WatchedRanks ? this.watched : undefined
    this.#peerWait = new PeerWait({
      isNeeded: () => this.#hasUntoldFailure,
      haveAllStopped: () => world.processes.ranks.every((rank) => this.#hasStopped(rank)),
      nextDeadline: () => world.watchdog.nextDeadline,
      act: () => this.#actOnFailure(),
    })
  }

  /** The verdict on what the ranks have done in this round. `faults` are what the caller found. */
  judge(faults: readonly Fault[] = [], { isCancelled = false } = {}): Verdict {
    const { processes, groups, facts } = this.#world
    const outcomes = this.#outcomes
    while (this.#unchecked?.hasRefusals) this.#unchecked.refuse()
    for (const rank of isCancelled ? processes.ranks : []) {
      if ((outcomes.get(rank)?.state ?? 'blocked') === 'blocked')
        outcomes.set(rank, { state: 'skip', errors: [], note: 'the run was cancelled' })
    }
    const conflict = this.#conflict
    const round = {
      worldSize: processes.ranks.length,
      outcomes,
      failedInBody: this.#failedInBody,
      faults: [...(conflict ? [conflict] : []), ...faults, ...this.timeouts.faults],
    }
    const { watched } = this
    const { pytest } = this.#world
    const verdict =
      watched && pytest && !isCancelled ? pytest.judge(watched, round) : mergeOutcomes(round)
    const { calls, groups: used } = (watched?.state.evidence?.log ?? this.log).contents
    // Ranks that were killed never said how long they took.
    const livedMs = processes.lostAt && Math.max(0, processes.lostAt - this.startTime)
    return {
      ...verdict,
      durationMs: livedMs ?? verdict.durationMs,
      ranks: verdict.ranks.map((each) => ({
        ...each,
        durationMs: each.durationMs || (livedMs ?? 0),
      })),
      trace: {
        world: facts,
        calls,
        groups: used.map((group) => ({ ...group, infos: groups.infos.of(group.communicator) })),
        programGroups: watched && describeGroups(watched.state.evidence?.used ?? []),
      },
    }
  }

  /** Why these ranks must not run another test. It follows "because". */
  get restartReason(): string | undefined {
    const own = [...this.#outcomes].flatMap(([rank, { restartReason: reason }]) =>
      reason ? { rank, reason } : [],
    )
    const [first] = own.sort((left, right) => left.rank - right.rank)
    return first
      ? `on ${nameRanks(ranksOf(own))} ${first.reason}`
      : this.watched?.state.restartReason
  }

  /** Why the rest of the file must not run. */
  get stopReason(): string | undefined {
    return [...this.#outcomes.values()].find(({ stopReason }) => stopReason)?.stopReason
  }

  clear(rank: number, call: Call, payload: unknown): Promise<OrRefusal<Clearance>> {
    return new Promise((answer) => {
      this.#requests.set(rank, { payload, answer })
      this.log.add(rank, call, 'waiting')
      this.#unchecked?.record(rank, call)
      this.#apply(this.#referee.announce(rank, call))
      this.onProgress()
    })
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
    const reason = outcome.state === 'skip' ? 'skipped' : 'finished'
    this.#unchecked?.record(rank, reason)
    this.#referee.depart(rank, reason)
    this.watched?.note(rank, { type: 'arrived', state: outcome.state })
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
    this.watched?.update()
    this.#abortUnmatched()
  }

  /** Aborts a communicator for the ranks that use it. `isUrgent`: also the calls now in the backend. */
  async abort(communicator: number, refusal: Refusal, isUrgent: boolean): Promise<void> {
    const { groups } = this.#world
    groups.retire(communicator, refusal)
    // Otherwise a slower peer could lose a call that this rank has already completed.
    const done = isUrgent ? groups.abort(communicator, refusal) : undefined
    this.#unchecked?.closeGroup(communicator, refusal)
    this.#apply(this.#referee.closeGroup(communicator, refusal))
    this.#abortUnmatched()
    await done
  }

  waits(): Wait[] {
    return (this.#unchecked ?? this.#referee).waits()
  }

  /** A mismatch or deadlock among unchecked calls, unless the ranks have already thrown it. */
  get #conflict(): Fault | undefined {
    const refusal = this.#unchecked?.conflict
    if (!refusal || this.#hasToldRanksOfConflict) return undefined
    const { name, message } = errorFromRefusal(refusal)
    const isMismatch = refusal.type === 'mismatch'
    const ranks = isMismatch ? refusal.mismatch.culprits : deadlockCulprits(refusal.deadlock)
    const calls = isMismatch ? refusal.mismatch.calls : refusal.deadlock.waits
    const place = (calls.find(({ rank }) => ranks.includes(rank)) ?? calls[0])?.call.site
    const detail = isMismatch ? refusal.mismatch.field : undefined
    return { kind: refusal.type, ranks, error: { name, message }, origin: { place, detail }, calls }
  }

  #noteFailure(rank: number, phase: Phase, culprits?: number[]): void {
    this.#hasFailure = true
    this.#unchecked?.record(rank, { failedIn: phase, culprits })
    this.#referee.fail(rank, phase, culprits)
  }

  get #hasUntoldFailure(): boolean {
    const { lostError, isDoomed } = this.#world.processes
    if (lostError) return false
    return (
      isDoomed ||
      this.watchedRanks?.isHopeless === true ||
      this.#backendFailures.isPending ||
      this.#referee.hasRefusals ||
      this.#unchecked?.hasRefusals === true
    )
  }

  /** It can do nothing more until the parent answers it. */
  #hasStopped(rank: number): boolean {
    const { processes, watchdog } = this.#world
    if (processes.deaths.has(rank) || this.#backendFailures.has(rank)) return true
    if (processes.requests.has(rank)) return false
    if (this.watchedRanks) return this.watchedRanks.hasStopped(rank)
    return !watchdog.stepOf(rank) || (this.#unchecked ?? this.#referee).hasStopped(rank)
  }

  /** The gravest first. After a death nobody is released: all are about to be killed. */
  #actOnFailure(): void {
    const { processes } = this.#world
    if (processes.isDoomed) processes.markLost()
    else if (this.watched) this.watched.giveUp()
    else if (this.#backendFailures.isPending)
      this.#backendFailures.resolve((communicator, refusal) =>
        this.abort(communicator, refusal, true),
      )
    else {
      // Calls that need an answer from the parent are in both referees, which must refuse them together.
      const decisions = this.#referee.refuse()
      this.#unchecked?.refuse()
      this.#apply(decisions)
    }
  }

  #apply(decisions: Decision[]): void {
    for (const { nextCalls, refusal } of decisions) {
      const requests = nextCalls.map(({ rank }) => this.#takeRequest(rank, refusal))
      if (refusal?.type === 'mismatch' || refusal?.type === 'deadlock')
        this.#hasToldRanksOfConflict = true
      const answers = refusal
        ? nextCalls.map(() => ({ refusal }))
        : this.#grant(
            nextCalls,
            requests.map((request) => request?.payload),
          )
      const deliver = (list: OrRefusal<Clearance>[]): void => {
        for (const [index, answer] of list.entries()) requests[index]?.answer(answer)
      }
      // A grant is rejected only when the ranks are lost, and then nobody is waiting for it.
      if (answers instanceof Promise) answers.then(deliver, () => {})
      else deliver(answers)
    }
  }

  /** The reply to each of these calls, which match and are in group order. */
  #grant(nextCalls: NextCall[], payloads: unknown[]): ReturnType<Groups['grant']> {
    const { launches, groups } = this.#world
    return nextCalls[0]?.call.kind === 'launch'
      ? launches.grant(payloads as LaunchRequest[])
      : groups.grant(nextCalls, payloads)
  }

  /** Unchecked calls wait inside the backend, where only an abort can reach them. */
  #abortUnmatched(): void {
    if (this.timeouts.isDiagnosing) return
    const { groups } = this.#world
    for (const [communicator, refusal] of this.#unchecked?.unmatched ?? []) {
      const isConflict = refusal.type === 'mismatch' || refusal.type === 'deadlock'
      if (!isConflict) void groups.abort(communicator, refusal)
      else if (this.#hasFailure)
        void groups.abort(communicator, {
          type: 'peerFailed',
          culprits: this.#conflict?.ranks ?? [],
        })
      else groups.retire(communicator, refusal)
    }
  }

  #takeRequest(rank: number, refusal: Refusal | undefined): PendingRequest | undefined {
    const request = this.#requests.get(rank)
    this.#requests.delete(rank)
    this.log.decide(rank, refusal)
    return request
  }
}
