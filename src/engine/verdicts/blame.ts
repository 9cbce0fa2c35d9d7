import { describeCall } from '../../shared/protocol/call-text.ts'
import type { Call, Wait } from '../../shared/protocol/calls.ts'
import type { Origin } from '../../shared/protocol/states.ts'
import { ascending, groupBy, nameRanks, ranksOf } from '../../shared/ranks.ts'
import { indentedTable } from '../../shared/text.ts'

/** Where a rank stood when time ran out. */
export interface Position {
  rank: number
  /** Such as "the test". None if it was already waiting for the others to finish. */
  step: string | undefined
  /** The rank's call, if some participant had not made the same one. */
  wait: Wait | undefined
  isInBackend: boolean
  isSilent: boolean
  /** No process has joined as this rank. It has yet to start, or shares another rank's process. */
  hasNoProcess?: boolean | undefined
  kernel?: string | undefined
  mpiCall?: string | undefined
  /** What it waits for outside any call, and the ranks that must act first, if those are known. */
  outside?: { text: string; awaited?: number[] } | undefined
  lastCall: { call: Call; wasAgreed: boolean } | undefined
}

/** Follows the waits from the ranks that ran out of time to the ranks that held them up. */
export function assignBlame(positions: readonly Position[], late: readonly number[]): number[] {
  const visited = new Set(late)
  const culprits: number[] = []
  for (const rank of visited) {
    const { wait, isInBackend, isSilent, lastCall, outside } = positions[rank] ?? {}
    const partners = isInBackend
      ? (lastCall?.call.group.ranks ?? positions.map((other) => other.rank))
      : []
    const silentPartners = partners.filter((partner) => positions[partner]?.isSilent)
    const holdingUp = isSilent ? [] : (outside?.awaited ?? wait?.awaited ?? silentPartners)
    if (holdingUp.length === 0) culprits.push(rank)
    for (const other of holdingUp) visited.add(other)
  }
  return ascending(culprits.length > 0 ? culprits : late)
}

/** The kernel or the call in which ranks were stuck, or else the culprit's last call. */
export function originOfTimeout(positions: readonly Position[], culprits: number[]): Origin {
  const places = positions.flatMap(
    ({ kernel, wait, isInBackend, lastCall }) =>
      kernel ?? wait?.call.site ?? (isInBackend ? lastCall?.call.site : undefined) ?? [],
  )
  const lastSite = positions[culprits[0] ?? -1]?.lastCall?.call.site
  return { place: [...new Set(places)].sort().join() || lastSite }
}

export function describePosition(
  { step, wait, isInBackend, isSilent, hasNoProcess, lastCall, kernel, mpiCall, outside }: Position,
  backend: string,
): string {
  const last = lastCall ? `; its last call was ${describeCall(lastCall.call)}` : ''
  if (hasNoProcess) return 'has not joined in a process of its own'
  if (isSilent) {
    return `not answering (a busy loop, a blocking native call or a stopped process)${step ? `, in ${step}` : ''}${last}`
  }
  if (kernel) return `running kernel '${kernel}', which has not ended${last}`
  if (outside) return outside.text
  if (mpiCall) return `inside ${mpiCall}`
  if (wait) return `waiting for ${nameRanks(wait.awaited)} in ${describeCall(wait.call)}`
  if (isInBackend) return `inside ${backend}, in ${lastCall ? describeCall(lastCall.call) : step}`
  return step ? `still in ${step}${last}` : 'finished'
}

export function describePositions(positions: readonly Position[], backend: string): string {
  const rows = groupBy(positions, (position) => describePosition(position, backend)).map(
    (group) => [nameRanks(ranksOf(group)), describePosition(group[0], backend)],
  )
  const inCalls = positions.filter(
    ({ isInBackend, lastCall, mpiCall }) => isInBackend && lastCall && !mpiCall,
  )
  const agreement = positions.some(({ wait }) => wait)
    ? '\nNot every rank had made the call.'
    : inCalls.length === 0
      ? ''
      : inCalls.every(({ lastCall }) => lastCall?.wasAgreed)
        ? `\nAll ranks had agreed on the call, so it is stuck inside ${backend}.`
        : '\nThe call went to the backend unchecked.'
  return `${indentedTable(rows)}${agreement}`
}
