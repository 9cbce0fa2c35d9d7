// A shard's report travels in the file of Vitest's blob reporter, for --merge-reports to find.

import type { Reporter, Vitest } from 'vitest/node'
import { failuresOfRun } from '../../engine/report/junit.ts'
import type { Report } from '../../engine/report/types.ts'

const KEY = 'ncclReport'

type RunEnd = Parameters<NonNullable<Reporter['onTestRunEnd']>>

/** Vitest calls all reporters at once. This makes the blob reporters wait for the report. */
export class BlobWriter {
  readonly #vitest: Vitest
  readonly #writers: ((...end: RunEnd) => unknown)[] = []
  #end: RunEnd | undefined
  #written: Report | undefined | null = null

  constructor(vitest: Vitest) {
    this.#vitest = vitest
    for (const reporter of Reflect.get(vitest, 'reporters') as Reporter[]) {
      if (reporter.constructor?.name !== 'BlobReporter' || !reporter.onTestRunEnd) continue
      this.#writers.push(reporter.onTestRunEnd.bind(reporter))
      reporter.onTestRunEnd = (...end) => {
        this.#end = end
        this.#written = null
      }
    }
  }

  /** Writes the blobs, unless they already hold this report. */
  async write(report: Report | undefined): Promise<void> {
    if (!this.#end || report === this.#written) return
    this.#written = report
    const [modules, unhandled, reason] = this.#end
    const carrier = this.#vitest.state.idMap.get(modules[0]?.id ?? '')
    if (carrier && report) Reflect.set(carrier, KEY, JSON.stringify(report))
    const isKnownToVitest = unhandled.length > 0 || modules.some((module) => !module.ok())
    const errors =
      report && !isKnownToVitest
        ? failuresOfRun(report).flatMap((failure) => failure.errors.map((each) => ({ ...each })))
        : unhandled
    await Promise.all(this.#writers.map(async (write) => write(modules, errors, reason)))
  }
}

/** Under --merge-reports, the reports that the blobs hold. */
export function readShardReports(vitest: Vitest): Report[] {
  return (vitest.state.blobs?.files ?? []).flatMap((file) => {
    const text: unknown = Reflect.get(file, KEY)
    return typeof text === 'string' ? (JSON.parse(text) as Report) : []
  })
}
