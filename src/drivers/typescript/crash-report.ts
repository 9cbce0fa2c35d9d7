import { type Death, examineCrash, explainDeaths } from '../../engine/verdicts/deaths.ts'
import type { CallRecord, Fault } from '../../shared/protocol/verdicts.ts'
import { ranksOf } from '../../shared/ranks.ts'
import type { WorldParts } from './round.ts'

function findLostNode({ processes: { deaths } }: WorldParts): Fault[] {
  const lost = [...deaths].flatMap(([rank, ending]) =>
    ending.how === 'lost' ? { rank, ...ending } : [],
  )
  const [first] = lost.sort((left, right) => left.rank - right.rank)
  const ranks = ranksOf(lost.filter(({ wasOnThatNode }) => wasOnThatNode))
  return first
    ? [{ kind: 'crash', ranks, error: { name: 'NodeLostError', message: first.reason } }]
    : []
}

async function findDeath(
  { plan, processes, watchdog }: WorldParts,
  rank: number,
  calls: CallRecord[],
): Promise<Death[]> {
  const ending = processes.deaths.get(rank)
  const [process, host] = [processes.processOf(rank), plan.slots[rank]?.host]
  if (!ending || ending.how === 'lost' || !process) return []
  const step = (processes.requests.get(rank) ?? watchdog.stepOf(rank))?.label
  const python = processes.pythonDeaths.get(rank)
  const crash = python ? python.crash : { trace: process.crashTrace, stack: [] }
  return [
    {
      rank,
      subject: python ? 'Python' : 'The process',
      when: `${step ? `in ${step}` : 'while it waited for the other ranks'}${host?.isRemote ? `, on ${host.name}` : ''}`,
      ending,
      crash: await examineCrash(host, ending, crash),
      calls,
      lastOutput: process.lastOutput,
    },
  ]
}

/** Kills what is left of the ranks. Resolves, when all are gone, to the faults that explain why. */
export async function killAndExplain(
  world: WorldParts,
  callsOf: (rank: number) => CallRecord[],
): Promise<Fault[]> {
  const { processes, watchdog } = world
  watchdog.stop()
  const unkillable = await processes.killAll()
  const deaths = await Promise.all(
    processes.ranks.map((rank) => findDeath(world, rank, callsOf(rank))),
  )
  const faults = [
    ...findLostNode(world),
    ...explainDeaths(deaths.flat()),
    ...(processes.lostError?.faults ?? []),
  ]
  if (unkillable.length === 0) return faults
  const message =
    'SIGKILL did not end the process. It is stuck in the kernel, which usually means a driver fault: see dmesg.'
  return [
    ...faults,
    { kind: 'timeout', ranks: unkillable, error: { name: 'TimeoutError', message } },
  ]
}
