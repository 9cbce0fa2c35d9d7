import type { Vitest } from 'vitest/node'
import { ensureBinaries, findPackagedBinaries } from '../../shared/addon/ensure.ts'
import { checkIsShared } from '../cluster/shared-files.ts'
import { localSite } from '../placement/host.ts'
import { defaultStartTimeout } from '../../shared/options/resolve.ts'
import type { Settings } from '../../shared/options/types.ts'
import { probeSettingFor, type WorldRequest } from '../world/world-plan.ts'
import { RunState } from './run-state.ts'

/** Where a file's ranks can run: on this machine, or on the nodes of the project's cluster. */
export async function findSites(
  vitest: Vitest,
  settings: Settings,
  filepath: string,
): Promise<Pick<WorldRequest, 'sites' | 'sharedFolder'>> {
  const announce = (message: string): void => vitest.logger.warn(`[nccl] ${message}`)
  const binaries = await ensureBinaries(announce)
  if (!settings.cluster) return { sites: [localSite(binaries, announce)], sharedFolder: undefined }

  const { clusters, outputDir } = RunState.of(vitest)
  const cluster = await clusters.get({
    settings: settings.cluster,
    keeper: binaries.keeper,
    outputDir,
    startTimeoutMs: settings.startTimeout ?? defaultStartTimeout(1),
    announce,
  })
  const sites = await cluster.sites()
  await checkIsShared(sites, filepath)
  return { sites, sharedFolder: cluster.folder }
}

/** Asks the driver for its GPUs while Vitest is still starting. The first file finds the answer waiting. */
export function lookAhead(settings: Settings, configured: NodeJS.ProcessEnv | undefined): void {
  const isWorthIt =
    settings.backend !== 'host' && !settings.cluster && !process.argv.includes('list')
  const binaries = isWorthIt ? findPackagedBinaries() : undefined
  if (!binaries) return
  const site = localSite(binaries, () => {})
  void site.ask(
    'findGpus',
    probeSettingFor({ settings, inheritedEnv: { ...process.env, ...configured } }, site),
  )
}
