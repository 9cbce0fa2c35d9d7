import type { Settings } from '../../shared/options/types.ts'
import {
  compareVersions,
  type DeviceFacts,
  type RankFacts,
  type SharingInEffect,
} from '../../shared/protocol/facts.ts'
import { range } from '../../shared/ranks.ts'
import { plural } from '../../shared/text.ts'

const OLDEST_WITH_P2P_SHARING = '2.30.3'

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
  candidates: DeviceFacts[],
  sharing: Settings['sharing'],
): GpuAssignment {
  const count = Math.min(worldSize, candidates.length)
  const ordinals = range(worldSize).map((rank) => Math.floor((rank * count) / worldSize))
  if (count === worldSize) return { candidates, count, ordinals, sharing: 'none' }
  if (sharing !== 'never') return { candidates, count, ordinals, sharing }
  throw new Error(
    `${plural(worldSize, 'rank')} need ${worldSize} GPUs with sharing: 'never', and ${count} ${count === 1 ? 'is' : 'are'} visible. ` +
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
 * process picks its own network, so every rank of such a world needs these. The user's values win.
 */
export function networkDefaults({ NCCL_NET = 'Socket' }: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return {
    NCCL_NET,
    NCCL_MNNVL_ENABLE: '0',
    ...(/^socket$/i.test(NCCL_NET) && { NCCL_IB_DISABLE: '1' }),
  }
}

/** Read from the GPUs that the ranks really opened, and the variables that they really have. */
export function observeSharing(ranks: RankFacts[]): SharingInEffect {
  const onGpus = ranks.filter(({ device }) => device.uuid)
  const distinct = (keyOf: (facts: RankFacts) => string): boolean =>
    new Set(onGpus.map(keyOf)).size === onGpus.length
  if (distinct(({ device }) => `${device.uuid}`)) return 'none'
  return distinct(({ device, env }) => `${device.uuid} ${env.NCCL_HOSTID}`) ? 'network' : 'p2p'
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
