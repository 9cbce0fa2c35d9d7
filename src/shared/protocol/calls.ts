/** In the order of NCCL's own numbers. */
export const DTYPES = [
  'int8',
  'uint8',
  'int32',
  'uint32',
  'int64',
  'uint64',
  'float16',
  'float32',
  'float64',
  'bfloat16',
  'float8e4m3',
  'float8e5m2',
] as const

export type DType = (typeof DTYPES)[number]

/** In the order of NCCL's own numbers, and of `Reduction` in native/core/operation.h. */
export const REDUCTIONS = ['sum', 'prod', 'max', 'min', 'avg', 'preMulSum'] as const

export type CallKind =
  | 'allReduce'
  | 'reduce'
  | 'broadcast'
  | 'allGather'
  | 'reduceScatter'
  | 'allToAll'
  | 'gather'
  | 'scatter'
  | 'send'
  | 'recv'
  | 'batch'
  | 'barrier'
  | 'allGatherObject'
  | 'toBeSameOnAllRanks'
  | 'newGroup'
  | 'split'
  | 'mesh'
  | 'transports'
  | 'registerWindow'
  | 'createDeviceComm'
  | 'withCommunicator'
  | 'measure'
  | 'launch'

/** In a watched call, PyTorch's own name for an operation or a dtype. */
type TorchName = string & {}

export interface Transfer {
  direction: 'send' | 'recv'
  /** Counts within the group. */
  peer: number
  count: number
  dtype: DType | TorchName
}

/** What a rank passed, as far as its peers must agree with it. */
export interface Signature {
  kind: CallKind | TorchName
  count?: number
  dtype?: DType | TorchName
  op?: string
  root?: number
  counts?: number[]
  ranks?: number[]
  /** How its tensors lie in memory, if that is not contiguously and the backend ignores their strides. */
  layout?: string
  /** A call's other options, as text. */
  options?: string
  sendCounts?: number[]
  recvCounts?: number[]
  /** The length of `out`, where only the peers' `sendCounts` can show whether it is right. */
  outLength?: number
  /** Present on point-to-point calls alone. */
  transfers?: Transfer[]
}

/** In the label of a call that all ranks make, and that the backend has no part in. */
export const NO_COMMUNICATOR = 0

export interface GroupLabel {
  communicator: number
  name: string
  /** The members' world ranks, in group order. */
  ranks: readonly number[]
}

/** A call of the test's body never matches one of its teardown. */
export const BODY = 0
export const TEARDOWN = 1
export type Phase = typeof BODY | typeof TEARDOWN

export interface Call extends Signature {
  group: GroupLabel
  phase: Phase
  /** `file:line` in the user's code. */
  site: string
}

/** As ranks send them. The parent knows the members, and N copies of N numbers would not scale. */
export type SentLabel = Omit<GroupLabel, 'ranks'>
export type SentCall = Omit<Call, 'group'> & { group: SentLabel }

/** The call that a rank is waiting to make. It makes one at a time. */
export interface NextCall {
  rank: number
  call: Call
}

export type MismatchField = keyof Omit<Signature, 'transfers' | 'outLength'> | 'out'

export interface Mismatch {
  field: MismatchField
  /** The collective's number among those of its group in this test. Transfers have none. */
  ordinal?: number
  /** Which two ranks disagree, where the calls are compared pair by pair. */
  detail?: string
  calls: NextCall[]
  culprits: number[]
}

export type Absence = 'finished' | 'skipped' | 'teardown' | 'split' | 'destroy'

export interface Wait extends NextCall {
  /** World ranks that have not made the matching call. */
  awaited: number[]
  /** The call needs nothing from them to return, and may have. */
  mayHaveReturned?: boolean
}

export interface Deadlock {
  waits: Wait[]
  /** Awaited ranks that will make no matching call. None, in a cycle. */
  absent: { rank: number; reason: Absence }[]
  /** The ranks of each separate cycle. */
  cycles?: number[][]
}

/** A failure of NCCL, CUDA or the host backend, as plain data. */
export interface BackendFailure {
  origin: 'nccl' | 'cuda' | 'host' | 'loader' | 'memory' | 'aborted' | 'usage'
  message: string
  call: string
  result: number
  warning: string
}

/** Why a call will not run, or was stopped. */
export type Refusal =
  | { type: 'mismatch'; mismatch: Mismatch }
  | { type: 'deadlock'; deadlock: Deadlock }
  | { type: 'peerFailed'; culprits: number[] }
  | { type: 'aborted'; group: string; rank: number }
  | { type: 'backend'; failure: BackendFailure }
  | { type: 'limit'; message: string }
