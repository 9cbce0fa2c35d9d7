import { checkSharingIsSupported, observeSharing } from '../../engine/placement/gpu-assignment.ts'
import { numberGpus, type ProgramGpus } from '../../engine/placement/gpu-numbers.ts'
import type { Machine } from '../../engine/placement/slots.ts'
import type { WorldLease } from '../../engine/placement/world-lease.ts'
import { compareNodes } from '../../engine/verdicts/nodes.ts'
import type { RankProcesses, RankRequest } from '../../engine/world/rank-processes.ts'
import { RanksLostError, setupFault } from '../../engine/world/ranks-lost.ts'
import type { WorldPlan } from '../../engine/world/world-plan.ts'
import { errorFromFailure } from '../../shared/protocol/errors.ts'
import type { LibraryFacts, RankFacts, WorldFacts } from '../../shared/protocol/facts.ts'
import type { Done } from '../../shared/protocol/messages/backend.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'
import { groupBy, minorityRanks, nameRanks, ranksOf } from '../../shared/ranks.ts'
import { indentedTable, messageOf } from '../../shared/text.ts'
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

function tellGpus(processes: RankProcesses, machines: Machine[], granted: string[][]): void {
  for (const [index, { ranks, assignment }] of machines.entries()) {
    const gpus = granted[index] ?? []
    // Where pytest runs once, it has the GPUs of ranks that the pool does not start.
    for (const [position, rank] of ranks.slice(0, processes.ranks.length).entries())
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
async function takeGpus(
  processes: RankProcesses,
  { machines, purpose, obstacle }: WorldPlan,
  lease: WorldLease,
): Promise<string[][]> {
  const refuse = (message: string): never => {
    processes.markLost(new RanksLostError([setupFault(message)], { isFinal: true }))
    throw processes.lostError
  }
  if (obstacle) refuse(obstacle)
  const granted = await processes.guard(
    lease.acquire(machines, purpose).catch((error: unknown) => refuse(messageOf(error))),
  )
  tellGpus(processes, machines, granted)
  return granted
}

/** Takes the GPUs for programs, which open them themselves, and writes them into `facts`. One entry for each rank. */
export async function takeGpusForPrograms(
  processes: RankProcesses,
  plan: WorldPlan,
  lease: WorldLease,
  facts: WorldFacts,
): Promise<ProgramGpus[]> {
  const hosts = plan.machines.length > 0 ? [...new Set(plan.slots.map(({ host }) => host))] : []
  const [leased, described, byBus] = await Promise.all([
    takeGpus(processes, plan, lease),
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

/** Has the ranks make their contexts while they import. A failure is left for the real start. */
export async function prepareGpus(
  processes: RankProcesses,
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
  processes: RankProcesses,
  plan: WorldPlan,
  lease: WorldLease,
  logs: RankLogs,
  facts: WorldFacts,
): Promise<void> {
  const refuse = (faults: Fault[]): void => {
    if (faults.length > 0) processes.markLost(new RanksLostError(faults, { isFinal: true }))
    if (processes.lostError) throw processes.lostError
  }
  const askAll = async <T>(ask: RankRequest<Done<T>>['ask']): Promise<T[]> => {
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
