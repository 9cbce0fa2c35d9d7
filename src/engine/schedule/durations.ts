// How long cases took in earlier runs. The times only order cases, so a file that cannot be read is passed over.

import { readdirSync } from 'node:fs'
import { join, relative } from 'node:path'
import type { PytestCase } from '../../shared/protocol/pytest.ts'
import { readTextFile } from '../../shared/text-file.ts'
import type { Report } from '../report/types.ts'

/** pytest-split's, in seconds. Projects commit it, so a fresh checkout has it too. */
const STORED_BY_SPLIT = '.test_durations'
const MOST_BYTES_READ = 64 << 20

function attempt(read: () => void): void {
  try {
    read()
  } catch {
    // See above.
  }
}

/** In milliseconds, by node id. The latest run that executed a case counts. */
export function readDurations(outputDir: string, root: string): Map<string, number> {
  const durations = new Map<string, number>()
  const add = (nodeId: string, durationMs: number): void => {
    if (!durations.has(nodeId) && durationMs >= 0) durations.set(nodeId, durationMs)
  }
  let bytes = 0
  const addRun = (folder: string): void => {
    const text = readTextFile(join(outputDir, 'runs', folder, 'report.json'))
    bytes += text.length
    for (const { nodeId, attempts, durationMs } of (JSON.parse(text) as Report).tests)
      if (nodeId && attempts > 0) add(nodeId, durationMs / attempts)
  }
  attempt(() => {
    for (const folder of readdirSync(join(outputDir, 'runs')).sort().reverse())
      if (bytes < MOST_BYTES_READ) attempt(() => addRun(folder))
  })
  attempt(() => {
    const stored = JSON.parse(readTextFile(join(root, STORED_BY_SPLIT))) as Record<string, number>
    for (const [nodeId, seconds] of Object.entries(stored)) add(nodeId, seconds * 1000)
  })
  return durations
}

/** The report's node ids count from `root`, and pytest's own from its rootdir. */
export function findDuration(
  durations: Map<string, number> | undefined,
  { nodeId, file, suites, name }: PytestCase,
  root: string,
): number | undefined {
  return (
    durations?.get([relative(root, file), ...suites, name].join('::')) ?? durations?.get(nodeId)
  )
}
