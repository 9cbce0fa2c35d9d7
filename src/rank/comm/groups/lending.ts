import { show } from '../../../shared/text.ts'
import type { CallSite } from '../call-site.ts'
import { requireGpu, rethrowTyped } from '../context.ts'
import { Membership } from './membership.ts'

/**
 * Lends users' native code a communicator of the same members. It is a blocking split of the
 * group's own, whose calls would return before they were enqueued, and it ends with the loan.
 */
export async function withCommunicator(
  group: Membership,
  use: unknown,
  site: CallSite,
): Promise<unknown> {
  if (typeof use !== 'function')
    throw new TypeError(
      `withCommunicator() takes a function of the communicator, but got ${show(use)}.`,
    )
  const { context, communicator, name } = group
  const { activity, communicators, engine } = context
  requireGpu(context, 'an ncclComm_t', site)
  const owner = activity.owner()
  const call = group.describe({ kind: 'withCommunicator' }, site)

  // The function starts inside the queue, so that later calls stay behind what it does at once.
  const { loan, used } = await activity.enqueue(async () => {
    const cleared = await group.clear(call, { color: 0, key: communicator.rank, isBlocking: true })
    const lent = communicators.get(cleared.communicator ?? -1)
    if (!lent) throw new Error('The communicator to lend was closed before it could be used.')
    const held = new Membership(context, `${name} (lent)`, lent, owner)
    held.forbidReuse(owner)
    await engine.synchronize().catch(rethrowTyped)
    const handle = await engine.lend(lent.id).catch(rethrowTyped)
    engine.makeCurrent()
    return {
      loan: held,
      used: new Promise((resolve) => resolve((use as (handle: bigint) => unknown)(handle))),
    }
  })
  try {
    const result = await used.catch(async (error: unknown) => {
      // The peers may be in a collective that this rank will never make.
      await communicators.reportFailure(loan.communicator)
      throw error
    })
    await activity.enqueue(() => communicators.run(loan.communicator, []))
    return result
  } finally {
    loan.end('lent out', false)
  }
}
