import { resolve } from 'node:path'
import { ensureBinaries } from '../../shared/addon/ensure.ts'
import { Cluster } from '../../parent/cluster/cluster.ts'
import { localSite, type Site } from '../../parent/placement/host.ts'
import type { LibraryFacts } from '../../shared/protocol/facts.ts'
import { messageOf } from '../../shared/text.ts'
import { defaultStartTimeout } from '../../shared/options/resolve.ts'
import { DEFAULT_OUTPUT_DIR, type Settings } from '../../shared/options/types.ts'
import { planWorld } from '../../parent/world/world-plan.ts'
import { checkAllReduces } from './all-reduce.ts'
import type { Finding } from './finding.ts'
import { examineNode } from './node.ts'

function announce(message: string): void {
  console.error(message)
}

function compareReleases(libraries: Map<Site, LibraryFacts | undefined>): Finding[] {
  const loaded = [...libraries].flatMap(([{ name }, library]) =>
    library ? { name, ...library } : [],
  )
  if (new Set(loaded.map(({ version }) => version)).size < 2) return []
  const text = `the nodes would load different releases: ${loaded.map(({ name, version }) => `${version} on ${name}`).join(', ')}`
  return [
    {
      check: 'NCCL',
      state: 'problem',
      text,
      remedy: 'Set the library option to one that they share.',
    },
  ]
}

async function* examineSites(
  settings: Settings,
  sites: Site[],
  sharedFolder: string | undefined,
  builtWith: string | undefined,
): AsyncGenerator<Finding> {
  const request = {
    settings,
    sites,
    sharedFolder,
    inheritedEnv: process.env,
    execArgv: [],
    vitestDist: '',
    isListing: false,
    isDebugging: false,
    variant: {},
    strictLane: undefined,
    purpose: 'vitest-nccl doctor',
    preparesGpus: false,
    makeLogFolder: () => '',
  }
  // Every node takes part in the all-reduce.
  const { worldSize } = settings
  const plan = await planWorld(
    request,
    worldSize === 'gpus' ? worldSize : Math.max(worldSize, sites.length),
  )
  const timeoutMs = settings.startTimeout ?? defaultStartTimeout(1)
  const examined = sites.map((site) => ({
    site,
    done: examineNode(plan, { site, env: site.inherit({ ...process.env }), timeoutMs }, builtWith),
  }))
  for (const { done } of examined) done.catch(() => {})
  const libraries = new Map<Site, LibraryFacts | undefined>()
  for (const { site, done } of examined) {
    const { findings, chosen } = await done
    libraries.set(site, chosen)
    yield* findings
  }
  const conflicts = plan.backend === 'nccl' ? compareReleases(libraries) : []
  yield* conflicts
  const canRun = [...libraries.values()].every(Boolean) && !plan.obstacle && conflicts.length === 0
  if (plan.backend === 'host' || canRun) yield* checkAllReduces(plan, libraries, timeoutMs)
  else
    yield { check: 'All-reduce', state: 'info', text: 'not tried, because of the problems above' }
}

/** The doctor's findings, as they come. Whatever loads CUDA or NCCL does so in a disposable process. */
export async function* examine(
  settings: Settings,
  builtWith: string | undefined,
): AsyncGenerator<Finding> {
  const binaries = await ensureBinaries(announce)
  if (!settings.cluster)
    return yield* examineSites(settings, [localSite(binaries, announce)], undefined, builtWith)

  const cluster = new Cluster({
    settings: settings.cluster,
    keeper: binaries.keeper,
    outputDir: settings.outputDir ?? resolve(DEFAULT_OUTPUT_DIR),
    startTimeoutMs: settings.startTimeout ?? defaultStartTimeout(1),
    announce,
  })
  try {
    const sites = await cluster.sites()
    yield {
      check: 'Cluster',
      state: 'ok',
      text: sites.map(({ name, address }) => `${name} at ${address}`).join(', '),
    }
    yield* examineSites(settings, sites, cluster.folder, builtWith)
  } catch (error) {
    yield { check: 'Cluster', state: 'problem', text: messageOf(error) }
  } finally {
    await cluster.close()
  }
}
