import { isPerRankVariable, type RankFacts } from '../../../shared/protocol/facts.ts'
import { groupBy, nameRanks, ranksOf } from '../../../shared/ranks.ts'
import { describeWorlds } from '../digest.ts'
import type { ReportedWorld } from '../types.ts'
import { html, type Markup, table } from './markup.ts'

const IDENTITIES = ['Host', 'GPU UUID']

function factsOf({ host, device, library, env }: RankFacts): Map<string, string | undefined> {
  const { fabric } = device
  const fixed = {
    Host: host,
    Device: device.name,
    'GPU UUID': device.uuid,
    'Compute capability': device.computeCapability,
    Driver: device.driverVersion,
    CUDA: device.cudaVersion,
    Fabric:
      fabric &&
      [
        fabric.state,
        fabric.clusterUuid &&
          `cluster ${fabric.clusterUuid}, clique ${fabric.cliqueId}, status ${fabric.status}`,
      ]
        .filter(Boolean)
        .join(': '),
    Library: library.path,
    Version: library.version,
    'Passed over': library.passedOver.join('\n') || undefined,
  }
  return new Map(
    [...Object.entries(fixed), ...Object.entries(env)].filter(([, value]) => value !== undefined),
  )
}

export function renderEnvironment(world: ReportedWorld): Markup {
  const ranks = world.ranks.map((facts) => ({ rank: facts.rank, facts: factsOf(facts) }))
  const rows = [...new Set(ranks.flatMap(({ facts }) => [...facts.keys()]))].map((name) => {
    const buckets = groupBy(ranks, ({ facts }) => facts.get(name))
    const isNews = buckets.length > 1 && !IDENTITIES.includes(name) && !isPerRankVariable(name)
    const values = buckets.map(
      (bucket) =>
        html`<div>${buckets.length > 1 && html`<small>${nameRanks(ranksOf(bucket))}</small> `}<code>${bucket[0].facts.get(name) ?? '(not set)'}</code></div>`,
    )
    return html`<tr${isNews && html` class="differs"`}><th scope="row">${name}${isNews && html` <span class="badge blocked">differs</span>`}</th><td>${values}</td></tr>`
  })
  return html`<h3>World ${world.id}${world.project && ` (${world.project})`}: ${describeWorlds([world])}</h3>${rows.length > 0 && table(['Fact', 'Value'], rows)}`
}
