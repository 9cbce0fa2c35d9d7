import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { readTextFile } from '../../shared/text-file.ts'

const IMPORT = /^(?:import +([^#;\n]+)|from +(\w+)|\w+ *= *pytest\.importorskip\(["'](\w+))/gm

const packagesImportedBy = (source: string): string[] =>
  Array.from(source.matchAll(IMPORT)).flatMap(([, list, from, skipped]) =>
    (list ?? from ?? skipped ?? '').split(',').map((name) => name.trim().replace(/\W.*/, '')),
  )

function conftestsOf(file: string, root: string): string[] {
  const folder = dirname(file)
  const above = folder === root || folder === file ? [] : conftestsOf(folder, root)
  return [join(folder, 'conftest.py'), ...above]
}

/** Whether the file or a conftest.py imports one of these at its top level. Only then does a fork pay. */
export function beginsByImporting(
  modules: string[],
  source: string,
  file: string,
  root: string,
): boolean {
  const packages = modules.map((name) => name.split('.')[0])
  const conftests = conftestsOf(file, root)
    .filter(existsSync)
    .map((path) => readTextFile(path))
  return [source, ...conftests].flatMap(packagesImportedBy).some((name) => packages.includes(name))
}
