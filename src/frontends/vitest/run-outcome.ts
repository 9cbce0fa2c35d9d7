import type { Vitest } from 'vitest/node'
import { appendJobSummary } from '../../engine/report/job-summary.ts'
import type { StoredRun } from '../../engine/report/stored-run.ts'
import { summarize } from '../../engine/report/terminal.ts'
import type { Report } from '../../engine/report/types.ts'
import { messageOf } from '../../shared/text.ts'
import { SIGNALLED } from '../process.ts'
import { BlobWriter } from './blobs.ts'
import { isOnlyLoadingConfig } from './invocation.ts'
import { PrintedErrors, reportThrown } from './printed-errors.ts'
import { failReporterFiles, removeReporterFiles } from './reporter-files.ts'
import { RunState, vitestFailure } from './run-state.ts'

function exitStatus(): number {
  return Number(process.exitCode ?? 0)
}

/**
 * Keeps the exit status, the summary and every file in agreement. Vitest can fail before it calls
 * any reporter and after it has called the last, so the exit status has the final word.
 */
export class RunOutcome {
  static readonly #byVitest = new WeakMap<Vitest, RunOutcome>()
  /** That of a Vitest which has closed. It answers for the exit status until another starts. */
  static #closed: RunOutcome | undefined

  readonly printed: PrintedErrors

  readonly #vitest: Vitest
  readonly #state: RunState
  /** In a process that runs Vitest more than once, the status may be an earlier run's. */
  #statusAtStart = exitStatus()
  #blobs: BlobWriter | undefined
  #ended: { run: StoredRun; report: Report } | undefined
  #awaitsReason = false
  #hasStarted = false

  private constructor(vitest: Vitest) {
    this.#vitest = vitest
    this.#state = RunState.of(vitest)
    this.printed = new PrintedErrors(vitest)
    if (RunOutcome.#closed) process.off('exit', RunOutcome.#closed.#onExit)
    process.on('exit', this.#onExit)
    vitest.onClose(async () => {
      RunOutcome.#closed = this
      if (this.#state.current && !this.#awaitsReason) return
      this.#settle()
      await this.#blobs?.write(this.#ended?.report)
    })
  }

  static of(vitest: Vitest): RunOutcome {
    const outcome = RunOutcome.#byVitest.get(vitest) ?? new RunOutcome(vitest)
    RunOutcome.#byVitest.set(vitest, outcome)
    return outcome
  }

  /** Vitest has made its reporters, and started them. */
  onInit(): void {
    this.#hasStarted = true
    this.#blobs ??= new BlobWriter(this.#vitest)
  }

  onRunStart(): void {
    this.#hasStarted = true
    this.#statusAtStart = exitStatus()
    this.#ended = undefined
    this.printed.forget()
  }

  /** The tests are over. */
  async end(status: Report['status']): Promise<void> {
    const run = this.#state.current
    this.printed.forget()
    // Vitest 4 prints the error of a global setup only after it has called the reporters.
    this.#awaitsReason =
      status === 'failed' && run?.record.hasFailure === false && !this.#vitest.config.watch
    if (run && !this.#awaitsReason) this.#finish(run, status)
    await this.#blobs?.write(this.#ended?.report)
  }

  /** For when Vitest's reporters have finished their files. */
  correctReporterFiles(): void {
    const report = this.#ended?.report
    if (!report || report.status === 'passed') return
    try {
      failReporterFiles(this.#vitest, report)
    } catch (error) {
      this.#vitest.logger.error(
        `[nccl] A reporter's file may not show that the run failed: ${messageOf(error)}`,
      )
    }
  }

  readonly #onExit = (): void => this.#settle()

  #settle(): void {
    const open = this.#state.current
    const { watch } = this.#vitest.config
    const hasFailedSince = exitStatus() !== 0 && exitStatus() !== this.#statusAtStart
    if (open) {
      // Vitest answers SIGINT and SIGTERM by exiting, without calling its reporters.
      this.#fail(open, !this.#awaitsReason && (watch || exitStatus() === 0))
    } else if (this.#ended) {
      if (this.#ended.report.status === 'passed' && hasFailedSince && !watch)
        this.#fail(this.#ended.run)
    } else if (hasFailedSince && this.#state.usesPool && !isOnlyLoadingConfig(this.#vitest)) {
      // Leaving watch mode is no failure, but a failure to enter it is.
      if (watch && this.#hasStarted) return
      if (!this.#hasStarted) removeReporterFiles(this.#vitest, ['junit', 'json'])
      this.#fail(this.#state.createRun())
    }
    this.correctReporterFiles()
  }

  #fail(run: StoredRun, isCutShort = false): void {
    if (isCutShort || exitStatus() > SIGNALLED) {
      this.#finish(run, 'interrupted')
      return
    }
    const { errors } = this.printed
    const silent = this.#hasStarted
      ? `Vitest's exit status was set to ${exitStatus()} outside any test, with no error. Look for process.exit or process.exitCode in a global setup, a plugin or a reporter.`
      : 'Vitest failed before it started the run. Its own output has the reason.'
    run.record.errors.push(
      vitestFailure({
        cause: { kind: this.#ended ? 'error' : 'setup', ranks: [] },
        errors: errors.length > 0 ? errors : [reportThrown(silent)],
      }),
    )
    this.#finish(run, 'failed')
  }

  #finish(run: StoredRun, status: Report['status']): void {
    this.#state.end()
    this.#awaitsReason = false
    const { report, outcome } = run.finish(status)
    this.#ended = { run, report }
    if (report.status !== 'passed' && exitStatus() === 0) process.exitCode = 1
    // Standard output may be holding JSON or XML.
    this.#vitest.logger.error(summarize(report, [outcome, ...appendJobSummary(report)]))
    this.printed.forget()
  }
}
