// Bugs that depend on the order of a set show only if ranks have different hash seeds. So each program
// that the pool starts gets a range of them, from which native/probe/python_start.cc serves its Pythons.

import { createHash, randomInt } from 'node:crypto'
import { MAX_SEED } from '../../shared/options/types.ts'

const SEEDS_IN_A_RANGE = 2 ** 20
/** The seeds just below a range are for fork servers: one for pytest, and below it those for its children. */
const SEEDS_FOR_SERVERS = 16

/** The drawn seed lasts as long as this process, so that fork servers can serve the reruns of watch mode. */
export const DRAWN_SEED = randomInt(MAX_SEED)

export function firstHashSeed(seed: number, rank: number): number {
  const start = createHash('sha256').update(`${seed}`).digest().readUInt32LE() % 2 ** 30
  return start + SEEDS_FOR_SERVERS + rank * SEEDS_IN_A_RANGE
}

/**
 * For this rank's pytest, or the server from which it is forked. A seed that the user has set stays.
 * The mark differs from the seed, so that the library probe leaves it for the Python probe to remove.
 */
export function pytestSeedVariables(
  env: NodeJS.ProcessEnv,
  seed: number,
  rank: number,
): NodeJS.ProcessEnv {
  const own = `${firstHashSeed(seed, rank) - 1}`
  return env.PYTHONHASHSEED ? {} : { PYTHONHASHSEED: own, VITEST_NCCL_HASH_SEED: `=${own}` }
}
