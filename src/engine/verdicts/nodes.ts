import { isPerRankVariable, type RankFacts } from '../../shared/protocol/facts.ts'
import { groupBy } from '../../shared/ranks.ts'

/** A warning for each way in which the nodes differ. `chosen` are the variables in the user's `env`. */
export function compareNodes(ranks: RankFacts[], chosen: string[]): string[] {
  const nodes = groupBy(ranks, ({ host }) => host).map(([first]) => first)
  const variables = new Set(nodes.flatMap(({ env }) => Object.keys(env)))
  const readers: [string, (facts: RankFacts) => string | undefined][] = [
    ['GPU', ({ device }) => device.name],
    ['driver', ({ device }) => device.driverVersion],
    ...[...variables]
      .filter((name) => !isPerRankVariable(name) && !chosen.includes(name))
      .map((name): (typeof readers)[number] => [name, ({ env }) => env[name]]),
  ]
  return readers.flatMap(([subject, read]) => {
    const buckets = groupBy(nodes, read).map(
      (bucket) => `${read(bucket[0]) ?? 'not set'} on ${bucket.map(({ host }) => host).join(', ')}`,
    )
    return buckets.length > 1 ? `The nodes differ in ${subject}: ${buckets.join('; ')}.` : []
  })
}
