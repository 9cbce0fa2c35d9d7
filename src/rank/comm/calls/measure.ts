import { OPERATION_KINDS, type Operation } from '../../../shared/addon/types.ts'
import { checkOptions, checkWhole } from '../../../shared/checks.ts'
import { type CallKind, DTYPES, type Signature } from '../../../shared/protocol/calls.ts'
import { show } from '../../../shared/text.ts'
import { bytesPerElement } from '../buffers/dtypes.ts'
import type { CallSite } from '../call-site.ts'
import type { Membership } from '../groups/membership.ts'
import type { Measurement } from '../types.ts'
import { planBarrier } from './collectives.ts'
import { type Plan, type ReadyCall, sum } from './plan.ts'

const MOST_ITERATIONS = 10_000_000
/** Each rank's `count` stands for a share, and the whole is that times the ranks. */
const SHARED_OUT: readonly CallKind[] = [
  'allGather',
  'reduceScatter',
  'allToAll',
  'gather',
  'scatter',
]

/** The bytes that nccl-tests divides by the time. Other uneven calls and batches count the larger of sent and received. */
function bytesOf(kind: CallKind, operations: Operation[], size: number): number {
  const total = (...kinds: string[]): number =>
    sum(
      operations
        .filter((operation) => kinds.includes(OPERATION_KINDS[operation.kind] ?? ''))
        .map(({ count, dtype }) => count * bytesPerElement(DTYPES[dtype] ?? 'uint8')),
    )
  // An uneven one sends its share to every rank, which can be more than the result.
  if (kind === 'allGather' && total(kind) === 0) return total('recv')
  return Math.max(
    total('send'),
    total('recv'),
    total(kind) * (SHARED_OUT.includes(kind) ? size : 1),
  )
}

/** The share of those bytes that crosses a rank's link, which makes calls and sizes comparable. */
function busFactor(kind: CallKind, size: number): number {
  if (kind === 'allReduce') return (2 * (size - 1)) / size
  return SHARED_OUT.includes(kind) ? (size - 1) / size : 1
}

async function timeLaunch(
  group: Membership,
  launch: ReadyCall<unknown>,
  counts: Counts,
  barrier: ReadyCall<unknown>,
): Promise<number> {
  const { communicator, context } = group
  const time = (operations: Operation[], times: number): Promise<number> =>
    context.communicators.use(communicator, (engine) =>
      engine.time(communicator.id, operations, times),
    )
  await time(launch.operations, counts.warmup)
  await time(barrier.operations, 1)
  return (await time(launch.operations, counts.iterations)) / counts.iterations
}

interface Counts {
  iterations: number
  warmup: number
}

export function checkMeasurement(makeCall: unknown, options: unknown): Counts {
  if (typeof makeCall !== 'function')
    throw new TypeError(
      `measure() takes a function, as in measure(() => group.allReduce(x)), but got ${show(makeCall)}.`,
    )
  const { iterations = 20, warmup = 5 } = checkOptions('measure()', options, [
    'iterations',
    'warmup',
  ])
  return {
    iterations: checkWhole('iterations', iterations, 1, MOST_ITERATIONS),
    warmup: checkWhole('warmup', warmup, 0, MOST_ITERATIONS),
  }
}

/** Times one call, which the referee clears once for all its iterations. Every member takes part. */
export function measure(
  group: Membership,
  plan: Plan<unknown>,
  counts: Counts,
  site: CallSite,
): Promise<Measurement> {
  const { communicator, context } = group
  const kind = plan.signature.kind as CallKind
  const scratch = group.member(context.activity.owner()).allocate('uint8', 1)
  const barrier = planBarrier(scratch)
  const describe = (signature: Signature): ReturnType<Membership['describe']> =>
    group.describe(signature, site)
  const [match, call] = [
    describe({ kind: 'measure', options: show(counts) }),
    describe(plan.signature),
  ]
  const measured = context.activity.enqueue(async () => {
    await group.clear(match)
    const launch = await group.prepare(plan, call, true)
    const seconds = await timeLaunch(group, launch, counts, barrier)
    const own = { seconds, bytes: bytesOf(kind, launch.operations, communicator.size) }
    const all = ((await group.clear(match, own)).payloads ?? []) as (typeof own)[]
    const mean = sum(all.map((each) => each.seconds)) / all.length
    const bytes = Math.max(...all.map((each) => each.bytes))
    const algorithmBandwidth = bytes / mean / 1e9
    const busBandwidth = algorithmBandwidth * busFactor(kind, communicator.size)
    return Object.freeze({
      iterations: counts.iterations,
      bytes,
      timeMs: mean * 1000,
      algorithmBandwidth,
      busBandwidth,
    })
  })
  scratch.free()
  return measured
}
