// Calls that differ, or that wait for a rank which will not make them.

import type { Absence, Deadlock, GroupLabel, Mismatch, Wait } from '../../shared/protocol/calls.ts'
import type { PythonError } from '../../shared/protocol/python.ts'
import type { StageEvent } from '../../shared/protocol/watched-calls.ts'
import { ascending, groupBy } from '../../shared/ranks.ts'
import type { WatchedCall } from '../matching/watched-calls.ts'

export interface SeenCall extends WatchedCall {
  timeoutMs: number | undefined
  /** On the parent's clock, for a call that has a timeout. */
  seenAt?: number
  inFlight?: PythonError | undefined
  isDdps?: boolean | undefined
  /** The call's place among all that its rank has reported. */
  turn: number
  isFromLog: boolean
  isOnGpu: boolean
  /** As far as its process has said. */
  stage?: StageEvent['stage']
}

export type SeenWait = SeenCall & Wait

export type Conflict = { calls: SeenCall[] } & ({ mismatch: Mismatch } | { deadlock: Deadlock })

/** One for each communicator on which some of these wait for a rank that has a reason to be absent. */
export function findDeadlocks(
  all: SeenWait[],
  reasonOf: (rank: number, group: GroupLabel) => Absence | undefined,
): Conflict[] {
  return groupBy(all, ({ call }) => call.group.communicator).flatMap((onGroup) => {
    const absent = ascending(onGroup.flatMap(({ awaited }) => awaited)).flatMap((rank) => {
      const reason = reasonOf(rank, onGroup[0].call.group)
      return reason ? { rank, reason } : []
    })
    const waits = onGroup.filter(({ awaited }) => absent.some(({ rank }) => awaited.includes(rank)))
    return waits.length > 0 ? { deadlock: { waits, absent }, calls: waits } : []
  })
}
