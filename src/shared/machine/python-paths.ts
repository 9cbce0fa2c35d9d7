import { spawnSync } from 'node:child_process'
import { findPython } from '../pytest/interpreter.ts'

const TIMEOUT_MS = 10_000
/** Only conda keeps native libraries in a Python's own prefix. That of the system's Python is /usr. */
const QUESTION = `import os, sys
print(sys.prefix if os.path.isdir(sys.prefix + "/conda-meta") else "", *sys.path[1:], sep="\\0", end="")`

export interface PythonPaths {
  python: string
  /** Where it imports from, in order. */
  importFolders: string[]
  condaPrefix: string | undefined
}

const answers = new Map<string, PythonPaths>()

/** Asks the Python that pytest files would use. A machine with none has no folders. */
export function askPythonPaths(env: NodeJS.ProcessEnv): PythonPaths {
  const python = findPython(env.VITEST_NCCL_PYTHON, process.cwd(), env)
  const key = JSON.stringify([python, env])
  const known = answers.get(key)
  if (known) return known
  const options = { env, timeout: TIMEOUT_MS, killSignal: 'SIGKILL', encoding: 'utf8' } as const
  const { status, stdout } = spawnSync(python, ['-c', QUESTION], options)
  const [prefix, ...importFolders] = status === 0 ? stdout.split('\0') : []
  const paths = { python, importFolders, condaPrefix: prefix || undefined }
  answers.set(key, paths)
  return paths
}
