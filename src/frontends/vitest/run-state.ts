import { join, relative, resolve } from 'node:path'
import type { TestProject, Vitest } from 'vitest/node'
import { reportError } from '../../engine/report/entries.ts'
import { explainEmptyRun, explainLostChecks } from '../../engine/report/execution.ts'
import { FileRecord, type FileSetting, type Unplaced } from '../../engine/report/file-record.ts'
import { describeSettings, runFailure } from '../../engine/report/reproduce.ts'
import { StoredRun } from '../../engine/report/stored-run.ts'
import type { Failure } from '../../engine/report/types.ts'
import { RunAllowance } from '../../engine/schedule/output-budget.ts'
import { maskArguments, maskText } from '../../shared/known-secrets.ts'
import type { ProjectSetup } from '../../shared/options/project.ts'
import { findStrayVariables } from '../../shared/options/resolve.ts'
import { DEFAULT_OUTPUT_DIR } from '../../shared/options/types.ts'
import { findCommit } from '../../shared/machine/commit.ts'
import { TemporaryFolder } from '../../shared/process/temporary-folder.ts'
import type { Verdict } from '../../shared/protocol/verdicts.ts'
import { messageOf } from '../../shared/text.ts'
import { Clusters } from './clusters.ts'
import { delayExitOnSignal } from './delayed-exit.ts'
import { reportThrown } from './printed-errors.ts'
import { PytestOutputs } from './pytest/outputs.ts'
import { isPytestFile } from './pytest/python-files.ts'
import { SharedSessions } from './pytest/sessions.ts'
import { SupervisorPools } from './supervisor-pools.ts'

function describeSetup(
  { vitest, config, serializedConfig }: TestProject,
  { settings, lane, matrix, axes }: ProjectSetup,
  file: string,
  fallbackSeed: number,
): FileSetting['setup'] {
  const { configFile } = vitest.vite.config
  const configPath = configFile ? relative(vitest.config.root, configFile) : ''
  const { shuffle, seed } = serializedConfig.sequence
  return {
    root: relative(process.cwd(), vitest.config.root),
    config: /^(vite(st)?\.config\.\w+)?$/.test(configPath) ? null : configPath,
    projectRoot: relative(process.cwd(), config.root),
    lane: lane ?? null,
    seed: seed ?? fallbackSeed,
    shufflesTests: shuffle === true,
    ...describeSettings(settings),
    matrix: matrix === undefined ? null : { name: matrix, axes },
    ...(isPytestFile(file) && {
      pytest: {
        python: settings.python ?? null,
        args: maskArguments(settings.pytest.args ?? []),
        ...(settings.pytest.mpi && { mpi: true }),
      },
    }),
  }
}

/** A failure that only the whole run's command can reproduce. */
export function vitestFailure(
  failure: Pick<Failure, 'cause' | 'errors'>,
  file = '',
): Unplaced<Failure> {
  return runFailure(['npx', 'vitest', ...process.argv.slice(2)], failure, file)
}

/** What all projects and files of one run share. In watch mode each rerun starts it afresh. */
export class RunState {
  static readonly #byVitest = new WeakMap<Vitest, RunState>()

  allowance = new RunAllowance()
  /** For shuffling, unless the config has one. */
  readonly seed = Date.now()
  /** Resolves when the facts that take a moment to find are in the record. */
  surveyed: Promise<void> = Promise.resolve()

  /** A project of the run has this pool, or a merged blob has a file that ran in it. */
  usesPool = false

  readonly clusters: Clusters
  readonly pools: SupervisorPools
  readonly sessions = new SharedSessions((verdict) => this.#addFailureToStop(verdict))
  /** For pytest's cache. */
  readonly temporary = new TemporaryFolder('vitest-nccl-cache-')

  readonly #vitest: Vitest
  #outputDir: string | undefined
  #lane: string | undefined
  #isStrict = false
  #warnings: string[] = []
  #run: StoredRun | undefined
  #stopDelayingExit: () => void = () => {}

  private constructor(vitest: Vitest) {
    this.#vitest = vitest
    this.clusters = new Clusters(vitest)
    this.pools = new SupervisorPools(vitest, (verdict) => this.#addFailureToStop(verdict))
  }

  static of(vitest: Vitest): RunState {
    const state = RunState.#byVitest.get(vitest) ?? new RunState(vitest)
    RunState.#byVitest.set(vitest, state)
    return state
  }

  get outputDir(): string {
    return this.#outputDir ?? join(this.#vitest.config.root, DEFAULT_OUTPUT_DIR)
  }

  /** None between runs, and in one that has no file for this pool. */
  get current(): StoredRun | undefined {
    return this.#run
  }

  /** Called as the config is loaded, which watch mode can do again. */
  forgetProjects(): void {
    this.#outputDir = undefined
    this.#isStrict = false
    this.#warnings = []
  }

  addProject({ settings: { outputDir }, lane, isStrict, warnings }: ProjectSetup): void {
    this.usesPool = true
    this.#warnings.push(...warnings)
    this.#lane = lane
    this.#isStrict ||= isStrict
    if (outputDir && this.#outputDir && outputDir !== this.#outputDir) {
      throw new Error(
        `Projects set outputDir to both ${this.#outputDir} and ${outputDir}. A run has one report, so give them the same.`,
      )
    }
    this.#outputDir ??= outputDir
  }

  /** For a project that has no setup, as the config is wrong or the run only merges blobs. */
  suggestOutputDir(outputDir: string | undefined): void {
    this.#outputDir ??= outputDir
  }

  recordFile(project: TestProject, setup: ProjectSetup, filepath: string): FileRecord {
    const run = this.begin()
    const file = relative(project.config.root, filepath)
    const fileRecord = new FileRecord({
      setup: describeSetup(project, setup, file, this.seed),
      isFromConfig: (name) => name in setup.settings.env(0) || name in (project.config.env ?? {}),
      project: project.name,
      file,
      makeLogFolder: () => run.folder.makeLogFolder(file),
      onChange: () => run.scheduleCheckpoint(),
    })
    run.record.files.push(fileRecord)
    return fileRecord
  }

  /** An error that Vitest caught outside any test. `file` is from the root. */
  addUnhandled(file: string, failure: Pick<Failure, 'cause' | 'errors'>): void {
    const record = this.#run?.record
    const { root } = this.#vitest.config
    const source = record?.files.findLast(
      ({ setting }) => resolve(setting.setup.projectRoot, setting.file) === resolve(root, file),
    )
    record?.errors.push(source?.describeFailure(failure) ?? vitestFailure(failure, file))
  }

  async reportCoverage(): Promise<void> {
    const run = this.#run
    if (!run) return
    await PytestOutputs.of(run)
      .reportCoverage((text) => this.#vitest.logger.log(maskText(text)))
      .catch((error: unknown) =>
        run.record.errors.push(
          vitestFailure({
            cause: { kind: 'error', ranks: [] },
            errors: [reportThrown(messageOf(error))],
          }),
        ),
      )
  }

  /** A strict lane must not pass by running nothing or with a check lost. */
  requireExecution(): void {
    if (!this.#isStrict) return
    const { record } = this.begin()
    const report = record.toReport('running')
    const message = explainEmptyRun(report) ?? explainLostChecks(report)
    if (!message) return
    record.errors.push(
      vitestFailure({
        cause: { kind: 'requirement', ranks: [] },
        errors: [{ name: 'RequirementError', message }],
      }),
    )
  }

  /** A run of which nothing is on disk yet. */
  createRun(): StoredRun {
    const run = new StoredRun(this.outputDir, this.#vitest.version)
    run.record.lane = this.#lane ?? null
    run.record.warnings.push(...findStrayVariables(process.env), ...this.#warnings)
    return run
  }

  /** The current run, which this starts if there is none. */
  begin(): StoredRun {
    if (this.#run) return this.#run
    const run = this.createRun()
    this.surveyed = findCommit(this.#vitest.config.root).then((commit) => {
      run.record.commit = commit
    })
    run.open((message) => this.#vitest.logger.warn(`[nccl] ${message}`))
    this.#stopDelayingExit = delayExitOnSignal(() => run.keepSnapshots())
    this.#run = run
    return run
  }

  end(): void {
    this.#stopDelayingExit()
    this.#run = undefined
    this.allowance = new RunAllowance()
  }

  /** Between the runs of watch mode there is no report to put it in. */
  #addFailureToStop({ cause, errors }: Verdict): void {
    this.#run?.record.errors.push(
      vitestFailure({ cause: cause ?? null, errors: errors.map(reportError) }),
    )
    for (const error of errors) {
      process.exitCode = 1
      this.#vitest.logger.error(
        maskText(`The ranks failed as they stopped:\n${error.stack ?? error.message}`),
      )
    }
  }
}
