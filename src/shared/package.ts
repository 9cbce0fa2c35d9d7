import { readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'

/** The folder that holds `src/` and `fixtures/`: `dist/`, except under the unit tests. */
export const codeRoot = join(dirname(fileURLToPath(import.meta.url)), '..', '..')

export const packageRoot = import.meta.url.endsWith('.ts') ? codeRoot : dirname(codeRoot)

export function packageVersion(): string {
  const manifest = readFileSync(join(packageRoot, 'package.json'), 'utf8')
  return (JSON.parse(manifest) as { version: string }).version
}

/** A compiled file that runs as a process or a module of its own. */
export function compiledFile(path: string): string {
  return join(packageRoot, 'dist', path)
}
