import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import type { Per } from '../../shared/options/types.ts'
import type { WorldFacts } from '../../shared/protocol/facts.ts'
import type {
  LaunchGrant,
  LaunchRequest,
  ProgramLibrary,
  ProgramReport,
} from '../../shared/protocol/programs.ts'
import type { Schedule } from '../../shared/protocol/schedule.ts'
import { groupBy, range, ranksOf } from '../../shared/ranks.ts'
import { findPorts } from '../placement/environment.ts'
import type { ProgramGpus } from '../placement/gpu-numbers.ts'
import { LOOPBACK } from '../placement/host.ts'
import { gpuOfRank, type RankSlot } from '../placement/slots.ts'
import { firstHashSeed } from './hash-seeds.ts'
import type { WorldPlan } from './world-plan.ts'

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

type LaunchShape = Pick<LaunchRequest, 'per' | 'hasNodeVariables' | 'checkCalls' | 'virtualGpus'>
type Variables = LaunchGrant['variables']

/** The shape of pytest, and of `vitest-nccl launch`. */
export function plainShape(per: Per): LaunchShape {
  return { per, hasNodeVariables: false, checkCalls: undefined, virtualGpus: undefined }
}

/** The ranks that the pool starts have these, and suites read them as "already launched". */
const TORCHRUN_VARIABLES = [
  'RANK',
  'LOCAL_RANK',
  'WORLD_SIZE',
  'LOCAL_WORLD_SIZE',
  'MASTER_ADDR',
  'MASTER_PORT',
]

/** A device for each of the node's ranks, on the GPU that the rank has. native/virtual_gpus reads these. */
function virtualVariables(
  { slots, machines }: WorldPlan,
  rank: number,
  leased: string[],
): Variables {
  const { localRank, localSize } = slots[rank] as RankSlot
  const gpus = range(localSize).map(
    (local) => leased[gpuOfRank(machines, rank - localRank + local)?.ordinal ?? 0],
  )
  return { VITEST_NCCL_VIRTUAL_DEVICES: gpus.join(), CUDA_VISIBLE_DEVICES: range(localSize).join() }
}

function torchrunVariables(
  { size, slots, machines }: WorldPlan,
  rank: number,
  per: LaunchRequest['per'],
  hasVirtualGpus: boolean,
): Variables {
  const { node, localRank, localSize } = slots[rank] as RankSlot
  const nodes = (slots.at(-1)?.node ?? 0) + 1
  const assignment = hasVirtualGpus ? undefined : gpuOfRank(machines, rank)
  const group = { GROUP_RANK: `${node}`, GROUP_WORLD_SIZE: `${nodes}`, NODE_RANK: `${node}` }
  if (per === 'node')
    return {
      ...group,
      RANK: `${node}`,
      WORLD_SIZE: `${nodes}`,
      LOCAL_RANK: '0',
      LOCAL_WORLD_SIZE: `${localSize}`,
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

/** A program that runs once must not keep its rank's NCCL_HOSTID, which all the ranks that it starts would inherit. */
function hostIdOfNode({ slots, machines }: WorldPlan, rank: number): Variables {
  const isAlone = slots.at(-1)?.node === 0
  return gpuOfRank(machines, rank)?.sharing === 'network'
    ? { NCCL_HOSTID: isAlone ? undefined : `vitest-nccl-node-${slots[rank]?.node}` }
    : {}
}

/**
 * Each rank's part in a launch, with ports that no earlier one had. `folder` is for its logs.
 * Virtual GPUs are written into `facts`.
 */
export async function planLaunch(
  plan: WorldPlan,
  facts: Pick<WorldFacts, 'virtualGpus'>,
  { folder, gpus, library }: { folder: string; gpus: ProgramGpus[]; library: string | undefined },
  { per, hasNodeVariables, ...shape }: LaunchShape,
  schedule?: Schedule,
): Promise<LaunchGrant[]> {
  const isPlain = per === 'node' && !hasNodeVariables
  const wantsVirtualGpus = shape.virtualGpus ?? plan.virtualGpus ?? true
  const ports = await findPorts(plan.slots)
  const elastic = {
    MASTER_PORT: `${ports.master}`,
    TORCHELASTIC_RUN_ID: randomUUID(),
    TORCHELASTIC_RESTART_COUNT: '0',
    TORCHELASTIC_MAX_RESTARTS: '0',
    // The store opens only when the Python probe on rank 0 asks for it.
    TORCHELASTIC_USE_AGENT_STORE: 'False',
  }
  return plan.slots.map(({ host, localRank, localSize }, rank) => {
    const user = plan.environments[rank]?.user ?? {}
    const uuids = gpus[rank]?.uuids ?? []
    const rasPort = user.NCCL_RAS_ADDR ? undefined : ports.ras[rank]
    const hasVirtualGpus =
      wantsVirtualGpus && (gpuOfRank(plan.machines, rank)?.sharing ?? 'none') !== 'none'
    if (hasVirtualGpus) facts.virtualGpus = plan.size
    return {
      runningRank: per === 'node' ? rank - localRank : rank,
      hasVirtualGpus,
      gpuNumbers: hasVirtualGpus ? undefined : gpus[rank]?.numbers,
      watchesCalls: shape.checkCalls ?? plan.checkCalls,
      sanitizes: plan.sanitizes,
      schedule: plan.mayDelay ? (schedule ?? null) : undefined,
      // As under torchrun. Without the first, programs that share a machine would each take all its cores.
      defaults: {
        ...(per === 'rank' && localSize > 1 && { OMP_NUM_THREADS: '1' }),
        ...(!isPlain && { TORCH_NCCL_ASYNC_ERROR_HANDLING: '1' }),
      },
      variables: {
        // The fixture's rank has these already, unless its test has changed them.
        ...(!hasNodeVariables && uuids.length > 0 && { CUDA_VISIBLE_DEVICES: uuids.join() }),
        ...(isPlain
          ? Object.fromEntries(TORCHRUN_VARIABLES.map((name) => [name, user[name]]))
          : { ...torchrunVariables(plan, rank, per, hasVirtualGpus), ...elastic }),
        ...(hasVirtualGpus
          ? virtualVariables(plan, rank, uuids)
          : per === 'node' && hostIdOfNode(plan, rank)),
        VITEST_NCCL_HASH_SEEDS: `${firstHashSeed(plan.seed, rank)}`,
        ...(!user.GLOO_SOCKET_IFNAME && { GLOO_SOCKET_IFNAME: host.interfaceName }),
        ...(rasPort && { NCCL_RAS_ADDR: `${LOOPBACK}:${rasPort}` }),
      },
      folder: join(folder, `rank-${rank}`),
      library,
      rasPort,
      sharesStore: per === 'rank' && plan.size > 1,
    }
  })
}
