import { mkdtempSync, rmSync, symlinkSync } from 'node:fs'
import { basename, delimiter, join } from 'node:path'
import type { Binaries } from '../addon/binaries.ts'
import { packageRoot } from '../package.ts'
import { NcclLogTap } from '../process/nccl-log-tap.ts'
import { BY_BUS, type LaunchGrant } from '../protocol/programs.ts'
import { ProbeFolder } from './probe-folder.ts'

function prepend(entry: string, list: string | undefined): string {
  return list ? `${entry}${delimiter}${list}` : entry
}

/** The rank's variables, then torchrun's, then its `own`. It is all that the user can see or choose. */
export function programEnvironment(
  inherited: NodeJS.ProcessEnv,
  { variables, defaults, gpuNumbers }: LaunchGrant,
  own: NodeJS.ProcessEnv = {},
): NodeJS.ProcessEnv {
  // In another order the numbers could name GPUs that the world has not leased.
  const keepsOrder =
    (own.CUDA_DEVICE_ORDER ?? BY_BUS) === BY_BUS && !('CUDA_VISIBLE_DEVICES' in own)
  const gpus = gpuNumbers &&
    keepsOrder && { CUDA_DEVICE_ORDER: BY_BUS, CUDA_VISIBLE_DEVICES: gpuNumbers.join() }
  const all = { PYTHONUNBUFFERED: '1', ...defaults, ...inherited, ...variables, ...gpus, ...own }
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined))
}

/** With no `eventFile`, the probes record no event. */
export function probeVariables(
  env: NodeJS.ProcessEnv,
  folder: string,
  eventFile: string | undefined,
): NodeJS.ProcessEnv {
  const pythonProbe = join(packageRoot, 'python')
  return {
    VITEST_NCCL_PROBE_DIR: folder,
    VITEST_NCCL_EVENTS: eventFile,
    VITEST_NCCL_PYTHON_PROBE: pythonProbe,
    PYTHONPATH: prepend(pythonProbe, env.PYTHONPATH),
    // AddressSanitizer would refuse to start behind anything that is preloaded.
    ASAN_OPTIONS: prepend('verify_asan_link_order=0', env.ASAN_OPTIONS),
  }
}

/** LD_PRELOAD has no way to quote a space or a colon, so such a path gets a link with a plain one. */
function makePreloadable(paths: string[]): { paths: string[]; remove: () => void } {
  let folder: string | undefined
  const linkTo = (path: string): string => {
    folder ??= mkdtempSync('/tmp/vitest-nccl-preload-')
    const link = join(folder, basename(path).replace(/[\s:]/g, '_'))
    symlinkSync(path, link)
    return link
  }
  return {
    paths: paths.map((path) => (/[\s:]/.test(path) ? linkTo(path) : path)),
    remove: () => folder && rmSync(folder, { recursive: true, force: true }),
  }
}

export interface Probes
  extends Partial<Pick<LaunchGrant, 'library' | 'hasVirtualGpus' | 'schedule'>> {
  env: NodeJS.ProcessEnv
  folder: ProbeFolder
  binaries: Binaries
  watchesCalls: boolean
}

export function librariesToPreload({
  binaries,
  library,
  hasVirtualGpus,
  schedule,
}: Omit<Probes, 'env' | 'folder' | 'watchesCalls'>): string[] {
  return [
    // These two stand before a few of NCCL's functions.
    binaries.libraryProbe,
    ...(hasVirtualGpus ? [binaries.virtualGpus] : []),
    ...(library ? [library] : []),
    ...(schedule === undefined ? [] : [binaries.streamDelays]),
  ]
}

/** A program's variables with the probes added, and what to preload. Call `remove` once it has ended. */
export function addProbes(
  { env, folder, watchesCalls, ...libraries }: Probes,
  tap: NcclLogTap,
  eventFile: string,
): { env: NodeJS.ProcessEnv; preload: string[]; remove(): void } {
  // From NCCL 2.30.3 on, DESTROY has the aborts.
  const subsystems = watchesCalls ? ['INIT', 'COLL', 'DESTROY'] : ['INIT']
  const { paths, remove } = makePreloadable(librariesToPreload(libraries))
  return {
    env: {
      ...env,
      ...probeVariables(env, folder.folder, eventFile),
      ...tap.variables(folder.logPattern, subsystems),
      LD_PRELOAD: undefined,
    },
    preload: [...(env.LD_PRELOAD ? [env.LD_PRELOAD] : []), ...paths],
    remove,
  }
}
