import { deadlockCulprits } from '../../shared/protocol/call-text.ts'
import {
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
import { type Decision, Referee } from '../matching/referee.ts'
import { UncheckedCalls } from '../matching/unchecked-calls.ts'
import type { Launches } from '../programs/launches.ts'
import { mergeOutcomes } from '../verdicts/verdict.ts'
import { CallLog } from './call-log.ts'
import type { Groups } from './communicators/groups.ts'
import type { RankProcesses } from './rank-processes.ts'
import { Timeouts } from './timeouts/timeouts.ts'
import type { Watchdog } from './timeouts/watchdog.ts'
import type { WorldPlan } from './world-plan.ts'

/** The parts of a world that outlast its rounds. */
export interface WorldParts {
  plan: WorldPlan
  facts: WorldFacts
  processes: RankProcesses
  watchdog: Watchdog
  groups: Groups
  launches: Launches
}

interface PendingRequest {
  payload: unknown
  answer(decision: OrRefusal<Clearance>): void
}

/** What happens between two sync points: the ranks' calls, their timeouts, and how each ended. */
export class Round {
  readonly startTime = Date.now()
  readonly log: CallLog
  /** In the order in which the ranks first reported. */
  readonly outcomes = new Map<number, Outcome>()

  readonly timeouts: Timeouts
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
      waits: () => this.waits(),
      conflict: () => this.#conflict,
      fail: (...failure) => this.fail(...failure),
    })
  }

  /** The verdict on what the ranks have done in this round. `faults` are what the caller found. */
  judge(faults: readonly Fault[] = [], { isCancelled = false } = {}): Verdict {
    const { processes, groups, facts } = this.#world
    const { outcomes } = this
    for (const rank of isCancelled ? processes.ranks : []) {
      if ((outcomes.get(rank)?.state ?? 'blocked') === 'blocked')
        outcomes.set(rank, { state: 'skip', errors: [] })
    }
    const conflict = this.#conflict
    const verdict = mergeOutcomes({
      worldSize: processes.ranks.length,
      outcomes,
      faults: [...(conflict ? [conflict] : []), ...faults, ...this.timeouts.faults],
    })
    const { calls, groups: used } = this.log.contents
    return {
      ...verdict,
      // Ranks that were killed never said how long they took.
      durationMs: processes.lostError ? Date.now() - this.startTime : verdict.durationMs,
      trace: {
        world: facts,
        calls,
        groups: used.map((group) => ({ ...group, infos: groups.infos.of(group.communicator) })),
      },
    }
  }

  clear(rank: number, call: Call, payload: unknown): Promise<OrRefusal<Clearance>> {
    return new Promise((answer) => {
      this.#requests.set(rank, { payload, answer })
      this.log.add(rank, call, 'waiting')
      this.#unchecked?.record(rank, call)
      this.#apply(this.#referee.announce(rank, call))
    })
  }

  record(rank: number, call: Call): void {
    this.log.add(rank, call, 'unchecked')
    this.#unchecked?.record(rank, call)
    this.#apply([])
  }

  /** Releases whoever needs this rank in this phase. */
  fail(rank: number, phase: Phase, culprits?: number[]): void {
    this.#hasFailure = true
    this.#unchecked?.record(rank, { failedIn: phase, culprits })
    this.#apply(this.#referee.fail(rank, phase, culprits))
  }

  arrive(rank: number, outcome: Outcome): void {
    this.outcomes.set(rank, outcome)
    if (outcome.state === 'fail') this.fail(rank, TEARDOWN)
    const reason = outcome.state === 'skip' ? 'skipped' : 'finished'
    this.#unchecked?.record(rank, reason)
    this.#apply(this.#referee.depart(rank, reason))
  }

  /** Aborts a communicator for the ranks that use it. `isUrgent`: also the calls now in the backend. */
  async abort(communicator: number, refusal: Refusal, isUrgent: boolean): Promise<void> {
    const { groups } = this.#world
    groups.retire(communicator, refusal)
    // Otherwise a slower peer could lose a call that this rank has already completed.
    const done = isUrgent ? groups.abort(communicator, refusal) : undefined
    this.#unchecked?.closeGroup(communicator, refusal)
    this.#apply(this.#referee.closeGroup(communicator, refusal))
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
    const ranks =
      refusal.type === 'mismatch' ? refusal.mismatch.culprits : deadlockCulprits(refusal.deadlock)
    return { kind: refusal.type, ranks, error: { name, message } }
  }

  #apply(decisions: Decision[]): void {
    for (const { nextCalls, refusal } of decisions) {
      const requests = nextCalls.map(({ rank }) =>
        this.#takeRequest(rank, refusal ? 'refused' : 'cleared'),
      )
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
    this.#abortUnmatched()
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

  #takeRequest(rank: number, state: 'cleared' | 'refused'): PendingRequest | undefined {
    const request = this.#requests.get(rank)
    this.#requests.delete(rank)
    this.log.decide(rank, state)
    return request
  }
}
