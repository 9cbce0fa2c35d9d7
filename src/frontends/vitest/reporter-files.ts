// The files of Vitest's own junit and json reporters. They know of failed tests, and not of every
// other way in which a run can fail.

import { existsSync, mkdirSync, rmSync, statSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import type { Vitest } from 'vitest/node'
import { addFailuresToJunit } from '../../engine/report/junit.ts'
import { writeAtomically } from '../../engine/report/store.ts'
import type { Report } from '../../engine/report/types.ts'
import { readTextFile } from '../../shared/text-file.ts'

/** From Vitest 5 on. Before it they print, unless they are given a file. */
const DEFAULT_FILES = { junit: '.vitest/junit/output.xml', json: '.vitest/json/output.json' }

type Kind = keyof typeof DEFAULT_FILES
interface Options {
  outputFile?: string
  stdout?: boolean
}

/** The options of each such reporter, whether the config names it or holds an instance. */
export function findReporters({ config }: Vitest, kind: Kind): Options[] {
  return config.reporters.flatMap((reporter): Options[] => {
    const [name, options]: unknown[] = Array.isArray(reporter)
      ? reporter
      : [reporter.constructor.name, Reflect.get(reporter, 'options')]
    return new RegExp(`^${kind}(Reporter)?$`, 'i').test(String(name)) ? [options ?? {}] : []
  })
}

function filesOf(vitest: Vitest, kind: Kind): string[] {
  const { root, outputFile } = vitest.config
  const configured = typeof outputFile === 'string' ? outputFile : outputFile?.[kind]
  const hasDefault = Number.parseInt(vitest.version, 10) >= 5
  return findReporters(vitest, kind).flatMap((options) => {
    const file =
      options.outputFile ?? configured ?? (hasDefault && !options.stdout && DEFAULT_FILES[kind])
    const path = file && resolve(root, file)
    // It may be a device, such as /dev/stdout.
    return path && !path.startsWith('/dev/') && (!existsSync(path) || statSync(path).isFile())
      ? path
      : []
  })
}

/** Removes what an earlier run left. The junit reporter empties its own file when it starts. */
export function removeReporterFiles(vitest: Vitest, kinds: Kind[]): void {
  for (const path of kinds.flatMap((kind) => filesOf(vitest, kind))) rmSync(path, { force: true })
}

/** Makes the files say that the run did not pass, unless they do. Their reporters must have finished. */
export function failReporterFiles(vitest: Vitest, report: Report): void {
  const read = (path: string): string => (existsSync(path) ? readTextFile(path) : '')
  for (const path of filesOf(vitest, 'junit')) {
    mkdirSync(dirname(path), { recursive: true })
    writeAtomically(path, addFailuresToJunit(read(path), report))
  }
  for (const path of filesOf(vitest, 'json')) {
    const text = read(path)
    if (text) writeAtomically(path, text.replace(/("success":\s*)true/, '$1false'))
  }
}
