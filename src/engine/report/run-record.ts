import { maskData } from '../../shared/known-secrets.ts'
import { packageVersion } from '../../shared/package.ts'
import type { WorldFacts } from '../../shared/protocol/facts.ts'
import { groupBy } from '../../shared/ranks.ts'
import type { PlacedSnapshot } from '../world/live-worlds.ts'
import { keyOfFailure } from './causes.ts'
import { identify } from './digest.ts'
import type { FileRecord, Unplaced } from './file-record.ts'
import { adviseOnPreload, listLostChecks } from './findings.ts'
import { mergeReports } from './merge.ts'
import {
  type Failure,
  type Report,
  type ReportedRun,
  SCHEMA_VERSION,
  type Unfinished,
} from './types.ts'
import { WorldList } from './world-list.ts'

/** One run, from which a report can be drawn up at any moment. */
export class RunRecord {
  readonly files: FileRecord[] = []
  /** Errors that belong to no file's run, such as unhandled ones. */
  readonly errors: Unplaced<Failure>[] = []
  readonly warnings: string[] = []
  /** The node ids of the cases that pytest has deselected. */
  readonly deselected = new Set<string>()

  /** Under --merge-reports, the reports of the runs that wrote the blobs. */
  shards: Report[] = []
  /** Of the tests that were running when the run was interrupted. */
  snapshots: PlacedSnapshot[] = []
  lane: string | null = null
  commit: ReportedRun['commit'] = null

  readonly #id: string
  readonly #vitestVersion: string
  readonly #startedAt = new Date()

  constructor(id: string, vitestVersion: string) {
    this.#id = id
    this.#vitestVersion = vitestVersion
  }

  get hasFailure(): boolean {
    return (
      this.errors.length > 0 ||
      [...this.files, ...this.shards].some(
        ({ tests, errors }) => errors.length > 0 || tests.some(({ state }) => state === 'fail'),
      )
    )
  }

  toReport(status: Report['status']): Report {
    const own = maskData(this.#toOwnReport(status))
    if (this.shards.length === 0) return own
    return { ...mergeReports([own, ...this.shards]), lane: mergeReports(this.shards).lane }
  }

  /** A file may have no record yet, as it is collected. */
  #listUnfinished(): Unfinished[] {
    const open = this.files.flatMap(({ unfinished }) => unfinished)
    const all = [...open, ...this.snapshots.map((each) => ({ ...each, outputs: [] }))]
    return groupBy(all, identify).map(
      ([first, ...rest]) => Object.assign({}, ...rest, first) as Unfinished,
    )
  }

  #toOwnReport(status: Report['status']): Report {
    const list = new WorldList()
    const ids = new Map<WorldFacts | undefined, number>()
    for (const file of this.files)
      for (const world of file.worlds)
        if (!ids.has(world)) ids.set(world, list.add(file.describeWorld(world)))
    const place = <Entry>(entry: Unplaced<Entry>): Entry =>
      ({ ...entry, world: ids.get(entry.world) ?? null }) as Entry
    const keyed = <Entry extends Omit<Failure, 'world'>>(failure: Entry): Entry => ({
      ...failure,
      causeKey: keyOfFailure(failure),
    })
    const worlds = [...ids.keys()].flatMap((world) => world ?? [])
    const lostChecks = worlds.flatMap((world) => world.lostChecks)
    const durationMs = Date.now() - this.#startedAt.getTime()
    return {
      schemaVersion: SCHEMA_VERSION,
      runs: [
        {
          id: this.#id,
          startedAt: this.#startedAt.toISOString(),
          durationMs,
          poolVersion: packageVersion(),
          vitestVersion: this.#vitestVersion,
          nodeVersion: process.versions.node,
          commit: this.commit,
          ...(this.deselected.size > 0 && { deselected: this.deselected.size }),
        },
      ],
      status,
      lane: this.lane,
      worlds: list.worlds,
      tests: this.files.flatMap(({ tests }) => tests.map(place)),
      errors: [...this.files.flatMap(({ errors }) => errors), ...this.errors].map(keyed).map(place),
      notRun: this.files.flatMap(({ notRun }) => notRun),
      ...(status === 'interrupted' && {
        unfinished: this.#listUnfinished(),
      }),
      warnings: [
        ...new Set([
          ...this.warnings,
          ...this.files.flatMap(({ warnings }) => warnings),
          ...worlds.flatMap(({ warnings }) => warnings),
          ...lostChecks.map(({ message }) => message),
          ...adviseOnPreload(worlds),
        ]),
      ],
      ...listLostChecks(lostChecks),
    }
  }
}
