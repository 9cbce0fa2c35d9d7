import type { CallSite } from '../call-site.ts'
import { planBarrier } from '../calls/collectives.ts'
import { operation } from '../calls/plan.ts'
import type { Membership } from './membership.ts'

/** NCCL connects a link on its first use, so this first sends a byte round the group, and to each member. */
export function findTransports(membership: Membership, site: CallSite): Promise<string[]> {
  const { communicator, context } = membership
  const { size } = communicator
  const scratch = membership.member(context.activity.owner()).allocate('uint8', 2 * size)
  const barrier = planBarrier(scratch)
  const toEveryone = operation('allToAll', 'uint8', 1, {
    input: scratch.placeOf(),
    output: scratch.placeOf(size),
  })
  const call = membership.describe({ kind: 'transports' }, site)
  const found = context.activity.enqueue(async () => {
    await membership.clear(call)
    for (const operations of [barrier.operations, [toEveryone]])
      await context.communicators.run(communicator, operations)
    const { payloads = [] } = await membership.clear(call, communicator.transports)
    return [...new Set((payloads as string[][]).flat())].sort()
  })
  scratch.free()
  return found
}
