import { identify } from './digest.ts'
import { listLostChecks } from './findings.ts'
import { type Failure, type Place, type Report, SCHEMA_VERSION } from './types.ts'
import { WorldList } from './world-list.ts'

/** From the worst. A merged report is no better than its worst part. */
const STATUSES: Report['status'][] = ['failed', 'running', 'interrupted', 'passed']

/** The reports of several shards as one. A run that is given twice counts once. */
export function mergeReports(given: Report[]): Report {
  const seen = new Set<string>()
  const list = new WorldList()
  const parts = given
    .toSorted((left, right) => right.runs.length - left.runs.length)
    .flatMap((report): Report[] => {
      const known = report.runs.filter(({ id }) => seen.has(id))
      if (known.length === report.runs.length) return []
      if (known.length > 0)
        throw new Error(
          `Two merged reports both hold run ${known[0]?.id}. Merge the shards' own reports instead.`,
        )
      for (const { id } of report.runs) seen.add(id)
      const ids = new Map<number | null, number>(
        report.worlds.map((world) => [world.id, list.add(world)]),
      )
      const renumber = <Entry extends Failure>(entry: Entry): Entry => ({
        ...entry,
        world: ids.get(entry.world) ?? null,
      })
      return [{ ...report, tests: report.tests.map(renumber), errors: report.errors.map(renumber) }]
    })
  const reported = new Set(parts.flatMap(({ tests }) => tests.map(identify)))
  const lanes = new Set(parts.map(({ lane }) => lane))
  const gather = <Entry extends Place>(entriesOf: (part: Report) => Entry[] | undefined): Entry[] =>
    parts.flatMap((part) =>
      (entriesOf(part) ?? []).map((entry) =>
        lanes.size > 1 && part.lane !== null ? { ...entry, lane: part.lane } : entry,
      ),
    )
  const unfinished = gather((part) => part.unfinished)
  return {
    schemaVersion: SCHEMA_VERSION,
    runs: parts.flatMap(({ runs }) => runs),
    status: STATUSES.find((status) => parts.some((part) => part.status === status)) ?? 'passed',
    lane: lanes.size === 1 ? (parts[0]?.lane ?? null) : null,
    worlds: list.worlds,
    tests: gather(({ tests }) => tests),
    errors: gather(({ errors }) => errors),
    // What one lane left out, another may have run.
    notRun: gather(({ notRun }) => notRun).filter(
      (entry) => entry.lanes.length === 0 || !reported.has(identify(entry)),
    ),
    ...(unfinished.length > 0 && { unfinished }),
    warnings: [...new Set(parts.flatMap(({ warnings }) => warnings))],
    ...listLostChecks(parts.flatMap(({ lostChecks = [] }) => lostChecks)),
  }
}
