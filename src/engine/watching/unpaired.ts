// What a call that has no partner means. It may wait for one, or it may have completed all the same.

import type { Call } from '../../shared/protocol/calls.ts'
import { groupBy } from '../../shared/ranks.ts'
import type { SeenCall, SeenWait } from './conflicts.ts'
import type { RankProgress } from './rank-progress.ts'

/** NCCL runs these as sends and receives, so a peer may spell those out. */
const EXCHANGES = ['AlltoAll', 'Gather', 'Scatter']
/** The parent may hear of a call this much after it was made. */
const EVENT_DELAY_MS = 100

export function isExchange({ kind }: Call): boolean {
  return EXCHANGES.includes(kind)
}

export function isTransfer({ kind, transfers }: Call): boolean {
  return transfers !== undefined || kind === 'recv'
}

/** A call that only gives data can complete before its peers have made theirs. */
function needsPeers({ rank, call, bytes }: SeenCall): boolean {
  const isRoot = call.group.ranks[call.root ?? -1] === rank
  const kind = call.kind.toLowerCase()
  if (kind === 'send' || call.count === 0 || (call.transfers && !bytes)) return false
  if (kind === 'broadcast' || kind === 'scatter') return !isRoot
  return kind === 'reduce' || kind === 'gather' ? isRoot : true
}

export function isOverdue(
  { timeoutMs = Infinity, seenAt = Infinity }: SeenCall,
  atMs: number,
): boolean {
  return atMs - seenAt > timeoutMs - EVENT_DELAY_MS
}

export function hasCompleted(call: SeenCall, ranks: readonly RankProgress[]): boolean {
  const { idle, hasAborted } = ranks[call.rank] ?? {}
  if (!call.isOnGpu || !idle || call.turn > idle.turn) return call.stage === 'completed'
  // PyTorch's watchdog aborts a call that is overdue, which also leaves the GPU idle.
  return !(hasAborted && isOverdue(call, idle.atMs))
}

/**
 * The waits on communicators of which our picture must be wrong, since a call completed that could
 * not have without its peers. NCCL's log shows no completion. There it takes ranks that all exited
 * well, each with a call that the others seem to lack.
 */
export function findDisproved(waits: SeenWait[], ranks: readonly RankProgress[]): SeenWait[] {
  const hasExitedWell = (rank: number): boolean =>
    ranks[rank]?.end?.isGone === true && !ranks[rank].failure
  const isMutual = ({ rank, awaited }: SeenWait): boolean =>
    hasExitedWell(rank) &&
    awaited.every(
      (other) =>
        hasExitedWell(other) &&
        waits.some((each) => each.rank === other && each.awaited.includes(rank)),
    )
  const proofs = waits.filter(
    (wait) => needsPeers(wait) && (hasCompleted(wait, ranks) || (wait.isFromLog && isMutual(wait))),
  )
  if (proofs.length === 0) return []
  // A peer's half of such a call is filed under another communicator.
  const isOtherHalf = (wait: SeenWait): boolean =>
    (hasCompleted(wait, ranks) || wait.isFromLog) &&
    proofs.some(({ rank, awaited }) => awaited.includes(wait.rank) && wait.awaited.includes(rank))
  return groupBy(waits, ({ call }) => call.group.communicator)
    .filter((onGroup) => onGroup.some((wait) => proofs.includes(wait) || isOtherHalf(wait)))
    .flat()
}
