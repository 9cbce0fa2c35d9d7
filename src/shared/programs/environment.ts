import { mkdtempSync, rmSync, symlinkSync } from 'node:fs'
import { basename, delimiter, join } from 'node:path'
import { packageRoot } from '../package.ts'
import { NcclLogTap } from '../process/nccl-log-tap.ts'
import type { LaunchGrant, LaunchRequest } from '../protocol/programs.ts'
import { ProbeFolder } from './probe-folder.ts'

function prepend(entry: string, list: string | undefined): string {
  return list ? `${entry}${delimiter}${list}` : entry
}

/** The rank's variables, then torchrun's, then its `own`. It is all that the user can see or choose. */
export function programEnvironment(
  inherited: NodeJS.ProcessEnv,
  per: LaunchRequest['per'],
  { variables }: LaunchGrant,
  own: NodeJS.ProcessEnv = {},
): NodeJS.ProcessEnv {
  // As under torchrun. Without the first, programs that share a machine would each take all its cores.
  const defaults = {
    ...(per === 'rank' && variables.WORLD_SIZE !== '1' && { OMP_NUM_THREADS: '1' }),
    PYTHONUNBUFFERED: '1',
    TORCH_NCCL_ASYNC_ERROR_HANDLING: '1',
  }
  const all = { ...defaults, ...inherited, ...variables, ...own }
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined))
}

function probeVariables(env: NodeJS.ProcessEnv, folder: string): NodeJS.ProcessEnv {
  return {
    VITEST_NCCL_PROBE_DIR: folder,
    PYTHONPATH: prepend(join(packageRoot, 'python'), env.PYTHONPATH),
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

export interface Probes {
  folder: ProbeFolder
  libraryProbe: string
  /** The libnccl that the program must load. */
  library: string | undefined
  tap: NcclLogTap
  /** Those of NCCL's log that the pool reads. */
  subsystems: string[]
}

/** A program's variables with the probes added, and what to preload. Call `remove` once it has ended. */
export function addProbes(
  env: NodeJS.ProcessEnv,
  { folder, libraryProbe, library, tap, subsystems }: Probes,
): { env: NodeJS.ProcessEnv; preload: string[]; remove(): void } {
  const { paths, remove } = makePreloadable([...(library ? [library] : []), libraryProbe])
  return {
    env: {
      ...env,
      ...probeVariables(env, folder.folder),
      ...tap.variables(folder.logPattern, subsystems),
      LD_PRELOAD: undefined,
    },
    preload: [...(env.LD_PRELOAD ? [env.LD_PRELOAD] : []), ...paths],
    remove,
  }
}
