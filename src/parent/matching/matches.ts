import type { Call, Head, Wait } from '../../shared/protocol/calls.ts'
import { ascending, groupBy, type NonEmpty } from '../../shared/ranks.ts'
import { peersOf, transfersWith } from './compare.ts'

/** Heads that clear together or not at all: one collective, or connected transfers. */
export interface Meeting {
  waits: NonEmpty<Wait>
  /** The ranks that must make a call first. */
  awaited: number[]
}

export function channelOf(call: Call): string {
  return `${call.group.communicator} ${call.phase} ${call.transfers ? 'transfers' : 'collective'}`
}

function collectiveMeeting(heads: NonEmpty<Head>): Meeting {
  const byRank = new Map(heads.map((head) => [head.rank, head]))
  const members = heads[0].call.group.ranks
  const awaited = ascending(members.filter((rank) => !byRank.has(rank)))
  const waits = members
    .flatMap((rank) => byRank.get(rank) ?? [])
    .map((head) => ({ ...head, awaited }))
  return { waits: waits as NonEmpty<Wait>, awaited }
}

function arePaired(left: Head, right: Head): boolean {
  const balances = (from: Head, to: Head): boolean =>
    transfersWith(from, to.rank, 'send').length === transfersWith(to, from.rank, 'recv').length
  return balances(left, right) && balances(right, left)
}

function transferMeetings(heads: Head[]): Meeting[] {
  const byRank = new Map(heads.map((head) => [head.rank, head]))
  const placed = new Set<Head>()
  const meetings: Meeting[] = []
  for (const first of heads) {
    if (placed.has(first)) continue
    const connected = new Set([first])
    const waits: Wait[] = []
    for (const head of connected) {
      placed.add(head)
      const awaited: number[] = []
      for (const peer of peersOf(head)) {
        const other = byRank.get(peer)
        if (other && arePaired(head, other)) connected.add(other)
        else awaited.push(peer)
      }
      waits.push({ ...head, awaited })
    }
    meetings.push({
      waits: waits.sort((left, right) => left.rank - right.rank) as NonEmpty<Wait>,
      awaited: ascending(waits.flatMap(({ awaited }) => awaited)),
    })
  }
  return meetings
}

export function findMeetings(heads: Iterable<Head>): Meeting[] {
  return groupBy(heads, ({ call }) => channelOf(call)).flatMap((channel) =>
    channel[0].call.transfers ? transferMeetings(channel) : [collectiveMeeting(channel)],
  )
}

/**
 * Meetings that each wait, directly or not, for all the others. A meeting needs every rank that
 * it awaits, and a rank with a head can do nothing else, so none of them can ever clear.
 */
export function findCycle(meetings: Meeting[]): Meeting[] | undefined {
  const meetingOf = new Map(
    meetings.flatMap((meeting) => meeting.waits.map(({ rank }) => [rank, meeting])),
  )
  const reachableFrom = (start: Meeting): Set<Meeting> => {
    const next = (meeting: Meeting): Meeting[] =>
      meeting.awaited.flatMap((rank) => meetingOf.get(rank) ?? [])
    const reached = new Set(next(start))
    for (const meeting of reached) for (const further of next(meeting)) reached.add(further)
    return reached
  }
  for (const meeting of meetings) {
    const reached = reachableFrom(meeting)
    if (reached.has(meeting))
      return [...reached].filter((other) => reachableFrom(other).has(meeting))
  }
  return undefined
}
