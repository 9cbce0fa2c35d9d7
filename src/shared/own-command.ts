// How the user can start this very copy of `vitest-nccl` again.

import { existsSync, realpathSync } from 'node:fs'
import { delimiter, dirname, join, relative } from 'node:path'
import { compiledFile, wheelPython } from './package.ts'

const NAME = 'vitest-nccl'

function foldersUpFrom(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...foldersUpFrom(dirname(folder))]
}

/** Plain `npx vitest-nccl` is right only where it is installed. Elsewhere npx would fetch another's package. */
export function ownCommand(env = process.env, cwd = process.cwd()): string[] {
  const python = wheelPython(env)
  if (python) {
    const folder = env.PATH?.split(delimiter).find((each) => existsSync(join(each, NAME)))
    return folder === dirname(python) ? [NAME] : [python, '-m', 'pytest_nccl']
  }
  const script = realpathSync(compiledFile('src/frontends/cli/main.js'))
  const isFirstIn = (folders: string[]): boolean => {
    const found = folders.map((folder) => join(folder, NAME)).find((path) => existsSync(path))
    return found !== undefined && realpathSync(found) === script
  }
  if (isFirstIn(foldersUpFrom(cwd).map((folder) => join(folder, 'node_modules', '.bin'))))
    return ['npx', NAME]
  // npm parts the items of a list with an empty line.
  const packages = env.npm_command === 'exec' && env.npm_config_package?.split('\n\n')
  if (packages) return ['npx', ...packages.flatMap((each) => ['--package', each]), NAME]
  // npm and npx add these folders only for the command that they run.
  const path = (env.PATH ?? '')
    .split(delimiter)
    .filter((each) => !each.endsWith('node_modules/.bin'))
  if (isFirstIn(path)) return [NAME]
  const fromHere = relative(cwd, script)
  return ['node', fromHere.startsWith('..') ? script : fromHere]
}
