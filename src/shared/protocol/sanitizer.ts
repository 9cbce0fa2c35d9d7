// What python/_vitest_nccl/probe/sanitizer/ reports of the data in PyTorch's calls.

/** A call, by its operator without `c10d::` and the user's line. */
export interface CallPlace {
  operator: string
  site: string
}

/** An operator has used the memory of an asynchronous call for which nothing had waited. */
export interface BufferEvent {
  type: 'touched'
  call: CallPlace
  /** The call writes to that memory. Otherwise it only reads it. */
  isOutput: boolean
  by: CallPlace
  /** `by` is another call. Otherwise it is one of ATen's operators. */
  isByCall: boolean
  isWrite: boolean
}

/** The input of a call has such a value. */
export interface NonFiniteEvent {
  type: 'nonFinite'
  call: CallPlace
  value: 'a NaN' | 'an infinity'
  /** How many calls the process had made at this line since it began, with this one. */
  count: number
  /** In milliseconds since 1970, since the events of different ranks are read in any order. */
  atMs: number
}

/** Digests of parameters that these ranks should hold alike, after a step of an optimizer. */
export interface ReplicasEvent {
  type: 'replicas'
  ranks: number[]
  /** It is the same on each of them for the same model and optimizer. */
  model: number
  step: number
  site: string
  /** By the parameters' names, in their order. */
  digests: Record<string, number>
}

export type SanitizerEvent = BufferEvent | NonFiniteEvent | ReplicasEvent
