import { join, relative, resolve } from 'node:path'
import type { TestProject, Vitest } from 'vitest/node'
import type { ProjectSetup } from '../../shared/options/project.ts'
import { findStrayVariables } from '../../shared/options/resolve.ts'
import { DEFAULT_OUTPUT_DIR } from '../../shared/options/types.ts'
import { findCommit } from '../../shared/probes/commit.ts'
import { messageOf } from '../../shared/text.ts'
import { FileRecord, type FileSetting, type Unplaced } from '../report/file-record.ts'
import { quoteWord } from '../report/reproduce.ts'
import { RunRecord } from '../report/run-record.ts'
import { RunFolder, writeReport } from '../report/store.ts'
import type { Failure, Report } from '../report/types.ts'
import { RunAllowance } from '../run/output-budget.ts'
import { Clusters } from './clusters.ts'
import { SupervisorPools } from './supervisor-pools.ts'

/** Saving takes at most a twentieth of the time, however large the report grows. */
const CHECKPOINT_SPACING = 20
const SHORTEST_CHECKPOINT_GAP_MS = 2000

function describeSetup(
  { vitest, config, serializedConfig }: TestProject,
  { settings, lane, matrix, axes }: ProjectSetup,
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
    backend: settings.backend,
    library: settings.library ?? null,
    sharing: settings.sharing,
    checkCalls: settings.checkCalls,
    matrix: matrix === undefined ? null : { name: matrix, axes },
  }
}

function runFailure(failure: Pick<Failure, 'cause' | 'errors'>, file = ''): Unplaced<Failure> {
  const command = ['npx', 'vitest', ...process.argv.slice(2)].map(quoteWord).join(' ')
  const lane = process.env.VITEST_NCCL_LANE
  const reproduce = lane ? `VITEST_NCCL_LANE=${quoteWord(lane)} ${command}` : command
  return { project: '', file, name: '', world: undefined, ...failure, reproduce }
}

/** What all projects and files of one run share. In watch mode each rerun starts it afresh. */
export class RunState {
  static readonly #byVitest = new WeakMap<Vitest, RunState>()

  allowance = new RunAllowance()
  /** For shuffling, unless the config has one. */
  readonly seed = Date.now()
  /** Resolves when the facts that take a moment to find are in the record. */
  surveyed: Promise<void> = Promise.resolve()

  readonly clusters: Clusters
  readonly pools: SupervisorPools

  readonly #vitest: Vitest
  #outputDir: string | undefined
  #lane: string | undefined
  #isStrict = false
  /** None until a file runs in this pool. */
  #run: { folder: RunFolder; record: RunRecord } | undefined
  #checkpoint: NodeJS.Timeout | undefined
  #checkpointGapMs = SHORTEST_CHECKPOINT_GAP_MS

  private constructor(vitest: Vitest) {
    this.#vitest = vitest
    this.clusters = new Clusters(vitest)
    this.pools = new SupervisorPools(vitest)
  }

  static of(vitest: Vitest): RunState {
    const state = RunState.#byVitest.get(vitest) ?? new RunState(vitest)
    RunState.#byVitest.set(vitest, state)
    return state
  }

  get outputDir(): string {
    return this.#outputDir ?? join(this.#vitest.config.root, DEFAULT_OUTPUT_DIR)
  }

  /** Called as the config is loaded, which watch mode can do again. */
  forgetProjects(): void {
    this.#outputDir = undefined
    this.#isStrict = false
  }

  addProject({ settings: { outputDir }, lane, isStrict }: ProjectSetup): void {
    this.#lane = lane
    this.#isStrict ||= isStrict
    if (outputDir && this.#outputDir && outputDir !== this.#outputDir) {
      throw new Error(
        `Projects set outputDir to both ${this.#outputDir} and ${outputDir}. A run has one report, so give them the same.`,
      )
    }
    this.#outputDir ??= outputDir
  }

  recordFile(project: TestProject, setup: ProjectSetup, filepath: string): FileRecord {
    const { folder, record } = this.#run ?? this.#begin()
    const file = relative(project.config.root, filepath)
    const fileRecord = new FileRecord({
      setup: describeSetup(project, setup, this.seed),
      isFromConfig: (name) => name in setup.settings.env(0) || name in (project.config.env ?? {}),
      project: project.name,
      file,
      makeLogFolder: () => folder.makeLogFolder(file),
      onChange: () => this.#scheduleCheckpoint(),
    })
    record.files.push(fileRecord)
    return fileRecord
  }

  /** An error that Vitest caught outside any test. `file` is from the root. */
  addUnhandled(file: string, failure: Pick<Failure, 'cause' | 'errors'>): void {
    const record = this.#run?.record
    const { root } = this.#vitest.config
    const source = record?.files.findLast(
      ({ setting }) => resolve(setting.setup.projectRoot, setting.file) === resolve(root, file),
    )
    record?.errors.push(source?.describeFailure(failure) ?? runFailure(failure, file))
  }

  /** A strict lane must not pass by running nothing. Returns whether it has just failed so. */
  enforceStrictLane(): boolean {
    if (!this.#isStrict) return false
    const { record } = this.#run ?? this.#begin()
    const hasExecuted = record.files.some(({ tests }) =>
      tests.some(({ state }) => state === 'pass' || state === 'fail'),
    )
    if (hasExecuted) return false
    const message = `Lane ${this.#lane} is strict, and no test executed in it: all were skipped, filtered or left out. Check the tests' tags and the run's filters.`
    record.errors.push(
      runFailure({
        cause: { kind: 'requirement', ranks: [] },
        errors: [{ name: 'RequirementError', message }],
      }),
    )
    return true
  }

  /** Writes the final report, if any file ran, and says where its page is or why there is none. */
  end(status: Report['status']): { report: Report; outcome: string } | undefined {
    const run = this.#run
    if (!run) return undefined
    this.#run = undefined
    this.allowance = new RunAllowance()
    clearTimeout(this.#checkpoint)
    this.#checkpoint = undefined
    process.off('exit', this.#onExit)

    const { folder, record } = run
    const report = record.toReport(status)
    try {
      writeReport(report, [folder.path, folder.outputDir])
      return {
        report,
        outcome: `Report: ${relative(process.cwd(), join(folder.outputDir, 'report.html'))}`,
      }
    } catch (error) {
      process.exitCode = 1
      return { report, outcome: `The report could not be written: ${messageOf(error)}` }
    }
  }

  // Vitest answers SIGINT and SIGTERM by exiting, without calling its reporters.
  readonly #onExit = (): void => void this.end('interrupted')

  #begin(): { folder: RunFolder; record: RunRecord } {
    const folder = new RunFolder(this.outputDir)
    const record = new RunRecord(folder.id, this.#vitest.version)
    record.lane = this.#lane ?? null
    this.surveyed = findCommit(this.#vitest.config.root).then((commit) => {
      record.commit = commit
    })
    record.warnings.push(...findStrayVariables(process.env))
    try {
      folder.create()
      // At once, so that an earlier run's report cannot pass for this one's.
      writeReport(record.toReport('running'), [folder.outputDir], { hasPage: false })
    } catch (error) {
      throw new Error(
        `outputDir cannot be written: ${messageOf(error)}. Set outputDir or VITEST_NCCL_OUTPUT_DIR to a folder that can.`,
        { cause: error },
      )
    }
    process.on('exit', this.#onExit)
    this.#run = { folder, record }
    return this.#run
  }

  /** So that even SIGKILL of Vitest leaves the verdicts of all but the last moments. */
  #scheduleCheckpoint(): void {
    this.#checkpoint ??= setTimeout(() => {
      const startedAt = performance.now()
      const run = this.#run
      try {
        if (run)
          writeReport(run.record.toReport('running'), [run.folder.path, run.folder.outputDir], {
            hasPage: false,
          })
      } catch {
        // The final write will meet the same trouble, and report it.
      }
      this.#checkpointGapMs = Math.max(
        SHORTEST_CHECKPOINT_GAP_MS,
        (performance.now() - startedAt) * CHECKPOINT_SPACING,
      )
      this.#checkpoint = undefined
    }, this.#checkpointGapMs).unref()
  }
}
