import type {
  Absence,
  Call,
  Deadlock,
  Head,
  Phase,
  Refusal,
  Wait,
} from '../../shared/protocol/calls.ts'
import { ascending, ranksOf } from '../../shared/ranks.ts'
import { compareCollective, compareTransfers } from './compare.ts'
import { channelOf, findCycle, findMeetings, type Meeting } from './matches.ts'

/** These heads may run, or, given a refusal, never will. */
export interface Ruling {
  heads: Head[]
  refusal?: Refusal
}

interface Trouble {
  /** The rank makes no more calls up to and including this phase. */
  phase: number
  culprits: number[]
}

/**
 * Matches the heads of the ranks' queues during one test attempt or stretch of hooks.
 * It keeps no time: each method returns the rulings that follow from what is now known.
 */
export class Referee {
  readonly #heads = new Map<number, Head>()
  readonly #headsByChannel = new Map<string, number>()
  readonly #phases = new Map<number, Phase>()
  readonly #departed = new Map<number, Absence>()
  readonly #troubles = new Map<number, Trouble>()
  readonly #closedGroups = new Map<number, Refusal>()
  readonly #collectivesMade = new Map<number, number>()

  announce(rank: number, call: Call): Ruling[] {
    const channel = channelOf(call)
    const present = (this.#headsByChannel.get(channel) ?? 0) + 1
    this.#heads.set(rank, { rank, call })
    this.#headsByChannel.set(channel, present)
    if (call.phase > 0) this.#phases.set(rank, call.phase)

    // The usual case costs nothing: every head is in one collective, and the rest are on their way.
    const isUneventful =
      this.#departed.size + this.#troubles.size + this.#closedGroups.size + this.#phases.size === 0
    const isFilling = !call.transfers && present < call.group.ranks.length
    return isUneventful && isFilling && this.#headsByChannel.size === 1 ? [] : this.#rule()
  }

  /** The rank has failed. Those who need it in this phase are released; teardown may still meet. */
  fail(rank: number, phase: Phase, culprits = [rank]): Ruling[] {
    this.#noteTrouble(rank, phase, culprits)
    return this.#rule()
  }

  depart(rank: number, reason: 'finished' | 'skipped'): Ruling[] {
    this.#departed.set(rank, reason)
    return this.#rule()
  }

  /** Calls on this communicator are refused from now on. */
  closeGroup(communicator: number, refusal: Refusal): Ruling[] {
    if (!this.#closedGroups.has(communicator)) this.#closedGroups.set(communicator, refusal)
    return this.#rule()
  }

  /** The uncleared heads, each with every rank that holds it up. */
  waits(): Wait[] {
    return findMeetings(this.#heads.values()).flatMap(({ waits, awaited }) =>
      waits.map((wait) => (wait.awaited.length > 0 ? wait : { ...wait, awaited })),
    )
  }

  #rule(): Ruling[] {
    const rulings: Ruling[] = []
    for (let ruling = this.#nextRuling(); ruling; ruling = this.#nextRuling()) {
      for (const head of ruling.heads) {
        this.#withdraw(head)
        if (ruling.refusal?.type === 'peerFailed') {
          this.#noteTrouble(head.rank, head.call.phase, ruling.refusal.culprits)
        }
      }
      rulings.push(ruling)
    }
    return rulings
  }

  #nextRuling(): Ruling | undefined {
    for (const head of this.#heads.values()) {
      const refusal = this.#closedGroups.get(head.call.group.communicator)
      if (refusal) return { heads: [head], refusal }
      if (this.#isOut(head.rank, head.call.phase)) return this.#release([head], [head.rank])
    }

    const meetings = findMeetings(this.#heads.values())
    for (const meeting of meetings) {
      const ruling =
        meeting.awaited.length === 0 ? this.#judge(meeting) : this.#findAbsence(meeting)
      if (ruling) return ruling
    }
    const cycle = findCycle(meetings)
    return cycle && this.#declareDeadlock(cycle, [])
  }

  #judge({ waits }: Meeting): Ruling {
    const heads = waits.map(({ rank, call }) => ({ rank, call }))
    const { transfers, group } = waits[0].call
    const ordinal = transfers ? undefined : (this.#collectivesMade.get(group.communicator) ?? 0) + 1
    if (ordinal) this.#collectivesMade.set(group.communicator, ordinal)
    const mismatch = transfers ? compareTransfers(heads) : compareCollective(heads)
    if (!mismatch) return { heads }
    const refusal: Refusal = { type: 'mismatch', mismatch: { ...mismatch, ordinal } }
    return this.#release(heads, ranksOf(heads)) ?? { heads, refusal }
  }

  #findAbsence(meeting: Meeting): Ruling | undefined {
    const { phase } = meeting.waits[0].call
    const out = meeting.awaited.filter((rank) => this.#isOut(rank, phase))
    if (out.length > 0) return this.#release(meeting.waits, out)

    const absent = meeting.awaited.flatMap((rank): Deadlock['absent'] => {
      const hasMovedOn = (this.#phases.get(rank) ?? 0) > phase
      const reason = this.#departed.get(rank) ?? (hasMovedOn ? 'teardown' : undefined)
      return reason ? [{ rank, reason }] : []
    })
    return absent.length > 0 ? this.#declareDeadlock([meeting], absent) : undefined
  }

  #declareDeadlock(meetings: Meeting[], absent: Deadlock['absent']): Ruling {
    const heads = meetings.flatMap(({ waits }) => waits)
    const involved = new Set(ranksOf(absent.length > 0 ? absent : heads))
    const waits = meetings
      .flatMap((meeting) =>
        meeting.waits.map((wait) => {
          const own = wait.awaited.filter((rank) => involved.has(rank))
          return {
            ...wait,
            awaited: own.length > 0 ? own : meeting.awaited.filter((rank) => involved.has(rank)),
          }
        }),
      )
      .sort((left, right) => left.rank - right.rank)
    const refusal: Refusal = { type: 'deadlock', deadlock: { waits, absent } }
    return this.#release(heads, ranksOf([...heads, ...absent])) ?? { heads, refusal }
  }

  /** Once one of these ranks has failed, disorder among them is an effect and not a finding. */
  #release(heads: Head[], involved: number[]): Ruling | undefined {
    const troubles = involved.flatMap((rank) => this.#troubles.get(rank) ?? [])
    if (troubles.length === 0) return undefined
    const culprits = ascending(troubles.flatMap((trouble) => trouble.culprits))
    return { heads, refusal: { type: 'peerFailed', culprits } }
  }

  #isOut(rank: number, phase: Phase): boolean {
    return (this.#troubles.get(rank)?.phase ?? -1) >= phase
  }

  #noteTrouble(rank: number, phase: Phase, culprits: number[]): void {
    const earlier = this.#troubles.get(rank)
    this.#troubles.set(rank, {
      phase: Math.max(phase, earlier?.phase ?? 0),
      culprits: earlier?.culprits ?? culprits,
    })
  }

  #withdraw({ rank, call }: Head): void {
    const channel = channelOf(call)
    const left = (this.#headsByChannel.get(channel) ?? 0) - 1
    this.#heads.delete(rank)
    if (left > 0) this.#headsByChannel.set(channel, left)
    else this.#headsByChannel.delete(channel)
  }
}
