import { existsSync, readdirSync } from 'node:fs'
import { delimiter, dirname, join } from 'node:path'
import { pythonEnvironment, sitePackagesIn } from './library.ts'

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
  const prefixes = [
    env.CUDA_HOME,
    env.CUDA_PATH,
    pythonEnvironment(env),
    env.CONDA_PREFIX,
    nvcc && dirname(nvcc),
    '/usr/local/cuda',
  ]
  const folders = prefixes.flatMap((prefix) =>
    prefix
      ? [
          ...sitePackagesIn(prefix).flatMap((site) => [
            `${site}/nvidia/cu${newestMajor}/lib`,
            `${site}/nvidia/cuda_nvrtc/lib`,
          ]),
          'lib64',
          'lib',
        ].map((folder) => join(prefix, folder))
      : [],
  )
  const bySoname = [newestMajor, newestMajor - 1].map((major) => ({
    libraries: [`libnvrtc.so.${major === 11 ? '11.2' : major}`],
    includes: [],
  }))
  return [...folders.flatMap((folder) => compilersIn(folder, newestMajor)), ...bySoname]
}
