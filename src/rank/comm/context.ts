import { type Engine, toFailure } from '../../shared/addon/types.ts'
import { errorFromFailure } from '../../shared/protocol/errors.ts'
import type { RankFacts, SharingInEffect } from '../../shared/protocol/facts.ts'
import type { ParentLink } from '../../shared/protocol/messages/methods.ts'
import type { Activity } from './activity.ts'
import type { CallSite } from './call-site.ts'
import type { Communicators } from './groups/communicators.ts'

/** What a rank's groups, device and buffers have in common, once its backend has started. */
export interface Context {
  facts: RankFacts
  sharing: SharingInEffect
  stream: bigint
  checkCalls: boolean
  engine: Engine
  parent: ParentLink
  activity: Activity
  communicators: Communicators
}

/** On the host backend, what needs a GPU is an unmet requirement. */
export function requireGpu({ facts, activity }: Context, purpose: string, site: CallSite): void {
  if (facts.device.kind !== 'cuda')
    activity.round?.unmet([`requires the nccl backend for ${purpose}, but found host`], { site })
}

export function rethrowTyped(error: unknown): never {
  throw errorFromFailure(toFailure(error))
}

/** Queues work for the engine that involves no other rank. */
export function enqueueLocal<T>(
  { activity, engine }: Context,
  job: (engine: Engine) => Promise<T>,
): Promise<T> {
  return activity.enqueue(async () => job(engine)).catch(rethrowTyped)
}
