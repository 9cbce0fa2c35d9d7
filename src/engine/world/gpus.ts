// Takes a world's GPUs.

import type { WorldFacts } from '../../shared/protocol/facts.ts'
import { messageOf } from '../../shared/text.ts'
import { numberGpus, type ProgramGpus } from '../placement/gpu-numbers.ts'
import type { WorldLease } from '../placement/world-lease.ts'
import type { RankProcesses } from './rank-processes.ts'
import type { WorldPlan } from './world-plan.ts'

/** Waits for the lease. Resolves to each machine's GPUs, and rejects if the ranks are lost. */
export async function leaseGpus(
  processes: Pick<RankProcesses<object>, 'guard' | 'refuse'>,
  { machines, purpose, obstacle }: WorldPlan,
  lease: WorldLease,
): Promise<string[][]> {
  if (obstacle) processes.refuse(obstacle)
  return processes.guard(
    lease.acquire(machines, purpose).catch((error: unknown) => processes.refuse(messageOf(error))),
  )
}

/** For programs, which open the GPUs themselves. It writes them into `facts`, and has an entry for each rank. */
export async function describeForPrograms(
  leasing: Promise<string[][]>,
  plan: WorldPlan,
  facts: WorldFacts,
): Promise<ProgramGpus[]> {
  const hosts = plan.machines.length > 0 ? [...new Set(plan.slots.map(({ host }) => host))] : []
  const [leased, described, byBus] = await Promise.all([
    leasing,
    plan.describeGpus(),
    Promise.all(hosts.map((host) => plan.listGpusByBus(host))),
  ])
  facts.gpus = described.filter(({ uuid = '' }) => leased.flat().includes(uuid))
  const sharings = plan.machines.map(({ assignment }) => assignment.sharing)
  if (facts.ranks.length === 0) facts.sharing = sharings.find((each) => each !== 'none') ?? 'none'
  return plan.slots.map(({ host }, rank) => {
    const uuids = leased[plan.machines.findIndex(({ ranks }) => ranks.includes(rank))] ?? []
    return { uuids, numbers: numberGpus(uuids, byBus[hosts.indexOf(host)] ?? []) }
  })
}
