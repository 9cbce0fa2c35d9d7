import { existsSync, readdirSync } from 'node:fs'
import { basename, join } from 'node:path'
import { COVERAGE_DATA } from '../../shared/programs/probe-folder.ts'

/** The files that a world's ranks have left. Until it has finished, pytest-cov adds a suffix to their name. */
export function findCoverageData(logFolder: string): string[] {
  const folder = join(logFolder, 'pytest')
  const names = existsSync(folder) ? readdirSync(folder, { recursive: true, encoding: 'utf8' }) : []
  return names.flatMap((name) =>
    basename(name).startsWith(COVERAGE_DATA) ? join(folder, name) : [],
  )
}
