import { execFileSync, spawnSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, readFileSync, realpathSync, renameSync } from 'node:fs'
import { join } from 'node:path'

export const repository = join(import.meta.dirname, '..', '..')

/** Compiles one of the small programs in this folder, once for each version of it. */
export function buildProgram(source, name, flags = []) {
  const path = join(import.meta.dirname, source)
  const hash = createHash('sha256').update(readFileSync(path)).update(flags.join()).digest('hex')
  const folder = join(repository, 'build', 'test', hash.slice(0, 12))
  const built = join(folder, name)
  if (existsSync(built)) return built

  mkdirSync(folder, { recursive: true })
  const headers = join(repository, 'node_modules', 'node-api-headers', 'include')
  const partial = `${built}.${process.pid}`
  execFileSync(process.env.CXX ?? 'c++', [
    '-std=c++17',
    '-g',
    '-O0',
    `-I${headers}`,
    path,
    ...flags,
    '-o',
    partial,
  ])
  renameSync(partial, built)
  return built
}

export function buildLibrary(source, name, flags = []) {
  return buildProgram(source, name, ['-shared', '-fPIC', ...flags])
}

/** Links with the machine's own NCCL and CUDA, where nvcc has its toolkit. */
export function buildOnNccl(source, ...more) {
  const nvcc = execFileSync('which', ['nvcc'], { encoding: 'utf8' }).trim()
  const toolkit = join(realpathSync(nvcc), '../..')
  const libraries = [`-L${toolkit}/lib64`, `-Wl,-rpath,${toolkit}/lib64`, '-lnccl', '-lcudart']
  const flags = [`-I${toolkit}/include`, ...libraries, `-L${toolkit}/lib64/stubs`, ...more]
  return buildProgram(source, source.replace('.cc', ''), flags)
}

/** It says so if it is missing, as on many GPU machines. */
export function hasGdb() {
  if (spawnSync('gdb', ['--version']).status === 0) return true
  console.warn('gdb was not found, so the tests that run it are left out.')
  return false
}

export const faultsLibrary = () => buildLibrary('faults.cc', 'libfaults.node')

/** Variables under which the CUDA driver shows `count` GPUs, and can do nothing else. */
export function listedGpus(count) {
  return {
    LD_PRELOAD: buildLibrary('listing-driver.cc', 'libcuda.so.1', ['-Wl,-soname,libcuda.so.1']),
    LISTED_GPUS: `${count}`,
    CUDA_VISIBLE_DEVICES: undefined,
  }
}

/** A program that prints its devices under `listedGpus`. */
export function listDevices(...flags) {
  const runtime = buildLibrary('listing-runtime.cc', 'libcudart.so.12')
  const linking = [runtime, '-pthread', '-ldl', '-Wl,--allow-shlib-undefined']
  return buildProgram('list-devices.cc', 'list-devices', [...linking, ...flags])
}

export const devicesPrinted = (output) =>
  (output.match(/{"devices.*/g) ?? []).map((line) => JSON.parse(line))
export const gpusOf = ({ devices }) => devices.map(({ gpu }) => gpu)

export function versionOnlyNccl(code, ...flags) {
  return buildLibrary('version-only-nccl.cc', 'libnccl.so.2', [`-DVERSION=${code}`, ...flags])
}
