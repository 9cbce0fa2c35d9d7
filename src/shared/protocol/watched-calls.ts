import type { PythonError } from './python.ts'

// What python/_vitest_nccl/calls.py reports of PyTorch's groups and calls.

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
  /** A number that means this group in this rank's later events. */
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

export type WatchEvent =
  | GroupEvent
  | CallEvent
  | { type: 'used'; group: number }
  /** It has begun to make a group, which may wait for the other members, and then has ended that. */
  | { type: 'making'; kind: string; ranks: number[]; site: string; timeoutMs: number | null }
  | { type: 'made' }
  /** A call or a wait raised, or a group was aborted. */
  | { type: 'raised' }
  | { type: 'timedWait'; timeoutMs: number }
  | { type: 'unwatched'; reason: string }
