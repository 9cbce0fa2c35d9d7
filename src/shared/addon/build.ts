import { execFile } from 'node:child_process'
import { accessSync, constants } from 'node:fs'
import { copyFile, mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises'
import { createRequire } from 'node:module'
import { availableParallelism, tmpdir } from 'node:os'
import { delimiter, join, resolve } from 'node:path'
import { promisify } from 'node:util'
import { ownCommand } from '../own-command.ts'
import { packageRoot } from '../package.ts'
import { indent, messageOf } from '../text.ts'
import { binariesIn, STAMP_FILE } from './binaries.ts'

export const BUILD_TIMEOUT_MS = 600_000
const LOG_LINES_SHOWN = 30

function isOnPath(program: string): boolean {
  return (process.env.PATH ?? '').split(delimiter).some((folder) => {
    try {
      accessSync(resolve(folder, program), constants.X_OK)
      return true
    } catch {
      return false
    }
  })
}

function checkTools(): void {
  const compiler = process.env.CXX?.trim().split(/\s+/)[0]
  const tools = {
    'a C++17 compiler': compiler ? [compiler] : ['c++', 'g++', 'clang++'],
    CMake: ['cmake'],
    'make or Ninja': ['make', 'ninja'],
  }
  const missing = Object.entries(tools).filter(([, programs]) => !programs.some(isOnPath))
  if (missing.length === 0) return
  const lines = missing.map(
    ([tool, programs]) => `${tool}: looked for ${programs.join(', ')} on PATH`,
  )
  throw new Error(
    `Building it needs tools that are missing:\n${indent(lines.join('\n'))}\n` +
      `Install them (on Debian or Ubuntu: apt-get install g++ cmake make), then run \`${ownCommand().join(' ')} build\`. No CUDA toolkit is needed.`,
  )
}

async function compile(workFolder: string): Promise<void> {
  const cmakeJs = createRequire(import.meta.url).resolve('cmake-js/bin/cmake-js')
  const options = [
    '--out',
    workFolder,
    '--parallel',
    `${availableParallelism()}`,
    '--CDCMAKE_UNITY_BUILD=ON',
  ]
  try {
    await promisify(execFile)(
      process.execPath,
      [cmakeJs, 'compile', '--log-level', 'error', ...options],
      {
        cwd: packageRoot,
        timeout: BUILD_TIMEOUT_MS,
        maxBuffer: 64 << 20,
      },
    )
  } catch (error) {
    const { stdout = '', stderr = '' } = error as { stdout?: string; stderr?: string }
    const log = `${stdout}\n${stderr}`.trim() || messageOf(error)
    throw new Error(
      `The build failed. The end of its log:\n${indent(log.split('\n').slice(-LOG_LINES_SHOWN).join('\n'))}\n` +
        'It needs a C++17 compiler and CMake 3.16 or later. CXX chooses another compiler.',
      { cause: error },
    )
  }
}

/** Builds in private and renames each file into place, so that two builds at once are harmless. */
export async function buildBinaries(folder: string, sourceHash: string): Promise<void> {
  checkTools()
  const staging = await mkdir(folder, { recursive: true })
    .then(() => mkdtemp(join(folder, '.staging-')))
    .catch((error: unknown) => {
      throw new Error(
        `${messageOf(error)}. Set VITEST_NCCL_CACHE_DIR to a folder that can be written.`,
      )
    })
  const workFolder = await mkdtemp(join(tmpdir(), 'vitest-nccl-build-'))
  try {
    await compile(workFolder)
    const [staged, final] = [binariesIn(staging), binariesIn(folder)]
    // cmake-js gives libraries a folder of their own.
    const built = {
      ...binariesIn(join(workFolder, 'Release')),
      reaper: binariesIn(workFolder).reaper,
    }
    const names = ['addon', 'reaper', 'libraryProbe', 'virtualGpus', 'streamDelays'] as const
    for (const name of names) await copyFile(built[name], staged[name])
    await writeFile(join(staging, STAMP_FILE), sourceHash)
    for (const name of names) await rename(staged[name], final[name])
    await rename(join(staging, STAMP_FILE), join(folder, STAMP_FILE))
  } finally {
    await Promise.all(
      [workFolder, staging].map((path) => rm(path, { recursive: true, force: true })),
    )
  }
}
