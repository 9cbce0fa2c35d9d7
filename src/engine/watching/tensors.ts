// A call's tensors, and which of them the backend takes as they lie in memory.

import type {
  CallEvent,
  OperatorArgument,
  TensorFacts,
} from '../../shared/protocol/watched-calls.ts'
import { describeLayout, type TensorLayout } from '../matching/layouts.ts'

/** By operator, the arguments whose strides NCCL and Gloo both ignore. They copy the others, or refuse them. */
const ON_BOTH: Record<string, string[]> = {
  allreduce_: ['tensors'],
  broadcast_: ['tensors'],
  reduce_: ['tensors'],
  scatter_: ['output_tensors', 'input_tensors'],
  alltoall_base_: ['output', 'input'],
}

const ON_NCCL: Record<string, string[]> = {
  ...ON_BOTH,
  send: ['tensors'],
  recv_: ['tensors'],
  allreduce_coalesced_: ['tensors'],
  gather_: ['input_tensors', 'output_tensors'],
  _allgather_base_: ['input_tensor', 'output_tensor'],
  _reduce_scatter_base_: ['input_tensor', 'output_tensor'],
}

export function tensorsIn(value: OperatorArgument | undefined): TensorFacts[] {
  if (Array.isArray(value)) return value.flatMap(tensorsIn)
  return typeof value === 'object' && value ? [value] : []
}

export function readLayouts({ operator, backend, arguments: given }: CallEvent): TensorLayout[] {
  const isNccl = /nccl/i.test(backend)
  // Gloo copies this input, which closes its gaps and keeps the order of its elements.
  if (operator === '_reduce_scatter_base_' && !isNccl)
    return tensorsIn(given.input_tensor)
      .map(describeLayout)
      .filter(({ hasGaps }) => !hasGaps)
  // NCCL's inputs are copied into a contiguous tensor, which the output then meets.
  if (operator === 'reduce_scatter_' && isNccl)
    return tensorsIn(given.output_tensors)
      .flatMap((output) => [output, { ...output, strides: undefined }])
      .map(describeLayout)
  const names = (isNccl ? ON_NCCL : ON_BOTH)[operator] ?? []
  return names.flatMap((name) => tensorsIn(given[name])).map(describeLayout)
}
