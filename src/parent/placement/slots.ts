import type { DeviceFacts } from '../../shared/protocol/facts.ts'
import { groupBy, range } from '../../shared/ranks.ts'
import { messageOf } from '../../shared/text.ts'
import type { Settings } from '../../shared/options/types.ts'
import { type Placement, placeRanks } from './gpu-assignment.ts'
import type { Site } from './host.ts'

/** Where one rank runs. */
export interface Seat {
  site: Site
  /** Among the nodes that the world uses. */
  node: number
  localRank: number
  localSize: number
}

/** One set of GPUs, and the ranks on it. Nodes that see the same GPUs are one machine. */
export interface Machine {
  site: Site
  ranks: number[]
  placement: Placement
}

/** How many ranks each node gets: evenly, and the first nodes before the last. */
export function spreadEvenly(size: number, nodes: number): number[] {
  return range(nodes).map((node) => Math.floor(size / nodes) + (node < size % nodes ? 1 : 0))
}

/** Consecutive ranks share a node, as under torchrun. */
export function seatRanks(sites: Site[], counts: number[]): Seat[] {
  return sites
    .map((site, index) => ({ site, localSize: counts[index] ?? 0 }))
    .filter(({ localSize }) => localSize > 0)
    .flatMap((used, node) =>
      range(used.localSize).map((localRank) => ({ ...used, node, localRank })),
    )
}

/** The first of the sites that sees any of this one's GPUs. */
export function ownerOfGpus(site: Site, gpusOf: ReadonlyMap<Site, DeviceFacts[]>): Site {
  const own = new Set(gpusOf.get(site)?.map(({ uuid }) => uuid))
  return [...gpusOf].find(([, gpus]) => gpus.some(({ uuid }) => own.has(uuid)))?.[0] ?? site
}

/** Throws if some machine has too few GPUs, and sharing is not allowed. */
export function placeOnMachines(
  seats: Seat[],
  gpusOf: ReadonlyMap<Site, DeviceFacts[]>,
  sharing: Settings['sharing'],
): Machine[] {
  const owners = new Map([...gpusOf.keys()].map((site) => [site, ownerOfGpus(site, gpusOf)]))
  const owned = seats.map(({ site }, rank) => ({ rank, site: owners.get(site) ?? site }))
  return groupBy(owned, ({ site }) => site).map((members) => {
    const [{ site }] = members
    try {
      return {
        site,
        ranks: members.map(({ rank }) => rank),
        placement: placeRanks(members.length, gpusOf.get(site) ?? [], sharing),
      }
    } catch (error) {
      throw site.isRemote ? new Error(`On ${site.name}, ${messageOf(error)}`) : error
    }
  })
}

/** A rank's placement, and its GPU's position among those that its machine leases. */
export function placeOf(
  machines: Machine[],
  rank: number,
): (Placement & { ordinal: number }) | undefined {
  const machine = machines.find(({ ranks }) => ranks.includes(rank))
  return (
    machine && {
      ...machine.placement,
      ordinal: machine.placement.ordinals[machine.ranks.indexOf(rank)] ?? 0,
    }
  )
}
