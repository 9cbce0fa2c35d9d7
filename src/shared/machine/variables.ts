import { readFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { maskSecrets } from '../parsers/secrets.ts'
import { judgeVariables, parseConfFile, scanVariableNames } from '../parsers/variables.ts'
import type { LibraryFacts } from '../protocol/facts.ts'
import { readRodata } from './rodata.ts'

const namesByLibrary = new Map<string, string[]>()

/** Read from the file, without loading it. Empty if it cannot be read. */
export function knownVariables(library: string): string[] {
  const names = namesByLibrary.get(library) ?? scanLibrary(library)
  namesByLibrary.set(library, names)
  return names
}

function scanLibrary(library: string): string[] {
  const rodata = readRodata(library)
  return rodata ? scanVariableNames(rodata) : []
}

/** With no path, the user's own. In a container, a user may have no home. */
function readConfFile(path: string | undefined): Record<string, string> {
  try {
    return parseConfFile(readFileSync(path || join(homedir(), '.nccl.conf'), 'utf8'))
  } catch {
    return {}
  }
}

/** NCCL's, CUDA's and PyTorch's variables and those named, with the defaults that NCCL takes from its conf files. */
export function variablesInEffect(
  env: NodeJS.ProcessEnv,
  alsoNamed: readonly string[] = [],
): Record<string, string> {
  const set = Object.entries(env).filter(
    ([name]) =>
      /^((NCCL|CUDA|TORCH|PYTORCH|GLOO)_|PYTHONHASHSEED$)/i.test(name) || alsoNamed.includes(name),
  )
  const all = {
    ...readConfFile('/etc/nccl.conf'),
    ...readConfFile(env.NCCL_CONF_FILE),
    ...Object.fromEntries(set.map(([name, value = '']) => [name, value])),
  }
  return Object.fromEntries(Object.entries(all).sort(([left], [right]) => (left < right ? -1 : 1)))
}

export function findSuspiciousVariables(
  env: NodeJS.ProcessEnv,
  { path, version }: Pick<LibraryFacts, 'path' | 'version'>,
): string[] {
  const known = knownVariables(path)
  if (known.length === 0)
    return [`The variable names in ${path} could not be read, so NCCL_ variables were not checked.`]
  return judgeVariables(maskSecrets(variablesInEffect(env)), known, version)
}
