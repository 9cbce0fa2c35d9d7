// Reads the functions and structs that CUDA's headers declare.

import { execFileSync } from 'node:child_process'
import { join } from 'node:path'

const { CUDA_PREFIX, CUDA_13_PREFIX } = process.env
if (!CUDA_PREFIX || !CUDA_13_PREFIX)
  throw new Error('Set CUDA_PREFIX and CUDA_13_PREFIX, as .ci/run does.')

/** Conda environments, by the major release of CUDA that each has. */
export const TOOLKITS = { 12: CUDA_PREFIX, 13: CUDA_13_PREFIX }

export const includeFolder = (prefix) => join(prefix, 'targets/x86_64-linux/include')

function preprocess(prefix, macros) {
  const input = ['cuda.h', 'cuda_runtime_api.h', 'nvml.h'].map((name) => `#include <${name}>\n`)
  const flags = ['-E', '-P', '-xc', `-I${includeFolder(prefix)}`, ...macros.map((m) => `-D${m}`)]
  return execFileSync('cc', [...flags, '-'], { input: input.join(''), maxBuffer: 2 ** 26 })
    .toString()
    .replace(/__attribute__ ?\(\(.*?\)\)/g, '')
}

function readVariable(text) {
  const bare = text.replace(/\b(const|struct|enum|union)\b|\[.*\]/g, ' ').replaceAll('*', ' * ')
  const words = bare.trim().split(/\s+/)
  const name = words.length > 1 && words.at(-1) !== '*' ? words.pop() : ''
  return { name, type: words.join(' ').replaceAll(' *', '*') }
}

function readStructs(text) {
  const structs = new Map()
  const opening = /^(typedef )?(?:struct|union)\s*(\w*)\s*\{/gm
  for (let match = opening.exec(text); match; match = opening.exec(text)) {
    let end = opening.lastIndex
    for (let depth = 1; depth > 0; end++) depth += { '{': 1, '}': -1 }[text[end]] ?? 0
    const members = text.slice(opening.lastIndex, end - 1).split(/[;{}]/)
    const alias = /^\s*(\w*)/.exec(text.slice(end, end + 200))[1]
    for (const name of [match[2], alias]) if (name) structs.set(name, members.map(readVariable))
    opening.lastIndex = end
  }
  for (const [, type, alias] of text.matchAll(/^typedef (?:struct )?(\w+) (\w+);/gm))
    if (structs.has(type)) structs.set(alias, structs.get(type))
  return structs
}

/** By the name of its symbol. The macros reveal the forms that older and per-thread code calls. */
export function readHeaders(prefix) {
  const functions = new Map()
  const structs = new Map()
  const forms = [
    [],
    ['CUDA_API_PER_THREAD_DEFAULT_STREAM'],
    ['__CUDA_API_VERSION_INTERNAL', 'NVML_NO_UNVERSIONED_FUNC_DEFS'],
  ]
  for (const text of forms.map((macros) => preprocess(prefix, macros))) {
    const declaration =
      /\b(?:CUresult|cudaError_t|nvmlReturn_t)\s+((?:cu|nvml)\w+)\s*\(([^)]*)\)\s*;/g
    for (const [, name, parameters] of text.matchAll(declaration))
      if (!functions.has(name)) functions.set(name, parameters.split(',').map(readVariable))
    for (const [name, members] of readStructs(text)) structs.set(name, members)
  }

  const holdsDevice = ({ name, type }, seen = []) => {
    const base = type.replaceAll('*', '')
    if (/^(CUdevice|nvmlDevice_t|CUmemLocation|cudaMemLocation)$/.test(base)) return true
    if (base === 'int') return /^(dev|ordinal|deviceId|(src|dst|peer)?device(_arr)?)$/i.test(name)
    return !seen.includes(base) && !!structs.get(base)?.some((m) => holdsDevice(m, [...seen, base]))
  }
  return { functions, holdsDevice }
}
