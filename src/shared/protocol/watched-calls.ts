import type { Signature } from './calls.ts'
import type { PythonError } from './python.ts'

// A program's groups and calls, from python/_vitest_nccl/calls.py and from NCCL's log.

export interface TensorFacts {
  dtype: string
  /** None for a sparse tensor. */
  count: number | null
  /** The bytes in one element. */
  width: number
}

export type OperatorArgument = TensorFacts | number | boolean | null | OperatorArgument[]

export interface GroupEvent {
  type: 'group'
  /** A number that means this group in this process's later events. */
  group: number
  /** PyTorch's name, which is the same on every member. */
  name: string
  description: string
  ranks: number[]
  /** The backend's class, and those inside it. */
  classes: string[]
  /** In the program's own default group, which `ranks` count in. */
  worldRank: number
  worldSize: number
  watchesCalls: boolean
}

export interface CallEvent {
  type: 'call'
  /** Without `c10d::`. */
  operator: string
  group: number
  backend: string
  arguments: Record<string, OperatorArgument | undefined>
  reduction?: string | null
  site: string
  /** The group's. */
  timeoutMs: number | null
  /** It is being captured in a CUDA graph, or comes from a thread that the program started. */
  isUnordered: boolean
  /** The exception that was being handled as the call was made. */
  inFlight?: PythonError
}

/** It has begun to make a group, which may wait for the other members. */
export interface MakingEvent {
  type: 'making'
  kind: string
  ranks: number[]
  site: string
  timeoutMs: number | null
  /** For the default group: its own rank, or -1, and what tells this world from another. */
  world?: { rank: number; id: string }
}

/** NCCL has logged the start of a communicator's init, or with `isReady` its end. */
export interface CommunicatorEvent {
  type: 'communicator'
  /** A number that means this communicator in this process's later events. */
  communicator: number
  /** The same in every member's log. */
  id: string
  rank: number
  size: number
  isSplit: boolean
  isReady: boolean
}

export interface LoggedEvent {
  type: 'logged'
  communicator: number
  signature: Signature
  bytes: number
}

/** It has begun to split or destroy a communicator, and makes no call on it meanwhile. */
export interface LeavingEvent {
  type: 'leaving'
  communicator: number
  reason: 'split' | 'destroy'
}

export type WatchEvent =
  | LeavingEvent
  | { type: 'splitEnded' }
  | GroupEvent
  | CallEvent
  | MakingEvent
  | CommunicatorEvent
  | LoggedEvent
  /** NCCL has logged the abort of a communicator. */
  | { type: 'aborted' }
  | { type: 'used'; group: number }
  | { type: 'made' }
  /** A call or a wait raised, or a group was aborted. */
  | { type: 'raised' }
  | { type: 'timedWait'; timeoutMs: number }
  | { type: 'unwatched'; reason: string }
