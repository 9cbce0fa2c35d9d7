import type { Settings } from '../../shared/options/types.ts'
import {
  cardOf,
  compareVersions,
  type DeviceFacts,
  type RankFacts,
  type SharingInEffect,
} from '../../shared/protocol/facts.ts'
import { groupBy, range } from '../../shared/ranks.ts'
import { plural } from '../../shared/text.ts'

const OLDEST_WITH_P2P_SHARING = '2.30.3'
/** NCCL's manual says that its defaults suit two ranks on a GPU. They take 32 blocks each. */
const RANKS_THAT_DEFAULTS_SUIT = 2
const BLOCKS_FOR_EACH_GPU = 64

export const END_EXCLUSIVE_MODE =
  'An administrator can let processes share it, with nvidia-smi --compute-mode=DEFAULT or with MPS.'

export interface GpuAssignment {
  /** The GPUs that the world can use. Which of them it gets is decided when it leases them. */
  candidates: DeviceFacts[]
  count: number
  /** For each rank, its GPU's position among those leased. */
  ordinals: number[]
  sharing: SharingInEffect
}

/** A GPU for each rank if there are enough, and otherwise consecutive ranks share evenly. */
export function assignGpus(
  worldSize: number,
  visible: DeviceFacts[],
  sharing: Settings['sharing'],
): GpuAssignment {
  const cards = groupBy(visible, cardOf).map(([first]) => first)
  if (worldSize <= cards.length) {
    const candidates = worldSize > 1 ? cards : visible
    return { candidates, count: worldSize, ordinals: range(worldSize), sharing: 'none' }
  }
  const hasInstances = cards.length < visible.length
  const count = Math.min(worldSize, visible.length)
  const ordinals = range(worldSize).map((rank) => Math.floor((rank * count) / worldSize))
  // MIG instances cannot reach each other's memory.
  if (sharing !== 'never')
    return { candidates: visible, count, ordinals, sharing: hasInstances ? 'network' : sharing }
  throw new Error(
    `${plural(worldSize, 'rank')} need ${worldSize} GPUs with sharing: 'never', and ${cards.length} ${cards.length === 1 ? 'is' : 'are'} visible${hasInstances ? ', since NCCL counts the MIG instances of a card as one' : ''}. ` +
      "Lower worldSize, or let ranks share a GPU with sharing: 'network' or 'p2p'.",
  )
}

/** What makes NCCL accept several ranks on one GPU. */
export function sharingVariables(sharing: SharingInEffect, rank: number): NodeJS.ProcessEnv {
  if (sharing === 'none') return {}
  return sharing === 'p2p'
    ? { NCCL_MULTI_RANK_GPU_ENABLE: '1' }
    : { NCCL_HOSTID: `vitest-nccl-rank-${rank}` }
}

/**
 * Where ranks pose as nodes, NCCL would look for a fabric and for InfiniBand between them. Each
 * process picks its own network.
 */
function networkDefaults({ NCCL_NET = 'Socket' }: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return {
    NCCL_NET,
    NCCL_MNNVL_ENABLE: '0',
    ...(/^socket$/i.test(NCCL_NET) && { NCCL_IB_DISABLE: '1' }),
  }
}

/**
 * NVLS cannot serve ranks that share a GPU, and NCCL turns it off by itself only if the last two do.
 * Ranks whose blocks do not all fit on their GPU wait for each other for ever.
 */
function p2pDefaults(assignments: GpuAssignment[]): NodeJS.ProcessEnv {
  const most = Math.max(
    ...assignments.map(({ ordinals, count }) => Math.ceil(ordinals.length / count)),
  )
  return {
    NCCL_NVLS_ENABLE: '0',
    ...(most > RANKS_THAT_DEFAULTS_SUIT && {
      NCCL_MAX_CTAS: `${Math.max(1, Math.floor(BLOCKS_FOR_EACH_GPU / most))}`,
    }),
  }
}

/** What every rank of a world needs if any of them share a GPU. `user` wins over it. */
export function sharingDefaults(
  assignments: GpuAssignment[],
  user: NodeJS.ProcessEnv,
): NodeJS.ProcessEnv {
  const byP2p = assignments.filter(({ sharing }) => sharing === 'p2p')
  return {
    ...(assignments.some(({ sharing }) => sharing === 'network') && networkDefaults(user)),
    ...(byP2p.length > 0 && p2pDefaults(byP2p)),
  }
}

/** Read from the GPUs that the ranks really opened, and the variables that they really have. */
export function observeSharing(ranks: RankFacts[]): SharingInEffect {
  const onGpus = ranks.filter(({ device }) => device.uuid)
  const distinct = (keyOf: (facts: RankFacts) => string): boolean =>
    new Set(onGpus.map(keyOf)).size === onGpus.length
  if (distinct(({ device }) => `${cardOf(device)}`)) return 'none'
  return distinct(({ device, env }) => `${cardOf(device)} ${env.NCCL_HOSTID}`) ? 'network' : 'p2p'
}

export function checkSharingIsSupported(ranks: RankFacts[]): void {
  const library = ranks[0]?.library
  if (
    !library ||
    observeSharing(ranks) !== 'p2p' ||
    compareVersions(library.version, OLDEST_WITH_P2P_SHARING) >= 0
  )
    return
  throw new Error(
    `sharing: 'p2p' needs NCCL ${OLDEST_WITH_P2P_SHARING} or later, and ${library.path} is ${library.version}. Use sharing: 'network', or a newer library.`,
  )
}
