import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import type { Addon } from '../addon/types.ts'
import { parseReleaseBanner } from '../parsers/nccl-log.ts'
import { compareVersions, type LibraryFacts, versionFromCode } from '../protocol/facts.ts'
import type { ProgramLibrary } from '../protocol/programs.ts'
import { indent, messageOf } from '../text.ts'
import { askPythonPaths } from './python-paths.ts'
import { readRodata } from './rodata.ts'

const OLDEST_NCCL = '2.18'
const SONAME = 'libnccl.so.2'
const LOADER_CACHE = '/etc/ld.so.cache'
const FOLDERS_IN_A_PREFIX = [
  '',
  'lib',
  'lib64',
  'build/lib',
  'lib/x86_64-linux-gnu',
  'lib/aarch64-linux-gnu',
]

interface SearchLocation {
  /** How a user would know it, such as `NCCL_HOME`. */
  source: string
  location: string
  files: string[]
  /** Otherwise `location` is a file, or nothing. */
  holdsLibraries: boolean
}

/** From the prefix. */
function sitePackagesIn(prefix: string): string[] {
  const lib = join(prefix, 'lib')
  const pythons = isFolder(lib) ? readdirSync(lib).filter((name) => name.startsWith('python3')) : []
  return pythons.map((name) => `lib/${name}/site-packages`)
}

function filesInPrefix(prefix: string): string[] {
  // A wheel's copy comes first, because that is the one that PyTorch in this environment loads.
  const folders = [
    ...sitePackagesIn(prefix).map((site) => `${site}/nvidia/nccl/lib`),
    ...FOLDERS_IN_A_PREFIX,
  ]
  return folders.flatMap(
    (folder) =>
      [SONAME, 'libnccl.so'].map((name) => join(prefix, folder, name)).find(existsSync) ?? [],
  )
}

function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory()
  } catch {
    return false
  }
}

function placeAt(source: string, location: string): SearchLocation {
  const holdsLibraries = isFolder(location)
  const files = holdsLibraries ? filesInPrefix(location) : [location].filter(existsSync)
  return { source, location, files, holdsLibraries }
}

/** The `nvidia-nccl` wheel first, since that is the copy that PyTorch loads. */
function placeInPython(env: NodeJS.ProcessEnv): SearchLocation[] {
  const { python, importFolders, condaPrefix } = askPythonPaths(env)
  const wheels = importFolders.map((folder) => join(folder, 'nvidia/nccl/lib', SONAME))
  const files = [...wheels.filter(existsSync), ...(condaPrefix ? filesInPrefix(condaPrefix) : [])]
  const place = {
    source: 'the Python in use',
    location: python,
    files: [...new Set(files)],
    holdsLibraries: true,
  }
  return importFolders.length > 0 ? [place] : []
}

/** Where to look, in order. An explicit path has no fallback. */
export function libraryPlaces(
  explicit: string | undefined,
  env: NodeJS.ProcessEnv,
): SearchLocation[] {
  if (explicit !== undefined) return [placeAt('the library option', explicit)]
  return [
    ...(env.NCCL_HOME ? [placeAt('NCCL_HOME', env.NCCL_HOME)] : []),
    ...placeInPython(env),
    ...(env.CONDA_PREFIX ? [placeAt('the conda environment', env.CONDA_PREFIX)] : []),
    { source: 'the system loader', location: SONAME, files: [SONAME], holdsLibraries: false },
  ]
}

/** Where the system loader would look, as far as that can be told without loading anything. */
function systemCopies({ LD_LIBRARY_PATH = '' }: NodeJS.ProcessEnv): string[] {
  const cache = existsSync(LOADER_CACHE) ? readFileSync(LOADER_CACHE, 'latin1') : ''
  const cached = cache
    .split('\0')
    .filter((entry) => entry.startsWith('/') && entry.endsWith(`/${SONAME}`))
  return [
    ...LD_LIBRARY_PATH.split(delimiter)
      .filter(Boolean)
      .map((folder) => join(folder, SONAME)),
    ...cached,
  ]
}

/** The real path of every libnccl in sight, in the order of the search. */
export function findCopies(explicit: string | undefined, env: NodeJS.ProcessEnv): string[] {
  const places = [
    ...(explicit === undefined ? [] : libraryPlaces(explicit, env)),
    ...libraryPlaces(undefined, env),
  ]
  const files = [
    ...places.flatMap(({ files: inPlace }) => inPlace).filter((file) => file !== SONAME),
    ...systemCopies(env),
  ]
  return [...new Set(files.filter((file) => existsSync(file)).map((file) => realpathSync(file)))]
}

/** A libnccl's release, read from the file without loading it. */
export function describeLibraryFile(path: string): ProgramLibrary {
  const version = parseReleaseBanner(readRodata(path)?.toString('latin1') ?? '')
  return { path, version: version ?? /\.so\.(\d+\.\d+\.\d+)$/.exec(path)?.[1] ?? 'unknown' }
}

/** The file that an explicit library stands for, if there is one. It is not loaded. */
export function findLibraryFile(explicit: string): ProgramLibrary | undefined {
  const [file] = placeAt('', explicit).files
  return file === undefined ? undefined : describeLibraryFile(realpathSync(file))
}

function adviseOn(tried: string[]): string {
  if (tried.some((line) => /CXXABI_|GLIBCXX_/.test(line))) {
    return "It needs a newer libstdc++ than the system's. Put the one from its own prefix on LD_LIBRARY_PATH before starting Vitest."
  }
  return `Install NCCL ${OLDEST_NCCL} or later (the libnccl2 package, conda-forge's nccl, or the nvidia-nccl-cu12 wheel), or point VITEST_NCCL_LIBRARY at a libnccl file or its prefix.`
}

/** Loads the first usable libnccl into this process, which must be a rank or a query. */
export function loadLibrary(addon: Addon, explicit: string | undefined): LibraryFacts {
  const tried: string[] = []
  for (const { source, location, files, holdsLibraries } of libraryPlaces(explicit, process.env)) {
    if (files.length === 0)
      tried.push(
        `${source} (${location}): ${holdsLibraries ? `no ${SONAME} in it` : 'no such file or folder'}`,
      )
    for (const file of files) {
      try {
        const { path, versionCode } = addon.inspectLibrary(file)
        const version = versionFromCode(versionCode)
        if (compareVersions(version, OLDEST_NCCL) >= 0)
          return {
            path,
            version,
            passedOver: findCopies(explicit, process.env).filter((copy) => copy !== path),
          }
        tried.push(`${source}: ${path} is ${version}, which is too old`)
      } catch (error) {
        tried.push(`${source}: ${messageOf(error)}`)
      }
    }
  }
  throw new Error(
    `No usable NCCL library was found. Tried:\n${indent(tried.join('\n'))}\n${adviseOn(tried)}`,
  )
}
