import { existsSync, readdirSync, statSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { readTextFile } from '../../shared/text-file.ts'

const IMPORT = /^(?:import +([^#;\n]+)|from +(\w+)|\w+ *= *pytest\.importorskip\(["'](\w+))/gm
/** These files apply to every test file in their folder and below it. */
export const PYTEST_CONFIG =
  /\/(conftest\.py|\.?pytest\.(ini|toml)|pyproject\.toml|tox\.ini|setup\.cfg)$/

const IS_PYTESTS = /^(conftest|test_.*|.*_test)\.py$/
const HAS_NO_TESTS = /^(\.|(__pycache__|node_modules|venv|build|dist|site-packages)$)/
const MOST_FILES = 200
const MOST_FOLDERS = 200

const packagesImportedBy = (source: string): string[] =>
  Array.from(source.matchAll(IMPORT)).flatMap(([, list, from, skipped]) =>
    (list ?? from ?? skipped ?? '').split(',').map((name) => name.trim().replace(/\W.*/, '')),
  )

function conftestsOf(file: string, root: string): string[] {
  const folder = dirname(file)
  const above = folder === root || folder === file ? [] : conftestsOf(folder, root)
  return [join(folder, 'conftest.py'), ...above]
}

/** Some of the tests and conftest.py files under these paths, the outermost first. */
function sampleFiles(paths: string[]): string[] {
  const files = paths.filter((path) => statSync(path).isFile())
  const folders = paths.filter((path) => !files.includes(path))
  // An array's loop also reaches what is added to it meanwhile.
  for (const [index, folder] of folders.entries()) {
    if (files.length >= MOST_FILES || index >= MOST_FOLDERS) break
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      const path = join(folder, entry.name)
      if (entry.isFile() && IS_PYTESTS.test(entry.name)) files.push(path)
      else if (entry.isDirectory() && !HAS_NO_TESTS.test(entry.name)) folders.push(path)
    }
  }
  return files.slice(0, MOST_FILES)
}

/** Whether a test file or a conftest.py imports one of these at its top level. Only then does a fork pay. */
export function beginsByImporting(modules: string[], paths: string[], root: string): boolean {
  const packages = modules.map((name) => name.split('.')[0])
  const imports = (file: string): boolean =>
    existsSync(file) &&
    packagesImportedBy(readTextFile(file)).some((name) => packages.includes(name))
  const found = paths.map((path) => resolve(root, path)).filter(existsSync)
  try {
    return [...found.flatMap((path) => conftestsOf(path, root)), ...sampleFiles(found)].some(
      imports,
    )
  } catch {
    // pytest will meet the same file or folder, and say what is wrong with it.
    return false
  }
}
