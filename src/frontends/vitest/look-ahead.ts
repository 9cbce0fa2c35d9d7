import type { ViteUserConfig } from 'vitest/config'
import { localHost } from '../../engine/placement/host.ts'
import { querySettingFor } from '../../engine/world/world-plan.ts'
import { findPackagedBinaries } from '../../shared/addon/ensure.ts'
import { resolveSettings } from '../../shared/options/resolve.ts'
import type { NcclOptions, Settings } from '../../shared/options/types.ts'
import { POOL_NAME } from './declaration.ts'
import { isListCommand } from './invocation.ts'

/** Bad options are reported later, when the project is set up. */
function guessSettings(options: NcclOptions | undefined): Settings | undefined {
  try {
    return resolveSettings(options, process.env, process.cwd())
  } catch {
    return undefined
  }
}

/** Asks the driver for its GPUs while Vitest is still starting. The first file finds the answer waiting. */
export function lookAhead(options: NcclOptions | undefined, { test }: ViteUserConfig): void {
  const usesPool = test?.pool === POOL_NAME || /--pool[= ]nccl\b/.test(process.argv.join(' '))
  const settings = usesPool && !isListCommand() ? guessSettings(options) : undefined
  if (!settings || settings.backend === 'host' || settings.cluster) return
  const binaries = findPackagedBinaries()
  if (!binaries) return
  const host = localHost(binaries, () => {})
  void host.ask(
    'findGpus',
    querySettingFor({ settings, inheritedEnv: { ...process.env, ...test?.env } }, host),
  )
}
