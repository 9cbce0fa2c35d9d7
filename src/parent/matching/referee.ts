import type {
  Absence,
  Call,
  Deadlock,
  NextCall,
  Phase,
  Refusal,
  Wait,
} from '../../shared/protocol/calls.ts'
import { ascending, ranksOf } from '../../shared/ranks.ts'
import { compareCollective, compareTransfers } from './compare.ts'
import { channelOf, findCycle, findMatches, type Match } from './matches.ts'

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

/**
 * Matches each rank's next call with those of its peers, during one round.
 * It has no timers: each method returns the decisions that follow from what is now known.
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
    const channel = channelOf(call)
    const present = (this.#countsByChannel.get(channel) ?? 0) + 1
    this.#nextCalls.set(rank, { rank, call })
    this.#countsByChannel.set(channel, present)
    if (call.phase > 0) this.#phases.set(rank, call.phase)

    // Fast path: all waiting ranks are in one collective, and its other members are on their way.
    const isUneventful =
      this.#departed.size + this.#failures.size + this.#closedGroups.size + this.#phases.size === 0
    const isFilling = !call.transfers && present < call.group.ranks.length
    return isUneventful && isFilling && this.#countsByChannel.size === 1 ? [] : this.#decide()
  }

  /** Rejects the calls that need this failed rank in this phase. Calls in teardown can still match. */
  fail(rank: number, phase: Phase, culprits = [rank]): Decision[] {
    this.#noteFailure(rank, phase, culprits)
    return this.#decide()
  }

  depart(rank: number, reason: 'finished' | 'skipped'): Decision[] {
    this.#departed.set(rank, reason)
    return this.#decide()
  }

  /** Calls on this communicator are refused from now on. */
  closeGroup(communicator: number, refusal: Refusal): Decision[] {
    if (!this.#closedGroups.has(communicator)) this.#closedGroups.set(communicator, refusal)
    return this.#decide()
  }

  /** The calls that are still waiting, each with every rank that holds it up. */
  waits(): Wait[] {
    return findMatches(this.#nextCalls.values()).flatMap(({ waits, awaited }) =>
      waits.map((wait) => (wait.awaited.length > 0 ? wait : { ...wait, awaited })),
    )
  }

  #decide(): Decision[] {
    const decisions: Decision[] = []
    for (let decision = this.#nextDecision(); decision; decision = this.#nextDecision()) {
      for (const next of decision.nextCalls) {
        this.#withdraw(next)
        if (decision.refusal?.type === 'peerFailed') {
          this.#noteFailure(next.rank, next.call.phase, decision.refusal.culprits)
        }
      }
      decisions.push(decision)
    }
    return decisions
  }

  #nextDecision(): Decision | undefined {
    for (const next of this.#nextCalls.values()) {
      const refusal = this.#closedGroups.get(next.call.group.communicator)
      if (refusal) return { nextCalls: [next], refusal }
      if (this.#isOut(next.rank, next.call.phase)) return this.#release([next], [next.rank])
    }

    const matches = findMatches(this.#nextCalls.values())
    for (const match of matches) {
      const decision = match.awaited.length === 0 ? this.#judge(match) : this.#findAbsence(match)
      if (decision) return decision
    }
    const cycle = findCycle(matches)
    return cycle && this.#declareDeadlock(cycle, [])
  }

  #judge({ waits }: Match): Decision {
    const nextCalls = waits.map(({ rank, call }) => ({ rank, call }))
    const { transfers, group } = waits[0].call
    const ordinal = transfers ? undefined : (this.#collectivesMade.get(group.communicator) ?? 0) + 1
    if (ordinal) this.#collectivesMade.set(group.communicator, ordinal)
    const mismatch = transfers ? compareTransfers(nextCalls) : compareCollective(nextCalls)
    if (!mismatch) return { nextCalls }
    const refusal: Refusal = { type: 'mismatch', mismatch: { ...mismatch, ordinal } }
    return this.#release(nextCalls, ranksOf(nextCalls)) ?? { nextCalls, refusal }
  }

  #findAbsence(match: Match): Decision | undefined {
    const { phase } = match.waits[0].call
    const out = match.awaited.filter((rank) => this.#isOut(rank, phase))
    if (out.length > 0) return this.#release(match.waits, out)

    const absent = match.awaited.flatMap((rank): Deadlock['absent'] => {
      const hasMovedOn = (this.#phases.get(rank) ?? 0) > phase
      const reason = this.#departed.get(rank) ?? (hasMovedOn ? 'teardown' : undefined)
      return reason ? [{ rank, reason }] : []
    })
    return absent.length > 0 ? this.#declareDeadlock([match], absent) : undefined
  }

  #declareDeadlock(matches: Match[], absent: Deadlock['absent']): Decision {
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
    const refusal: Refusal = { type: 'deadlock', deadlock: { waits, absent } }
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
    const channel = channelOf(call)
    const left = (this.#countsByChannel.get(channel) ?? 0) - 1
    this.#nextCalls.delete(rank)
    if (left > 0) this.#countsByChannel.set(channel, left)
    else this.#countsByChannel.delete(channel)
  }
}
