import { mkdtempSync, rmSync, symlinkSync } from 'node:fs'
import { basename, delimiter, join } from 'node:path'
import { packageRoot } from '../../shared/package.ts'
import type { LaunchGrant } from '../../shared/protocol/programs.ts'
import { JUNIT_PLACEHOLDER, type LaunchSettings } from './request.ts'

function prepend(entry: string, list: string | undefined): string {
  return list ? `${entry}${delimiter}${list}` : entry
}

export function fillJunit(word: string, { hasCases }: LaunchSettings, junitFile: string): string {
  return hasCases ? word.replaceAll(JUNIT_PLACEHOLDER, () => junitFile) : word
}

/** The rank's variables, then torchrun's, then the call's own. It is all that the user can see or choose. */
export function programEnvironment(
  inherited: NodeJS.ProcessEnv,
  request: LaunchSettings,
  { variables }: LaunchGrant,
  junitFile: string,
): NodeJS.ProcessEnv {
  // As under torchrun. Without the first, programs that share a machine would each take all its cores.
  const defaults = {
    ...(request.per === 'rank' && variables.WORLD_SIZE !== '1' && { OMP_NUM_THREADS: '1' }),
    PYTHONUNBUFFERED: '1',
    TORCH_NCCL_ASYNC_ERROR_HANDLING: '1',
  }
  const own = Object.entries(request.env).map(
    ([name, value]) => [name, value && fillJunit(value, request, junitFile)] as const,
  )
  const all = { ...defaults, ...inherited, ...variables, ...Object.fromEntries(own) }
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined))
}

export function probeVariables(env: NodeJS.ProcessEnv, folder: string): NodeJS.ProcessEnv {
  return {
    VITEST_NCCL_PROBE_DIR: folder,
    PYTHONPATH: prepend(join(packageRoot, 'python'), env.PYTHONPATH),
    // AddressSanitizer would refuse to start behind anything that is preloaded.
    ASAN_OPTIONS: prepend('verify_asan_link_order=0', env.ASAN_OPTIONS),
  }
}

/** LD_PRELOAD has no way to quote a space or a colon, so such a path gets a link with a plain one. */
export function makePreloadable(paths: string[]): { paths: string[]; remove(): void } {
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
