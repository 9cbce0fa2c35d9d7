// `vitest-nccl pytest --watch`.

import { existsSync } from 'node:fs'
import { basename, dirname } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { PYTEST_CONFIG } from '../../drivers/pytest/imports.ts'
import { EXIT } from '../../shared/protocol/pytest.ts'
import { readTextFile } from '../../shared/text-file.ts'
import { escapeRegExp } from '../../shared/text.ts'
import { announce } from '../process.ts'
import type { Served } from '../pytest/serve.ts'
import { WatchedFolders } from './watched-folders.ts'

/** An editor saves a file in several steps. */
const QUIET_MS = 50
const IS_TEST = /^(test_.*|.*_test)\.py$/

/** The files to run again, or with `undefined` all. In one session, it is not known which file imported a module. */
function findAffected(
  changed: string[],
  files: Set<string>,
  modules: Set<string>,
): Set<string> | undefined {
  const isImported = (file: string): boolean => {
    const statement = new RegExp(
      `^\\s*(from|import)\\b.*\\b${escapeRegExp(basename(file, '.py'))}\\b`,
      'm',
    )
    return [...modules].some(
      (other) => other !== file && existsSync(other) && statement.test(readTextFile(other)),
    )
  }
  const areLeaves = changed.every(
    (file) => (files.has(file) || IS_TEST.test(basename(file))) && !isImported(file),
  )
  return areLeaves ? new Set(changed) : undefined
}

/** Resolves to the exit status, once it has been interrupted. */
export async function watchPytest(
  first: Served,
  run: (only: Set<string> | undefined) => Promise<Served | undefined>,
): Promise<number> {
  const [files, modules, changed] = [new Set<string>(), new Set<string>(), new Set<string>()]
  let wake: () => void = () => {}
  const onChange = (path: string, isNearModules: boolean): void => {
    // A file that could not be collected may have lacked a module which is new.
    const isSource = isNearModules && (path.endsWith('.py') || PYTEST_CONFIG.test(path))
    if (!isSource && !IS_TEST.test(basename(path))) return
    changed.add(path)
    wake()
  }
  const folders = new WatchedFolders(onChange)
  let served: Served | undefined = first
  while (!served?.isInterrupted) {
    for (const file of served?.files ?? []) files.add(file)
    for (const file of [...files, ...(served?.imported ?? [])]) modules.add(file)
    for (const folder of [process.cwd(), ...Array.from(modules, (file) => dirname(file))])
      folders.add(folder)
    announce('Waiting for file changes. Press Ctrl-C to stop.')
    if (changed.size === 0) await new Promise<void>((resolve) => (wake = resolve))
    await sleep(QUIET_MS)
    const saved = [...changed].filter((path) => existsSync(path))
    changed.clear()
    if (saved.length > 0) served = await run(findAffected(saved, files, modules))
  }
  folders.close()
  return EXIT.interrupted
}
