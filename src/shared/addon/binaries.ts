import { createHash } from 'node:crypto'
import { accessSync, constants, readdirSync, readFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join, resolve } from 'node:path'
import { packageRoot } from '../package.ts'
import { messageOf } from '../text.ts'
import { loadAddon } from './load.ts'

export interface Binaries {
  addon: string
  reaper: string
  libraryProbe: string
  virtualGpus: string
  streamDelays: string
}

/** Holds the hash of the sources that the binaries beside it were built from. */
export const STAMP_FILE = 'sources.sha256'

export function binariesIn(folder: string): Binaries {
  return {
    addon: join(folder, 'addon.node'),
    reaper: join(folder, 'reaper'),
    libraryProbe: join(folder, 'library-probe.so'),
    virtualGpus: join(folder, 'virtual-gpus.so'),
    streamDelays: join(folder, 'stream-delays.so'),
  }
}

export function hashSources(): string {
  const sources = readdirSync(join(packageRoot, 'native'), { recursive: true, encoding: 'utf8' })
    .filter((name) => /\.(cc|h|inc)$/.test(name))
    .map((name) => join('native', name))
  const hash = createHash('sha256')
  for (const name of ['CMakeLists.txt', ...sources.sort()]) {
    hash.update(name).update(readFileSync(join(packageRoot, name)))
  }
  return hash.digest('hex')
}

export function packagedFolder(): string {
  return join(packageRoot, 'build', `linux-${process.arch}`)
}

/** Outside the package, which may be read-only. Machines that share a home get one each. */
export function cachedFolder(sourceHash: string): string {
  const { VITEST_NCCL_CACHE_DIR, XDG_CACHE_HOME } = process.env
  const cache =
    VITEST_NCCL_CACHE_DIR?.trim() ||
    join(XDG_CACHE_HOME || join(homedir(), '.cache'), 'vitest-pool-nccl')
  const { header } = process.report.getReport() as { header: { glibcVersionRuntime?: string } }
  return resolve(
    cache,
    `${process.arch}-${header.glibcVersionRuntime ?? 'libc'}-${sourceHash.slice(0, 16)}`,
  )
}

/** Why the binaries in a folder cannot be used, if they cannot. */
export function findDefect(folder: string, sourceHash: string | undefined): string | undefined {
  const { addon, reaper, ...preloaded } = binariesIn(folder)
  try {
    if (sourceHash && readFileSync(join(folder, STAMP_FILE), 'utf8') !== sourceHash) {
      return 'built from other sources'
    }
    accessSync(reaper, constants.X_OK)
    for (const library of Object.values(preloaded)) accessSync(library)
    loadAddon(addon)
    return undefined
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ENOENT' ? 'not there' : messageOf(error)
  }
}
