import { mkdirSync, readdirSync, rmSync, statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { settingAlone } from '../../../drivers/pytest/plan.ts'
import { renderPytestJunit } from '../../../engine/report/junit.ts'
import { writeAtomically } from '../../../engine/report/store.ts'
import type { StoredRun } from '../../../engine/report/stored-run.ts'
import type { Report } from '../../../engine/report/types.ts'
import type { PytestPlan } from '../../../engine/world/world-plan.ts'
import type { Settings } from '../../../shared/options/types.ts'
import { COVERAGE_DATA } from '../../../shared/programs/probe-folder.ts'
import { askOnce } from '../../../shared/pytest/ask-once.ts'

/** The files that pytest's options ask for. Each is made once for the run, from all ranks and files. */
export class PytestOutputs {
  static readonly #byRun = new WeakMap<StoredRun, PytestOutputs>()

  readonly #junitFiles = new Set<string>()
  readonly #coverageData: string[] = []
  #coverage: { plan: PytestPlan; settings: Settings } | undefined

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

  addCoverage(folder: string, plan: PytestPlan, settings: Settings): void {
    this.#coverageData.push(join(folder, COVERAGE_DATA))
    this.#coverage ??= { plan, settings }
  }

  /** Has pytest-cov print and write its reports. Rejects if that fails, as under `--cov-fail-under`. */
  async reportCoverage(print: (text: string) => void): Promise<void> {
    if (!this.#coverage) return
    const { plan, settings } = this.#coverage
    // Until it has finished, pytest-cov adds a suffix to the name.
    const dataFiles = this.#coverageData.flatMap((path) =>
      readdirSync(dirname(path)).flatMap((name) =>
        name.startsWith(COVERAGE_DATA) ? join(dirname(path), name) : [],
      ),
    )
    const setting = await settingAlone(settings, plan.root, {
      python: plan.python,
      onLines: (_, text) => print(text.slice(0, -1)),
    })
    const { value: status } = await askOnce(setting, 'reportCoverage', {
      args: plan.args,
      dataFiles,
    })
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
