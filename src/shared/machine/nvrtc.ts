import { existsSync, readdirSync } from 'node:fs'
import { delimiter, dirname, join } from 'node:path'
import { askPythonPaths } from './python-paths.ts'

/** One copy of NVRTC. */
export interface Compiler {
  /** To be loaded in order. NVRTC finds its builtins only on the loader's path, unless they are in already. */
  libraries: string[]
  /** CUDA's headers, if they are beside it. */
  includes: string[]
}

function compilersIn(folder: string, newestMajor: number): Compiler[] {
  let names: string[]
  try {
    names = readdirSync(folder)
  } catch {
    return []
  }
  const headers = [
    '../include',
    '../../cuda_runtime/include',
    `../targets/${process.arch === 'x64' ? 'x86_64' : 'sbsa'}-linux/include`,
  ]
  return names.flatMap((name) => {
    const major = Number(/^libnvrtc\.so\.(\d+)(\.2)?$/.exec(name)?.[1])
    if (!(major <= newestMajor)) return []
    const builtins = names.filter((each) =>
      new RegExp(`^libnvrtc-builtins\\.so\\.${major}\\.\\d+$`).test(each),
    )
    return {
      libraries: [...builtins, name].map((each) => join(folder, each)),
      includes: headers
        .map((path) => join(folder, path))
        .filter((path) => existsSync(join(path, 'cuda_fp16.h'))),
    }
  })
}

/** The copies to try, in order. The driver cannot load code from a CUDA newer than `newestMajor`. */
export function findCompilers(env: NodeJS.ProcessEnv, newestMajor: number): Compiler[] {
  const nvcc = env.PATH?.split(delimiter).find((folder) => existsSync(join(folder, 'nvcc')))
  const { importFolders, condaPrefix } = askPythonPaths(env)
  const inPrefixes = (...prefixes: (string | undefined)[]): string[] =>
    prefixes.flatMap((prefix) => (prefix ? [join(prefix, 'lib64'), join(prefix, 'lib')] : []))
  const wheels = importFolders.flatMap((folder) =>
    [`cu${newestMajor}`, 'cuda_nvrtc'].map((name) => join(folder, 'nvidia', name, 'lib')),
  )
  const folders = [
    ...inPrefixes(env.CUDA_HOME, env.CUDA_PATH),
    ...wheels,
    ...inPrefixes(condaPrefix, env.CONDA_PREFIX, nvcc && dirname(nvcc), '/usr/local/cuda'),
  ]
  const bySoname = [newestMajor, newestMajor - 1].map((major) => ({
    libraries: [`libnvrtc.so.${major === 11 ? '11.2' : major}`],
    includes: [],
  }))
  return [...folders.flatMap((folder) => compilersIn(folder, newestMajor)), ...bySoname]
}
