import type { Signature } from '../../shared/protocol/calls.ts'
import type { CallEvent, OperatorArgument } from '../../shared/protocol/watched-calls.ts'
import type { WatchedCall } from '../matching/watched-calls.ts'
import { readLayouts, tensorsIn } from './tensors.ts'

// What the members of a group must agree on, for each of PyTorch's operators.

type Arguments = CallEvent['arguments']
type Reading = Pick<WatchedCall, 'tag' | 'bytes' | 'mayBeLonger' | 'isUnordered' | 'layouts'> & {
  signature: Signature
}

/** A sparse tensor has no count, and each rank may have other elements. */
function sizeOf(
  value: OperatorArgument | undefined,
): Pick<Signature, 'dtype' | 'count' | 'counts'> {
  const tensors = tensorsIn(value)
  const counts = tensors.flatMap(({ count }) => count ?? [])
  const dtype = tensors[0]?.dtype
  if (counts.length < tensors.length) return { dtype }
  return counts.length > 1 ? { dtype, counts } : { dtype, count: counts[0] }
}

/** `shares` has a tensor for each member. If they differ in size, so does each member's `own`. */
function sizeOfShares(
  own: OperatorArgument | undefined,
  shares: OperatorArgument | undefined,
): ReturnType<typeof sizeOf> {
  const all = sizeOf(shares)
  return new Set(all.counts).size > 1 ? all : sizeOf(own)
}

function rootOf({ root_rank: root }: Arguments): Pick<Signature, 'root'> {
  return typeof root === 'number' ? { root } : {}
}

function isEven({ input_split_sizes: sent, output_split_sizes: received }: Arguments): boolean {
  return [sent, received].flat().length === 0
}

/** Operators that do the same in the backend have one kind, since ranks may mix them. */
const COLLECTIVES: Record<string, (given: Arguments) => Signature> = {
  allreduce_: ({ tensors }) => ({ kind: 'all_reduce', ...sizeOf(tensors) }),
  allreduce_coalesced_: ({ tensors }) => ({ kind: 'all_reduce', ...sizeOf(tensors) }),
  broadcast_: (given) => ({ kind: 'broadcast', ...sizeOf(given.tensors), ...rootOf(given) }),
  reduce_: (given) => ({ kind: 'reduce', ...sizeOf(given.tensors), ...rootOf(given) }),
  allgather_: (given) => ({
    kind: 'all_gather',
    ...sizeOfShares(given.input_tensors, given.output_tensors),
  }),
  _allgather_base_: (given) => ({ kind: 'all_gather', ...sizeOf(given.input_tensor) }),
  allgather_coalesced_: (given) => ({ kind: 'all_gather', ...sizeOf(given.input_list) }),
  allgather_into_tensor_coalesced_: ({ inputs }) => ({ kind: 'all_gather', ...sizeOf(inputs) }),
  reduce_scatter_: (given) => ({
    kind: 'reduce_scatter',
    ...sizeOfShares(given.output_tensors, given.input_tensors),
  }),
  _reduce_scatter_base_: (given) => ({ kind: 'reduce_scatter', ...sizeOf(given.output_tensor) }),
  reduce_scatter_tensor_coalesced_: ({ outputs }) => ({
    kind: 'reduce_scatter',
    ...sizeOf(outputs),
  }),
  gather_: (given) => ({ kind: 'gather', ...sizeOf(given.input_tensors), ...rootOf(given) }),
  gather_into_tensor_: (given) => ({
    kind: 'gather',
    ...sizeOf(given.input_tensor),
    ...rootOf(given),
  }),
  scatter_: (given) => ({ kind: 'scatter', ...sizeOf(given.output_tensors), ...rootOf(given) }),
  alltoall_: (given) => ({ kind: 'all_to_all', dtype: sizeOf(given.input_tensors).dtype }),
  alltoall_base_: (given) => ({
    kind: 'all_to_all',
    ...sizeOf(given.input),
    ...(!isEven(given) && { count: undefined }),
  }),
  barrier: () => ({ kind: 'barrier' }),
  monitored_barrier_: () => ({ kind: 'monitored_barrier' }),
}

/** These operators do not reduce, so a member may pass the same bytes as another dtype. */
const MOVING = ['broadcast', 'all_gather', 'gather', 'scatter', 'all_to_all']

function readTransfer({ operator, backend, arguments: given }: CallEvent): Reading {
  const [{ dtype, count, width } = { dtype: '', count: 0, width: 0 }] = tensorsIn(given.tensors)
  const direction = operator === 'send' ? 'send' : 'recv'
  const peer = given.dst ?? given.src
  // NCCL ignores tags.
  const tag = /nccl/i.test(backend) ? undefined : Number(given.tag ?? 0)
  if (typeof peer !== 'number')
    return {
      signature: { kind: 'recv', dtype, count: count ?? 0, options: 'from any rank' },
      tag,
      isUnordered: 'receive',
    }
  return {
    signature: {
      kind: direction,
      transfers: [{ direction, peer, dtype, count: count ?? 0 }],
      ...(tag && { options: `tag ${tag}` }),
    },
    tag,
    bytes: (count ?? 0) * width,
    mayBeLonger: tag !== undefined,
  }
}

export function readOperator(event: CallEvent): Reading {
  const reading = readCall(event)
  const layouts = readLayouts(event)
  const layout = layouts.find(({ name }) => name)?.name
  return { ...reading, layouts, signature: { ...reading.signature, ...(layout && { layout }) } }
}

function readCall(event: CallEvent): Reading {
  const { operator, reduction, isUnordered } = event
  const read = Object.hasOwn(COLLECTIVES, operator) ? COLLECTIVES[operator] : undefined
  const unordered = isUnordered && ({ isUnordered: 'communicator' } as const)
  if (['send', 'recv_', 'recv_any_source_'].includes(operator))
    return { ...readTransfer(event), ...unordered }
  if (!read) return { signature: { kind: operator }, isUnordered: 'communicator' }
  // To its peers, a sum that one rank scales first is a sum.
  const op = reduction === 'premul_sum' ? 'sum' : (reduction ?? undefined)
  const signature = { ...read(event.arguments), op }
  const { kind, count = 0, dtype } = signature
  const tensor = tensorsIn(Object.values(event.arguments)).find((each) => each.dtype === dtype)
  const bytes = MOVING.includes(kind) ? count * (tensor?.width ?? 0) : undefined
  return { signature, bytes, ...unordered }
}

/** What messages call it, such as `all_reduce`. */
export function kindOfOperator(operator: string): string {
  return COLLECTIVES[operator]?.({}).kind ?? operator.replace(/(_any_source)?_$/, '')
}
