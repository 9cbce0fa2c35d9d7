import type {
  Absence,
  Call,
  Deadlock,
  Mismatch,
  NextCall,
  Phase,
  Refusal,
  Wait,
} from '../../shared/protocol/calls.ts'
import { ascending, ranksOf } from '../../shared/ranks.ts'
import { compareCollective, compareTransfers } from './compare.ts'
import { channelOf, findCycles, findMatches, type Match } from './matches.ts'

/** The decision on each rank's next call: run it, or reject it with `refusal`. */
export interface Decision {
  nextCalls: NextCall[]
  refusal?: Refusal
}

interface RankFailure {
  /** The rank makes no more calls up to and including this phase. */
  phase: number
  culprits: number[]
}

function callsOf({ waits }: Match): NextCall[] {
  return waits.map(({ rank, call }) => ({ rank, call }))
}

function ranksIn(matches: Match[]): number[] {
  return ranksOf(matches.flatMap(({ waits }) => waits))
}

/**
 * Matches each rank's next call with those of its peers, during one round.
 * It has no timers. Calls that match are cleared at once. Those that cannot run are left waiting
 * until `refuse`, so that the caller can first let every rank stop: the refusals then depend on the
 * program alone, and not on which rank came first.
 */
export class Referee {
  readonly #nextCalls = new Map<number, NextCall>()
  readonly #countsByChannel = new Map<string, number>()
  readonly #phases = new Map<number, Phase>()
  readonly #departed = new Map<number, Absence>()
  readonly #failures = new Map<number, RankFailure>()
  readonly #closedGroups = new Map<number, Refusal>()
  readonly #collectivesMade = new Map<number, number>()

  announce(rank: number, call: Call): Decision[] {
    if (call.phase > 0) this.#phases.set(rank, call.phase)
    const next = { rank, call }
    const closed = this.#closedGroups.get(call.group.communicator)
    if (closed) return [this.#carryOut({ nextCalls: [next], refusal: closed })]
    const own = this.#isOut(rank, call.phase) && this.#release([next], [rank])
    if (own) return [this.#carryOut(own)]
    const channel = channelOf(call)
    const present = (this.#countsByChannel.get(channel) ?? 0) + 1
    this.#nextCalls.set(rank, next)
    this.#countsByChannel.set(channel, present)
    if (!call.transfers && present < call.group.ranks.length) return []
    const match = this.#matches().find(({ waits }) => waits.some((wait) => wait.rank === rank))
    if (!match || match.awaited.length > 0 || this.#compare(match)) return []
    this.#count(match)
    return [this.#carryOut({ nextCalls: callsOf(match) })]
  }

  /** The calls that need this failed rank in this phase will be refused. Teardown can still match. */
  fail(rank: number, phase: Phase, culprits = [rank]): void {
    this.#noteFailure(rank, phase, culprits)
  }

  depart(rank: number, reason: 'finished' | 'skipped'): void {
    this.#departed.set(rank, reason)
  }

  /** Whether the rank is waiting in a call, or will make no more. */
  hasStopped(rank: number): boolean {
    return this.#nextCalls.has(rank) || this.#departed.has(rank)
  }

  /** Some waiting call can never run, whatever the other ranks do next. */
  get hasRefusals(): boolean {
    if (this.#nextCalls.size === 0) return false
    // Fast path: all waiting ranks are in one collective, and its other members are on their way.
    const [first] = this.#nextCalls.values()
    const isFilling =
      this.#countsByChannel.size === 1 &&
      !first?.call.transfers &&
      this.#nextCalls.size < (first?.call.group.ranks.length ?? 0)
    const isUneventful = this.#departed.size + this.#failures.size + this.#phases.size === 0
    return !(isFilling && isUneventful) && this.#nextRefusal() !== undefined
  }

  /** Refuses every waiting call that can never run. */
  refuse(): Decision[] {
    const decisions: Decision[] = []
    for (let next = this.#nextRefusal(); next; next = this.#nextRefusal()) {
      if (next.refusal?.type === 'mismatch') this.#count({ waits: next.nextCalls })
      decisions.push(this.#carryOut(next))
    }
    return decisions
  }

  /** Calls on this communicator are refused from now on. */
  closeGroup(communicator: number, refusal: Refusal): Decision[] {
    const first = this.#closedGroups.get(communicator) ?? refusal
    this.#closedGroups.set(communicator, first)
    return [...this.#nextCalls.values()]
      .filter(({ call }) => call.group.communicator === communicator)
      .map((next) => this.#carryOut({ nextCalls: [next], refusal: first }))
  }

  /** The calls that are still waiting, each with every rank that holds it up. */
  waits(): Wait[] {
    return this.#matches().flatMap(({ waits, awaited }) =>
      waits.map((wait) => (wait.awaited.length > 0 ? wait : { ...wait, awaited })),
    )
  }

  /** In the order of ranks, and not of arrival. */
  #matches(): Match[] {
    return findMatches([...this.#nextCalls.values()].sort((left, right) => left.rank - right.rank))
  }

  #carryOut(decision: Decision): Decision {
    for (const next of decision.nextCalls) {
      this.#withdraw(next)
      if (decision.refusal?.type === 'peerFailed')
        this.#noteFailure(next.rank, next.call.phase, decision.refusal.culprits)
    }
    return decision
  }

  /** Effects of a failure come first, so that none of them is taken for a deadlock. */
  #nextRefusal(): Decision | undefined {
    const matches = this.#matches()
    for (const { waits, awaited } of matches) {
      const involved = [...ranksOf(waits), ...awaited]
      const out = involved.filter((rank) => this.#isOut(rank, waits[0].call.phase))
      const released = waits.filter(
        ({ rank }) => out.includes(rank) || awaited.some((each) => out.includes(each)),
      )
      if (released.length > 0) return this.#release(released, out)
    }
    for (const match of matches) {
      const decision =
        match.awaited.length === 0 ? this.#findMismatch(match) : this.#findAbsence(match)
      if (decision) return decision
    }
    const cycles = findCycles(matches)
    // A failure in one cycle excuses that one alone.
    const excused = cycles.find((cycle) => ranksIn(cycle).some((rank) => this.#failures.has(rank)))
    return cycles.length > 0 ? this.#declareDeadlock(excused ? [excused] : cycles, []) : undefined
  }

  #compare(match: Match): Mismatch | undefined {
    return match.waits[0].call.transfers
      ? compareTransfers(callsOf(match))
      : compareCollective(callsOf(match))
  }

  /** Collectives are numbered within their group, for messages. */
  #count({ waits: [first] }: { waits: NextCall[] }): void {
    if (!first || first.call.transfers) return
    const { communicator } = first.call.group
    this.#collectivesMade.set(communicator, (this.#collectivesMade.get(communicator) ?? 0) + 1)
  }

  #findMismatch(match: Match): Decision | undefined {
    const mismatch = this.#compare(match)
    const nextCalls = callsOf(match)
    const { transfers, group } = match.waits[0].call
    const ordinal = transfers ? undefined : (this.#collectivesMade.get(group.communicator) ?? 0) + 1
    if (!mismatch) return undefined
    const refusal: Refusal = { type: 'mismatch', mismatch: { ...mismatch, ordinal } }
    return this.#release(nextCalls, ranksOf(nextCalls)) ?? { nextCalls, refusal }
  }

  #findAbsence(match: Match): Decision | undefined {
    const { phase } = match.waits[0].call
    const absent = match.awaited.flatMap((rank): Deadlock['absent'] => {
      const hasMovedOn = (this.#phases.get(rank) ?? 0) > phase
      const reason = this.#departed.get(rank) ?? (hasMovedOn ? 'teardown' : undefined)
      return reason ? [{ rank, reason }] : []
    })
    return absent.length > 0 ? this.#declareDeadlock([[match]], absent) : undefined
  }

  /** `parts` are the cycles, or the one match that waits for the absent ranks. */
  #declareDeadlock(parts: Match[][], absent: Deadlock['absent']): Decision {
    const matches = parts.flat()
    const nextCalls = matches.flatMap(({ waits }) => waits)
    const involved = new Set(ranksOf(absent.length > 0 ? absent : nextCalls))
    const waits = matches
      .flatMap((match) =>
        match.waits.map((wait) => {
          const own = wait.awaited.filter((rank) => involved.has(rank))
          return {
            ...wait,
            awaited: own.length > 0 ? own : match.awaited.filter((rank) => involved.has(rank)),
          }
        }),
      )
      .sort((left, right) => left.rank - right.rank)
    const cycles = absent.length > 0 ? [] : parts.map(ranksIn)
    const refusal: Refusal = { type: 'deadlock', deadlock: { waits, absent, cycles } }
    return this.#release(nextCalls, ranksOf([...nextCalls, ...absent])) ?? { nextCalls, refusal }
  }

  /** If one of these ranks has failed, a mismatch or deadlock among them is only an effect of that. */
  #release(nextCalls: NextCall[], involved: number[]): Decision | undefined {
    const failures = involved.flatMap((rank) => this.#failures.get(rank) ?? [])
    if (failures.length === 0) return undefined
    const culprits = ascending(failures.flatMap((failure) => failure.culprits))
    return { nextCalls, refusal: { type: 'peerFailed', culprits } }
  }

  #isOut(rank: number, phase: Phase): boolean {
    return (this.#failures.get(rank)?.phase ?? -1) >= phase
  }

  #noteFailure(rank: number, phase: Phase, culprits: number[]): void {
    const earlier = this.#failures.get(rank)
    this.#failures.set(rank, {
      phase: Math.max(phase, earlier?.phase ?? 0),
      culprits: earlier?.culprits ?? culprits,
    })
  }

  #withdraw({ rank, call }: NextCall): void {
    if (!this.#nextCalls.delete(rank)) return
    const channel = channelOf(call)
    const left = (this.#countsByChannel.get(channel) ?? 0) - 1
    if (left > 0) this.#countsByChannel.set(channel, left)
    else this.#countsByChannel.delete(channel)
  }
}
