import { isWheel } from '../package.ts'
import { indent, messageOf } from '../text.ts'
import {
  type Binaries,
  binariesIn,
  cachedFolder,
  findDefect,
  hashSources,
  packagedFolder,
} from './binaries.ts'
import { buildBinaries } from './build.ts'

type Announce = (message: string) => void

let ensured: Promise<Binaries> | undefined
let packaged: Binaries | undefined

/** Binaries that load here: the packaged ones, or else a cached build, made now if need be. */
export function ensureBinaries(announce: Announce): Promise<Binaries> {
  ensured ??= findOrBuild([packagedFolder, cachedFolder], announce)
  return ensured
}

/** The packaged binaries, if they can be used as they are. It builds nothing, and every project asks. */
export function findPackagedBinaries(): Binaries | undefined {
  if (packaged) return packaged
  if (process.platform !== 'linux' || findDefect(packagedFolder(), hashSources())) return undefined
  packaged = binariesIn(packagedFolder())
  ensured ??= Promise.resolve(packaged)
  return packaged
}

/** Builds the binaries that the package carries. */
export function ensurePackagedBinaries(announce: Announce): Promise<Binaries> {
  return findOrBuild([packagedFolder], announce)
}

function findWheelsBinaries(): Binaries {
  const defect = findDefect(packagedFolder(), undefined)
  if (defect === undefined) return binariesIn(packagedFolder())
  throw new Error(
    `The binaries of pytest-nccl, in ${packagedFolder()}, cannot be used: ${defect}. Install the wheel again, or build it on this machine.`,
  )
}

async function findOrBuild(
  places: ((sourceHash: string) => string)[],
  announce: Announce,
): Promise<Binaries> {
  if (process.platform !== 'linux') {
    throw new Error(`vitest-pool-nccl runs on Linux alone, and this is ${process.platform}.`)
  }
  if (isWheel) return findWheelsBinaries()
  const sourceHash = hashSources()
  const tried: string[] = []
  let folder = ''
  for (const place of places) {
    folder = place(sourceHash)
    const defect = findDefect(folder, sourceHash)
    if (defect === undefined) return binariesIn(folder)
    tried.push(`${folder}: ${defect}`)
  }

  announce(`Building the native addon, once, in ${folder}`)
  try {
    await buildBinaries(folder, sourceHash)
    const defect = findDefect(folder, sourceHash)
    if (defect !== undefined) throw new Error(`It was built, but does not load: ${defect}`)
  } catch (error) {
    throw new Error(
      `No usable native addon was found:\n${indent(tried.join('\n'))}\n${messageOf(error)}`,
      { cause: error },
    )
  }
  return binariesIn(folder)
}
