import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import type { LaunchGrant, LaunchRequest, ProgramLibrary } from '../../shared/protocol/programs.ts'
import { findPorts } from '../placement/environment.ts'
import { LOOPBACK } from '../placement/host.ts'
import { gpuOfRank, type RankSlot } from '../placement/slots.ts'
import type { WorldPlan } from '../world/world-plan.ts'

/** The file that the `library` option stands for. Rejects if there is none. */
export async function findForcedLibrary(
  { library, slots }: WorldPlan,
  { usesOwnLibrary }: LaunchRequest,
): Promise<ProgramLibrary | undefined> {
  if (library === undefined || usesOwnLibrary) return undefined
  const found = await slots[0]?.host.ask('findLibraryFile', library)
  if (found) return found
  throw new Error(
    `The library option (${library}) is not a libnccl file or a prefix that has one, so programs cannot be made to load it.`,
  )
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

/** Each rank's part in the world's launch of this number, with ports that no earlier one had. */
export async function planLaunch(
  plan: WorldPlan,
  number: number,
  request: LaunchRequest,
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
      runningRank: request.per === 'node' ? rank - localRank : rank,
      variables: {
        ...torchrunVariables(plan, rank, request.per),
        ...elastic,
        ...(!user.GLOO_SOCKET_IFNAME && { GLOO_SOCKET_IFNAME: host.interfaceName }),
        ...(rasPort && { NCCL_RAS_ADDR: `${LOOPBACK}:${rasPort}` }),
      },
      folder: join(plan.logFolder ?? '', `launch-${number}`, `rank-${rank}`),
      library,
      rasPort,
    }
  })
}
