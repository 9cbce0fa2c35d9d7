import type { SeenCall } from './conflicts.ts'

export interface CaseEnd {
  isSkipped: boolean
  /** How many groups PyTorch has named. */
  groups?: number
  /** The rank's process has exited, so not even a later case can make a call. */
  isGone?: boolean
}

/** A rank's first failure. */
export interface RankFailure {
  message: string
  /** A call raised it. */
  isFromCall: boolean
  /** The failed call had waited for a peer, or lost one. */
  isFromPeer: boolean
  /** With no exception to say why, the process exited badly or aborted, or something else stopped it. */
  silently?: 'exited' | 'stopped' | undefined
  /** This failure's place among the failures of all ranks. */
  order: number
}

export interface RankProgress {
  rank: number
  part: number
  failure?: RankFailure | undefined
  end?: CaseEnd | undefined
  /** How many events it has reported. */
  turn: number
  /** When its GPU was last seen idle, among those events and on the parent's clock. */
  idle?: { turn: number; atMs: number }
  /** NCCL's log shows an abort, which PyTorch also makes as it closes a group. */
  hasAborted?: boolean
  /** One of its calls or waits raised, or it aborted a group. */
  hasRaised: boolean
  /** The rank raised or aborted after its last call, so it is not inside one. */
  hasLeftCall?: boolean
  waitTimeoutMs?: number
  /** The group that it is making at this moment. */
  making?: (SeenCall & { number: number }) | undefined
  /** How many groups it has begun to make, for each list of members. */
  made: Map<string, number>
}
