import type { Call, NextCall, Wait } from '../../shared/protocol/calls.ts'
import { ascending, groupBy, type NonEmpty } from '../../shared/ranks.ts'
import { peersOf, transfersWith } from './compare.ts'

/** Calls that run together or not at all: one collective, or connected sends and receives. */
export interface Match {
  waits: NonEmpty<Wait>
  /** The ranks that must make a call first. */
  awaited: number[]
}

export function channelOf(call: Call): string {
  return `${call.group.communicator} ${call.phase} ${call.transfers ? 'transfers' : 'collective'}`
}

function collectiveMatch(nextCalls: NonEmpty<NextCall>): Match {
  const byRank = new Map(nextCalls.map((next) => [next.rank, next]))
  const members = nextCalls[0].call.group.ranks
  const awaited = ascending(members.filter((rank) => !byRank.has(rank)))
  const waits = members
    .flatMap((rank) => byRank.get(rank) ?? [])
    .map((next) => ({ ...next, awaited }))
  return { waits: waits as NonEmpty<Wait>, awaited }
}

function arePaired(left: NextCall, right: NextCall): boolean {
  const balances = (from: NextCall, to: NextCall): boolean =>
    transfersWith(from, to.rank, 'send').length === transfersWith(to, from.rank, 'recv').length
  return balances(left, right) && balances(right, left)
}

function transferMatches(nextCalls: NextCall[]): Match[] {
  const byRank = new Map(nextCalls.map((next) => [next.rank, next]))
  const placed = new Set<NextCall>()
  const matches: Match[] = []
  for (const first of nextCalls) {
    if (placed.has(first)) continue
    const connected = new Set([first])
    const waits: Wait[] = []
    for (const next of connected) {
      placed.add(next)
      const awaited: number[] = []
      for (const peer of peersOf(next)) {
        const other = byRank.get(peer)
        if (other && arePaired(next, other)) connected.add(other)
        else awaited.push(peer)
      }
      waits.push({ ...next, awaited })
    }
    matches.push({
      waits: waits.sort((left, right) => left.rank - right.rank) as NonEmpty<Wait>,
      awaited: ascending(waits.flatMap(({ awaited }) => awaited)),
    })
  }
  return matches
}

export function findMatches(nextCalls: Iterable<NextCall>): Match[] {
  return groupBy(nextCalls, ({ call }) => channelOf(call)).flatMap((channel) =>
    channel[0].call.transfers ? transferMatches(channel) : [collectiveMatch(channel)],
  )
}

/**
 * Each set of matches that all wait, directly or not, for each other. A match needs every rank that it
 * awaits, and a rank that waits in a call can do nothing else, so none of them can ever run.
 */
export function findCycles(matches: Match[]): Match[][] {
  const matchOf = new Map(matches.flatMap((match) => match.waits.map(({ rank }) => [rank, match])))
  const reachableFrom = (start: Match): Set<Match> => {
    const next = (match: Match): Match[] => match.awaited.flatMap((rank) => matchOf.get(rank) ?? [])
    const reached = new Set(next(start))
    for (const match of reached) for (const further of next(match)) reached.add(further)
    return reached
  }
  const cycles: Match[][] = []
  for (const match of matches) {
    if (cycles.some((cycle) => cycle.includes(match))) continue
    const reached = reachableFrom(match)
    if (reached.has(match))
      cycles.push([...reached].filter((other) => reachableFrom(other).has(match)))
  }
  return cycles
}
