import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import type {
  LaunchGrant,
  LaunchRequest,
  ProgramLibrary,
  ProgramReport,
} from '../../shared/protocol/programs.ts'
import { groupBy, ranksOf } from '../../shared/ranks.ts'
import { findPorts } from '../placement/environment.ts'
import { LOOPBACK } from '../placement/host.ts'
import { gpuOfRank, type RankSlot } from '../placement/slots.ts'
import type { WorldPlan } from '../world/world-plan.ts'

/** The file that the `library` option stands for. Rejects if there is none. */
export async function findForcedLibrary(
  { library, slots }: WorldPlan,
  { usesOwnLibrary }: Pick<LaunchRequest, 'usesOwnLibrary'>,
): Promise<ProgramLibrary | undefined> {
  if (library === undefined || usesOwnLibrary) return undefined
  const found = await slots[0]?.host.ask('findLibraryFile', library)
  if (found) return found
  throw new Error(
    `The library option (${library}) is not a libnccl file or a prefix that has one, so programs cannot be made to load it.`,
  )
}

/** The ranks whose programs loaded another NCCL than the `forced` one. `text` follows their name. */
export function findStrayLibraries(
  reports: Pick<ProgramReport, 'rank' | 'library'>[],
  forced: ProgramLibrary | undefined,
): { ranks: number[]; text: string }[] {
  const stray = reports.filter(({ library }) => forced && library && library.path !== forced.path)
  return groupBy(stray, ({ library }) => library?.path).map((bucket) => ({
    ranks: ranksOf(bucket),
    text: `loaded NCCL ${bucket[0].library?.version} (${bucket[0].library?.path || 'linked into it'}), and not the library option's ${forced?.version} (${forced?.path})`,
  }))
}

function torchrunVariables(
  { size, slots, machines }: WorldPlan,
  rank: number,
  per: LaunchRequest['per'],
): LaunchGrant['variables'] {
  const { node, localRank, localSize } = slots[rank] as RankSlot
  const nodes = (slots.at(-1)?.node ?? 0) + 1
  const assignment = gpuOfRank(machines, rank)
  const group = { GROUP_RANK: `${node}`, GROUP_WORLD_SIZE: `${nodes}`, NODE_RANK: `${node}` }
  if (per === 'node') {
    // That of its rank would be inherited by all the ranks that it starts.
    const hostId = assignment?.sharing === 'network' && {
      NCCL_HOSTID: nodes > 1 ? `vitest-nccl-node-${node}` : undefined,
    }
    return {
      ...group,
      RANK: `${node}`,
      WORLD_SIZE: `${nodes}`,
      LOCAL_RANK: '0',
      LOCAL_WORLD_SIZE: `${localSize}`,
      ...hostId,
    }
  }
  return {
    ...group,
    RANK: `${rank}`,
    WORLD_SIZE: `${size}`,
    // Scripts pass it to set_device(), so on shared GPUs it counts those and not the ranks.
    LOCAL_RANK: `${assignment?.ordinal ?? localRank}`,
    LOCAL_WORLD_SIZE: `${assignment?.count ?? localSize}`,
    ROLE_NAME: 'default',
    ROLE_RANK: `${rank}`,
    ROLE_WORLD_SIZE: `${size}`,
  }
}

/** Each rank's part in a launch, with ports that no earlier one had. `folder` is for its logs. */
export async function planLaunch(
  plan: WorldPlan,
  folder: string,
  per: LaunchRequest['per'],
  library: string | undefined,
): Promise<LaunchGrant[]> {
  const ports = await findPorts(plan.slots)
  const elastic = {
    MASTER_PORT: `${ports.master}`,
    TORCHELASTIC_RUN_ID: randomUUID(),
    TORCHELASTIC_RESTART_COUNT: '0',
    TORCHELASTIC_MAX_RESTARTS: '0',
    // No agent holds a store, so rank 0 must.
    TORCHELASTIC_USE_AGENT_STORE: 'False',
  }
  return plan.slots.map(({ host, localRank }, rank) => {
    const user = plan.environments[rank]?.user ?? {}
    const rasPort = user.NCCL_RAS_ADDR ? undefined : ports.ras[rank]
    return {
      runningRank: per === 'node' ? rank - localRank : rank,
      variables: {
        ...torchrunVariables(plan, rank, per),
        ...elastic,
        ...(!user.GLOO_SOCKET_IFNAME && { GLOO_SOCKET_IFNAME: host.interfaceName }),
        ...(rasPort && { NCCL_RAS_ADDR: `${LOOPBACK}:${rasPort}` }),
      },
      folder: join(folder, `rank-${rank}`),
      library,
      rasPort,
    }
  })
}
