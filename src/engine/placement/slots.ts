import type { Settings } from '../../shared/options/types.ts'
import type { DeviceFacts } from '../../shared/protocol/facts.ts'
import { groupBy, range } from '../../shared/ranks.ts'
import { messageOf } from '../../shared/text.ts'
import { assignGpus, type GpuAssignment } from './gpu-assignment.ts'
import type { Host } from './host.ts'

/** Where one rank runs. */
export interface RankSlot {
  host: Host
  /** Among the nodes that the world uses. */
  node: number
  localRank: number
  localSize: number
}

/** One set of GPUs, and the ranks on it. Nodes that see the same GPUs are one machine. */
export interface Machine {
  host: Host
  ranks: number[]
  assignment: GpuAssignment
}

/** How many ranks each node gets: evenly, and the first nodes before the last. */
export function spreadEvenly(size: number, nodes: number): number[] {
  return range(nodes).map((node) => Math.floor(size / nodes) + (node < size % nodes ? 1 : 0))
}

/** Consecutive ranks share a node, as under torchrun. */
export function assignSlots(hosts: Host[], counts: number[]): RankSlot[] {
  return hosts
    .map((host, index) => ({ host, localSize: counts[index] ?? 0 }))
    .filter(({ localSize }) => localSize > 0)
    .flatMap((used, node) =>
      range(used.localSize).map((localRank) => ({ ...used, node, localRank })),
    )
}

/** The first of the hosts that sees any of this one's GPUs. */
export function ownerOfGpus(host: Host, gpusOf: ReadonlyMap<Host, DeviceFacts[]>): Host {
  const own = new Set(gpusOf.get(host)?.map(({ uuid }) => uuid))
  return [...gpusOf].find(([, gpus]) => gpus.some(({ uuid }) => own.has(uuid)))?.[0] ?? host
}

/** Throws if some machine has too few GPUs, and sharing is not allowed. */
export function placeOnMachines(
  slots: RankSlot[],
  gpusOf: ReadonlyMap<Host, DeviceFacts[]>,
  sharing: Settings['sharing'],
): Machine[] {
  const owners = new Map([...gpusOf.keys()].map((host) => [host, ownerOfGpus(host, gpusOf)]))
  const owned = slots.map(({ host }, rank) => ({ rank, host: owners.get(host) ?? host }))
  return groupBy(owned, ({ host }) => host).map((members) => {
    const [{ host }] = members
    try {
      return {
        host,
        ranks: members.map(({ rank }) => rank),
        assignment: assignGpus(members.length, gpusOf.get(host) ?? [], sharing),
      }
    } catch (error) {
      throw host.isRemote ? new Error(`On ${host.name}, ${messageOf(error)}`) : error
    }
  })
}

/** A rank's placement, and its GPU's position among those that its machine leases. */
export function gpuOfRank(
  machines: Machine[],
  rank: number,
): (GpuAssignment & { ordinal: number }) | undefined {
  const machine = machines.find(({ ranks }) => ranks.includes(rank))
  return (
    machine && {
      ...machine.assignment,
      ordinal: machine.assignment.ordinals[machine.ranks.indexOf(rank)] ?? 0,
    }
  )
}
