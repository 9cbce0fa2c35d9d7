import type { Vitest } from 'vitest/node'
import { checkIsShared } from '../../engine/cluster/shared-files.ts'
import { localHost } from '../../engine/placement/host.ts'
import type { WorldRequest } from '../../engine/world/world-plan.ts'
import { ensureBinaries } from '../../shared/addon/ensure.ts'
import { defaultStartTimeout } from '../../shared/options/resolve.ts'
import type { Settings } from '../../shared/options/types.ts'
import { RunState } from './run-state.ts'

/** Where a file's ranks can run: on this machine, or on the nodes of the project's cluster. */
export async function findHosts(
  vitest: Vitest,
  settings: Settings,
  filepath: string,
): Promise<Pick<WorldRequest, 'hosts' | 'sharedFolder'>> {
  const announce = (message: string): void => vitest.logger.warn(`[nccl] ${message}`)
  const binaries = await ensureBinaries(announce)
  const { clusters, outputDir } = RunState.of(vitest)
  if (!settings.cluster) return { hosts: [localHost(binaries, announce)], sharedFolder: undefined }

  const cluster = await clusters.get({
    settings: settings.cluster,
    reaper: binaries.reaper,
    outputDir,
    startTimeoutMs: settings.startTimeout ?? defaultStartTimeout(1),
    announce,
  })
  const hosts = await cluster.hosts()
  RunState.of(vitest).current?.record.warnings.push(...cluster.warnings)
  await checkIsShared(hosts, filepath)
  return { hosts, sharedFolder: cluster.folder }
}
