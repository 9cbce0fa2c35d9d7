import type { Signature } from './calls.ts'
import type { PythonError } from './python.ts'
import type { SanitizerEvent } from './sanitizer.ts'

// A program's groups and calls, from python/_vitest_nccl/probe/calls/ and from NCCL's log.

export interface TensorFacts {
  dtype: string
  /** None for a sparse tensor. */
  count: number | null
  /** The bytes in one element. */
  width: number
  /** Only if it has more than one dimension. */
  shape?: number[]
  /** Only if it is not contiguous. They count in elements. */
  strides?: number[]
}

export type OperatorArgument = TensorFacts | number | boolean | null | OperatorArgument[]

export interface GroupEvent {
  type: 'group'
  /** A number that means this group in this process's later events. */
  group: number
  /** PyTorch's name and description. Some releases give each member another. */
  name: string
  description: string
  /** The function of PyTorch's that made it. */
  madeBy: string
  isWorld: boolean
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
  /** A number that means this call in this process's later events. */
  call: number
  /** Without `c10d::`. */
  operator: string
  group: number
  backend: string
  isOnGpu: boolean
  arguments: Record<string, OperatorArgument>
  reduction?: string | null
  site: string
  /** The group's. */
  timeoutMs: number | null
  /** It is being captured in a CUDA graph, or comes from a thread that the program started. */
  isUnordered: boolean
  /** DDP has made it in a backward pass, for a bucket of gradients. */
  isDdps?: boolean
  /** The exception that was being handled as the call was made. */
  inFlight?: PythonError
}

/**
 * `posted`: an asynchronous send or receive has returned, and nothing waits for it yet.
 * `awaited`: something now does. `completed`: a wait for a call on the CPU has returned.
 */
export interface StageEvent {
  type: 'stage'
  calls: number[]
  stage: 'posted' | 'awaited' | 'completed'
}

/** For the default group. */
export interface WorldPlace {
  /** The process's own rank, or -1. */
  rank: number
  /** What tells this world from another. */
  id: string
}

/** It has begun to make a group, which may wait for the other members. */
export interface MakingEvent {
  type: 'making'
  kind: string
  ranks: number[]
  site: string
  timeoutMs: number | null
  world?: WorldPlace
}

/** NCCL has logged the start of a communicator's init, or with `isReady` its end. */
export interface CommunicatorEvent {
  type: 'communicator'
  /** A number that means this communicator in this process's later events. */
  communicator: number
  /** The same in every member's log. It is `null` if the log does not say who the members are. */
  id: string | null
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

/** What the hook on PyTorch's operators reports. */
export type HookEvent =
  | SanitizerEvent
  | GroupEvent
  | CallEvent
  | StageEvent
  | MakingEvent
  | { type: 'made' }
  | { type: 'used'; group: number }
  /** The group now has other members, and PyTorch does not say which. */
  | { type: 'reconfigured'; group: number }
  /** A call or a wait raised, or a group was aborted. */
  | { type: 'raised' }
  | { type: 'timedWait'; timeoutMs: number }
  /** All the calls that it has made on the GPU have completed. */
  | { type: 'deviceIdle' }

export type WatchEvent =
  | HookEvent
  | LeavingEvent
  | { type: 'splitEnded' }
  | CommunicatorEvent
  | LoggedEvent
  /** NCCL has logged the abort of a communicator. */
  | { type: 'aborted' }
