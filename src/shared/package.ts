import { existsSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'

/** The folder that holds `src/` and `fixtures/`: `dist/`, except under the unit tests. In the wheel this file is part of a bundle there. */
export const codeRoot = fileURLToPath(import.meta.url).replace(/^(.*)\/src\/.*/s, '$1')

export const packageRoot = import.meta.url.endsWith('.ts') ? codeRoot : dirname(codeRoot)

export function packageVersion(): string {
  const manifest = readFileSync(join(packageRoot, 'package.json'), 'utf8')
  return (JSON.parse(manifest) as { version: string }).version
}

/** A compiled file that runs as a process or a module of its own. */
export function compiledFile(path: string): string {
  return join(packageRoot, 'dist', path)
}

export function pythonScript(name: string): string {
  return join(packageRoot, 'python', '_vitest_nccl', 'scripts', name)
}

/** The wheel pytest-nccl brings its own Node and binaries, and has no sources to build them from. */
export const isWheel = existsSync(join(packageRoot, 'bin', 'node'))

/** The interpreter into which the wheel is installed. python/pytest_nccl/node.py sets the variable. */
export function wheelPython(env: NodeJS.ProcessEnv): string | undefined {
  return isWheel ? env.VITEST_NCCL_WHEEL_PYTHON : undefined
}
