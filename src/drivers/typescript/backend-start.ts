import { checkSharingIsSupported, observeSharing } from '../../engine/placement/gpu-assignment.ts'
import type { Machine } from '../../engine/placement/slots.ts'
import type { WorldLease } from '../../engine/placement/world-lease.ts'
import { compareNodes } from '../../engine/verdicts/nodes.ts'
import { leaseGpus } from '../../engine/world/gpus.ts'
import type { RankRequest } from '../../engine/world/rank-processes.ts'
import { RanksLostError, setupFault } from '../../engine/world/ranks-lost.ts'
import type { WorldPlan } from '../../engine/world/world-plan.ts'
import { errorFromFailure } from '../../shared/protocol/errors.ts'
import type { LibraryFacts, RankFacts, WorldFacts } from '../../shared/protocol/facts.ts'
import type { Done } from '../../shared/protocol/messages/backend.ts'
import type { RankMethods } from '../../shared/protocol/messages/methods.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'
import { groupBy, minorityRanks, nameRanks, ranksOf } from '../../shared/ranks.ts'
import { indentedTable, messageOf } from '../../shared/text.ts'
import type { NodeRanks } from './node-ranks.ts'
import type { RankLogs } from './rank-logs.ts'

function findSharingFaults(ranks: RankFacts[]): Fault[] {
  try {
    checkSharingIsSupported(ranks)
    return []
  } catch (error) {
    return [setupFault(messageOf(error))]
  }
}

/** NCCL's own init would fail on mixed releases, and not say which ranks had which. */
function compareLibraries(libraries: LibraryFacts[], warnings: string[]): Fault[] {
  const loaded = libraries.map((library, rank) => ({ rank, ...library }))
  const byFile = groupBy(loaded, ({ path }) => path)
  if (byFile.length === 1) return []
  const table = indentedTable(
    byFile.map((bucket) => [nameRanks(ranksOf(bucket)), bucket[0].version, bucket[0].path]),
  )
  const byVersion = groupBy(loaded, ({ version }) => version)
  if (byVersion.length === 1)
    warnings.push(`The ranks loaded different files of one NCCL release:\n${table}`)
  const message = `The ranks loaded different NCCL releases, which cannot form a communicator:\n${table}\nSet the library option, which holds for every rank.`
  return byVersion.length === 1 ? [] : [setupFault(message, minorityRanks(byVersion))]
}

function tellGpus(processes: NodeRanks, machines: Machine[], granted: string[][]): void {
  for (const [index, { ranks, assignment }] of machines.entries()) {
    const gpus = granted[index] ?? []
    for (const [position, rank] of ranks.entries())
      processes.link(rank).tell('learnGpus', gpus, gpus[assignment.ordinals[position] ?? 0] ?? '')
  }
}

/** Resolves once the warnings are in `facts`. It reads each library, which takes a moment. */
async function checkVariables(
  { backend, slots, environments }: WorldPlan,
  libraries: LibraryFacts[],
  facts: WorldFacts,
): Promise<void> {
  const found = libraries.map(async (loaded, rank) =>
    backend === 'nccl'
      ? slots[rank]?.host.ask('findSuspiciousVariables', environments[rank]?.user ?? {}, loaded)
      : [],
  )
  facts.warnings.push(...new Set((await Promise.all(found)).flatMap((each) => each ?? [])))
}

/** Waits for the lease, and tells each rank which GPU is its own. Resolves to each machine's. */
export async function takeGpus(
  processes: NodeRanks,
  plan: WorldPlan,
  lease: WorldLease,
): Promise<string[][]> {
  const granted = await leaseGpus(processes, plan, lease)
  tellGpus(processes, plan.machines, granted)
  return granted
}

/** Has the ranks make their contexts while they import. A failure is left for the real start. */
export async function prepareGpus(
  processes: NodeRanks,
  { machines, purpose }: WorldPlan,
  lease: WorldLease,
): Promise<void> {
  const granted =
    machines.length > 0 && (await lease.acquire(machines, purpose).catch(() => undefined))
  if (!granted) return
  tellGpus(processes, machines, granted)
  for (const rank of processes.ranks) processes.link(rank).tell('prepareGpu')
}

/** Takes the GPUs, has every rank start its backend, and writes what they found into `facts`. */
export async function startBackend(
  processes: NodeRanks,
  plan: WorldPlan,
  lease: WorldLease,
  logs: RankLogs,
  facts: WorldFacts,
): Promise<void> {
  const refuse = (faults: Fault[]): void => {
    if (faults.length > 0) processes.markLost(new RanksLostError(faults, { isFinal: true }))
    if (processes.lostError) throw processes.lostError
  }
  const askAll = async <T>(ask: RankRequest<RankMethods, Done<T>>['ask']): Promise<T[]> => {
    const results = await processes.askAll({
      ranks: processes.ranks,
      label: 'the start of the backend',
      ask,
    })
    const failures = results.flatMap((result, rank) =>
      'failure' in result ? { rank, message: errorFromFailure(result.failure).message } : [],
    )
    refuse(
      groupBy(failures, ({ message }) => message).map((group) =>
        setupFault(group[0].message, ranksOf(group)),
      ),
    )
    return results.flatMap((result) => ('value' in result ? [result.value] : []))
  }
  const obstacle = plan.obstacle ?? plan.exclusion
  refuse(obstacle ? [setupFault(obstacle)] : [])

  const { backend: type, library, userVariables } = plan
  const libraries = await askAll((link, rank) =>
    link.ask('loadLibrary', {
      type,
      library,
      userVariables: userVariables[rank] ?? [],
      logging: type === 'nccl' ? logs.captureNccl(rank) : undefined,
    }),
  )
  await processes.guard(checkVariables(plan, libraries, facts))
  refuse(compareLibraries(libraries, facts.warnings))

  await takeGpus(processes, plan, lease)
  facts.ranks = await askAll((link) => link.ask('startDevice'))
  facts.sharing = observeSharing(facts.ranks)
  facts.warnings.push(...compareNodes(facts.ranks, userVariables.flat()))
  refuse(findSharingFaults(facts.ranks))
  for (const rank of processes.ranks) processes.link(rank).tell('learnSharing', facts.sharing)
}
