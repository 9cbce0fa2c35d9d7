import { join, relative } from 'node:path'
import { readSlowAfter } from '../../shared/options/resolve.ts'
import { messageOf } from '../../shared/text.ts'
import { takeSnapshots } from '../world/live-worlds.ts'
import { RunRecord } from './run-record.ts'
import { announceSlowTests } from './slow-tests.ts'
import { serveStatus } from './status.ts'
import { RunFolder, writeReport } from './store.ts'
import type { Report } from './types.ts'

/** Saving takes at most a hundredth of the time, however large the report grows. */
const CHECKPOINT_SPACING = 100
const SHORTEST_CHECKPOINT_GAP_MS = 2000

export interface FinalReport {
  report: Report
  /** Where its page is, or why there is none. */
  outcome: string
}

/** A run's record, kept on disk from its start to its end. */
export class StoredRun {
  readonly folder: RunFolder
  readonly record: RunRecord
  /** Each writes a further view of the final report. */
  readonly writers: ((report: Report) => void)[] = []
  /** pytest's ranks may begin a case before the last one's result is recorded. */
  hasNextTestBegun: () => boolean = () => false
  /** A checkpoint is due, and waits until no test is running. */
  isCheckpointDue = false

  #checkpoint: NodeJS.Timeout | undefined
  #checkpointGapMs = SHORTEST_CHECKPOINT_GAP_MS
  #savedAt = performance.now()
  /** Each stops something that lasts as long as the run. */
  readonly #stops: (() => void)[] = []
  #isOpen = false
  #isFinished = false

  constructor(outputDir: string, vitestVersion: string) {
    this.folder = new RunFolder(outputDir)
    this.record = new RunRecord(this.folder.id, vitestVersion)
  }

  /** Replaces the last run's report at once, so that it cannot pass for this one's. */
  open(announce: (message: string) => void): void {
    const slowMs = readSlowAfter(process.env)
    try {
      this.folder.create()
      this.#isOpen = true
      writeReport(this.record.toReport('running'), this.#folders, { hasPage: false })
    } catch (error) {
      throw new Error(
        `outputDir cannot be written: ${messageOf(error)}. Set outputDir or VITEST_NCCL_OUTPUT_DIR to a folder that can.`,
        { cause: error },
      )
    }
    this.#stops.push(serveStatus(this.folder.path), announceSlowTests(slowMs, announce))
  }

  /** Keeps where each running test stands, for a run that has been interrupted. It takes under two seconds. */
  async keepSnapshots(): Promise<void> {
    this.record.snapshots = await takeSnapshots(true)
  }

  /**
   * So that even SIGKILL leaves the verdicts of all but the last moments. It saves between tests where
   * it can, since a test that looks for new files in its project would find the one that is being written.
   */
  scheduleCheckpoint(): void {
    if (this.#isFinished) return
    clearTimeout(this.#checkpoint)
    this.isCheckpointDue = performance.now() - this.#savedAt >= this.#checkpointGapMs
    if (this.isCheckpointDue && !this.hasNextTestBegun()) this.#save()
    else this.#checkpoint = setTimeout(() => this.#save(), this.#checkpointGapMs).unref()
  }

  #save(): void {
    const startedAt = performance.now()
    try {
      writeReport(this.record.toReport('running'), this.#folders, { hasPage: false })
    } catch {
      // The final write will meet the same trouble, and report it.
    }
    this.#savedAt = performance.now()
    this.isCheckpointDue = false
    this.#checkpointGapMs = Math.max(
      SHORTEST_CHECKPOINT_GAP_MS,
      (this.#savedAt - startedAt) * CHECKPOINT_SPACING,
    )
  }

  /** Writes the report and its views. A later failure may call it again. */
  finish(status: Report['status']): FinalReport {
    this.#isFinished = true
    for (const stop of this.#stops.splice(0)) stop()
    clearTimeout(this.#checkpoint)
    const report = this.record.toReport(status)
    try {
      if (!this.#isOpen) this.folder.create()
      this.folder.maskSecrets()
      for (const write of this.writers) write(report)
      writeReport(report, this.#folders)
      // Another run in the same folder may replace the copy in outputDir.
      const page = relative(process.cwd(), join(this.folder.path, 'report.html'))
      return { report, outcome: `Report: ${page}` }
    } catch (error) {
      return {
        report: { ...report, status: 'failed' },
        outcome: `The report could not be written: ${messageOf(error)}`,
      }
    }
  }

  get #folders(): string[] {
    return [this.folder.path, this.folder.outputDir]
  }
}
