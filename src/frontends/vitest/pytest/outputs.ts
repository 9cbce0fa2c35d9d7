import { mkdirSync, rmSync, statSync } from 'node:fs'
import { dirname } from 'node:path'
import { askOnce } from '../../../drivers/pytest/ask-once.ts'
import { findCoverageData } from '../../../drivers/pytest/coverage.ts'
import { renderPytestJunit } from '../../../engine/report/junit.ts'
import { writeAtomically } from '../../../engine/report/store.ts'
import type { StoredRun } from '../../../engine/report/stored-run.ts'
import type { Report } from '../../../engine/report/types.ts'
import type { Settings } from '../../../shared/options/types.ts'

/** The files that pytest's options ask for. Each is made once for the run, from all ranks and files. */
export class PytestOutputs {
  static readonly #byRun = new WeakMap<StoredRun, PytestOutputs>()

  readonly #junitFiles = new Set<string>()
  readonly #logFolders = new Set<string>()
  #coverage: { root: string; settings: Settings } | undefined

  static of(run: StoredRun): PytestOutputs {
    const outputs = PytestOutputs.#byRun.get(run) ?? new PytestOutputs(run)
    PytestOutputs.#byRun.set(run, outputs)
    return outputs
  }

  private constructor(run: StoredRun) {
    run.writers.push((report) => this.#writeJunit(report))
  }

  /** An earlier run's file must not pass for this one's. */
  addJunit(path: string): void {
    if (!this.#junitFiles.has(path) && statSync(path, { throwIfNoEntry: false })?.isFile())
      rmSync(path)
    this.#junitFiles.add(path)
  }

  /** `logFolder` is that of a world. */
  addCoverage(logFolder: string, root: string, settings: Settings): void {
    this.#logFolders.add(logFolder)
    this.#coverage ??= { root, settings }
  }

  /** Has pytest-cov print and write its reports. Rejects if that fails, as under `--cov-fail-under`. */
  async reportCoverage(print: (text: string) => void): Promise<void> {
    if (!this.#coverage) return
    const { root: cwd, settings } = this.#coverage
    const { value: status } = await askOnce(
      { settings, cwd, onLines: (_, text) => print(text.slice(0, -1)) },
      'reportCoverage',
      {
        args: settings.pytest.args ?? [],
        dataFiles: [...this.#logFolders].flatMap(findCoverageData),
      },
    )
    if (status !== 0)
      throw new Error(
        'pytest-cov failed the run, as its report says. The coverage is most likely below --cov-fail-under.',
      )
  }

  #writeJunit(report: Report): void {
    for (const path of this.#junitFiles) {
      mkdirSync(dirname(path), { recursive: true })
      writeAtomically(path, renderPytestJunit(report))
    }
  }
}
