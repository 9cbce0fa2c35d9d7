import coerce from 'semver/functions/coerce.js'
import satisfies from 'semver/functions/satisfies.js'
import validRange from 'semver/ranges/valid.js'
import { checkBoolean, checkChoice, checkCount, checkOptions, checkText } from '../shared/checks.ts'
import {
  type BackendType,
  CAPABILITY_NAMES,
  type Capabilities,
  cardOf,
  type WorldFacts,
} from '../shared/protocol/facts.ts'
import { groupBy, nameRanks, ranksOf } from '../shared/ranks.ts'
import { plural, show } from '../shared/text.ts'

export interface Requirements {
  backend?: BackendType
  minRanks?: number
  /** Machines. `NCCL_HOSTID` makes none. */
  minNodes?: number
  /** `true`: no two ranks share a GPU. */
  distinctGpus?: boolean
  /** A range of releases, such as `'>=2.29'`. */
  nccl?: string
  /** A range, such as `'>=9.0'`. */
  computeCapability?: string
  /** Of the world group. `'unknown'` meets neither value. */
  capabilities?: Partial<Record<keyof Capabilities, boolean>>
}

function checkRange(name: string, value: unknown): void {
  if (validRange(checkText(name, value)) !== null) return
  throw new TypeError(
    `${name} must be a range of versions, such as '>=2.29', but is ${show(value)}.`,
  )
}

const CHECKS: Record<keyof Requirements, (name: string, value: unknown) => unknown> = {
  backend: (name, value) => checkChoice(name, value, ['nccl', 'host']),
  minRanks: checkCount,
  minNodes: checkCount,
  distinctGpus: checkBoolean,
  nccl: checkRange,
  computeCapability: checkRange,
  capabilities: (name, value) =>
    Object.entries(checkOptions(name, value, CAPABILITY_NAMES)).map((entry) =>
      checkBoolean(...entry),
    ),
}

export function checkRequirements(given: unknown, options: unknown): Requirements {
  checkBoolean('optional', checkOptions('requires()', options, ['optional']).optional ?? false)
  const requirements = checkOptions(
    'requires()',
    given ?? null,
    Object.keys(CHECKS) as (keyof Requirements)[],
  )
  for (const [name, value] of Object.entries(requirements))
    if (value !== undefined) CHECKS[name as keyof Requirements](name, value)
  return requirements as Requirements
}

/** What falls short on some rank, with the ranks named unless it is all of them. */
function shortfall(need: string, found: string[], isEnough: (value: string) => boolean): string[] {
  const lacking = found
    .map((value, rank) => ({ rank, value }))
    .filter(({ value }) => !isEnough(value))
  const buckets = groupBy(lacking, ({ value }) => value).map((bucket) =>
    bucket.length === found.length
      ? bucket[0].value
      : `${bucket[0].value} on ${nameRanks(ranksOf(bucket))}`,
  )
  return buckets.length > 0 ? [`requires ${need}, but found ${buckets.join(', ')}`] : []
}

function isInRange(range: string): (value: string) => boolean {
  return (value) => satisfies(coerce(value) ?? '', range)
}

/** A sentence for each requirement that is not met, with what was needed and what was found. */
export function findUnmet(
  wanted: Requirements,
  { world, capabilities }: { world: WorldFacts; capabilities: Capabilities[] },
): string[] {
  const { backend, minRanks = 0, minNodes = 0, distinctGpus, nccl, computeCapability } = wanted
  const { ranks, size } = world
  const nodes = new Set(ranks.map(({ host }) => host)).size
  const gpus = new Set(ranks.flatMap(({ device }) => cardOf(device) ?? [])).size
  const unless = (isMet: boolean, need: string, found: string): string[] =>
    shortfall(need, [found], () => isMet)
  return [
    ...unless(!backend || backend === world.backend, `the ${backend} backend`, world.backend),
    ...unless(size >= minRanks, `at least ${plural(minRanks, 'rank')}`, `${size}`),
    ...unless(nodes >= minNodes, `at least ${plural(minNodes, 'node')}`, `${nodes}`),
    ...unless(
      !distinctGpus || gpus === size,
      'a GPU for each rank',
      `${plural(gpus, 'GPU')} for ${plural(size, 'rank')}`,
    ),
    ...(nccl
      ? shortfall(
          `NCCL ${nccl}`,
          ranks.map(({ library }) =>
            world.backend === 'nccl' ? library.version : 'the host backend',
          ),
          isInRange(nccl),
        )
      : []),
    ...(computeCapability
      ? shortfall(
          `compute capability ${computeCapability}`,
          ranks.map(({ device }) => device.computeCapability ?? 'no GPU'),
          isInRange(computeCapability),
        )
      : []),
    ...Object.entries(wanted.capabilities ?? {}).flatMap(([name, value]) => {
      const found = ranks.map(
        ({ rank }) => `${name}: ${capabilities[rank]?.[name as keyof Capabilities] ?? 'unknown'}`,
      )
      return shortfall(`${name}: ${value}`, found, (text) => text === `${name}: ${value}`)
    }),
  ]
}
