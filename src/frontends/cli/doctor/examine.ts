import { existsSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import { Cluster } from '../../../engine/cluster/cluster.ts'
import { type Host, localHost } from '../../../engine/placement/host.ts'
import { bareRequest, planWorld } from '../../../engine/world/world-plan.ts'
import { ensureBinaries } from '../../../shared/addon/ensure.ts'
import { defaultStartTimeout } from '../../../shared/options/resolve.ts'
import { DEFAULT_OUTPUT_DIR, type Settings } from '../../../shared/options/types.ts'
import { isDiskFull } from '../../../shared/programs/probe-losses.ts'
import type { LibraryFacts } from '../../../shared/protocol/facts.ts'
import { messageOf } from '../../../shared/text.ts'
import { checkAllReduces } from './all-reduce.ts'
import { type Finding, LOST_CHECK } from './finding.ts'
import { examineNode } from './node.ts'
import { examinePython } from './python.ts'

function announce(message: string): void {
  console.error(message)
}

function compareReleases(libraries: Map<Host, LibraryFacts | undefined>): Finding[] {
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

async function* examineHosts(
  settings: Settings,
  hosts: Host[],
  sharedFolder: string | undefined,
  builtWith: string | undefined,
): AsyncGenerator<Finding> {
  const request = { ...bareRequest(settings, hosts, 'vitest-nccl doctor'), sharedFolder }
  // Every node takes part in the all-reduce.
  const { worldSize } = settings
  const plan = await planWorld(
    request,
    worldSize === 'gpus' ? worldSize : Math.max(worldSize, hosts.length),
  )
  const timeoutMs = settings.startTimeout ?? defaultStartTimeout(1)
  const examined = hosts.map((host) => ({
    host,
    done: examineNode(plan, { host, env: host.inherit({ ...process.env }), timeoutMs }, builtWith),
  }))
  for (const { done } of examined) done.catch(() => {})
  const libraries = new Map<Host, LibraryFacts | undefined>()
  for (const { host, done } of examined) {
    const { findings, chosen } = await done
    libraries.set(host, chosen)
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
  yield* examineMachines(settings, builtWith)
  yield* await examinePython(settings)
  const outputDir = settings.outputDir ?? resolve(DEFAULT_OUTPUT_DIR)
  if (isDiskFull(existsSync(outputDir) ? outputDir : dirname(outputDir)))
    yield {
      check: LOST_CHECK,
      state: 'warning',
      text: `The disk of ${outputDir} is full, so NCCL's log and the report could not be written.`,
      remedy: 'Make room, or set outputDir or VITEST_NCCL_OUTPUT_DIR to a folder on another disk.',
    }
}

async function* examineMachines(
  settings: Settings,
  builtWith: string | undefined,
): AsyncGenerator<Finding> {
  const binaries = await ensureBinaries(announce)
  if (!settings.cluster)
    return yield* examineHosts(settings, [localHost(binaries, announce)], undefined, builtWith)

  const cluster = new Cluster({
    settings: settings.cluster,
    reaper: binaries.reaper,
    outputDir: settings.outputDir ?? resolve(DEFAULT_OUTPUT_DIR),
    startTimeoutMs: settings.startTimeout ?? defaultStartTimeout(1),
    announce,
  })
  try {
    const hosts = await cluster.hosts()
    yield {
      check: 'Cluster',
      state: 'ok',
      text: hosts.map(({ name, address }) => `${name} at ${address}`).join(', '),
    }
    for (const text of cluster.warnings) yield { check: 'Cluster', state: 'warning', text }
    yield* examineHosts(settings, hosts, cluster.folder, builtWith)
  } catch (error) {
    yield { check: 'Cluster', state: 'problem', text: messageOf(error) }
  } finally {
    await cluster.close()
  }
}
