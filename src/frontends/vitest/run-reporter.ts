import { relative } from 'node:path'
import type { Reporter, TestModule, TestRunEndReason, TestSpecification, Vitest } from 'vitest/node'
import { reportError } from '../../engine/report/entries.ts'
import { normalizeError } from '../../engine/verdicts/error-merge.ts'
import type { RawError } from '../../shared/protocol/verdicts.ts'
import { readShardReports } from './blobs.ts'
import { POOL_NAME } from './declaration.ts'
import { reportThrown } from './printed-errors.ts'
import { isPytestFile } from './pytest/python-files.ts'
import { THROWN_ON } from './relay.ts'
import { findReporters, removeReporterFiles } from './reporter-files.ts'
import { RunOutcome } from './run-outcome.ts'
import { RunState, vitestFailure } from './run-state.ts'
import type { NcclMeta } from './task-results.ts'

function recordUnhandled(thrown: RawError, vitest: Vitest): void {
  const error = normalizeError(thrown)
  const record = RunState.of(vitest).current?.record
  const { name, message } = reportError(error)
  const isInShard = record?.shards.some((shard) =>
    shard.errors.some(({ errors }) => errors.some((each) => each.message === message)),
  )
  if (isInShard) return
  if (vitest.config.dangerouslyIgnoreUnhandledErrors) {
    record?.warnings.push(`dangerouslyIgnoreUnhandledErrors let this pass: ${name}: ${message}`)
    return
  }
  const path = error.VITEST_TEST_PATH
  const rank: unknown = Reflect.get(thrown, THROWN_ON)
  const ranks = typeof rank === 'number' ? [rank] : []
  RunState.of(vitest).addUnhandled(
    typeof path === 'string' ? relative(vitest.config.root, path) : '',
    { cause: { kind: 'error', ranks }, errors: [reportError(error)] },
  )
}

/**
 * The JUnit reporter writes a test's annotations as its properties. They are added this late,
 * while it is still writing its header, so that no other reporter prints them.
 */
function addJunitProperties(modules: readonly TestModule[], vitest: Vitest): void {
  for (const test of modules.flatMap((module) => [...module.children.allTests()])) {
    const { nccl } = test.meta() as { nccl?: NcclMeta }
    const task = vitest.state.idMap.get(test.id)
    if (
      !nccl ||
      task?.type !== 'test' ||
      task.annotations.some(({ type }) => type === 'nccl.ranks')
    )
      continue
    task.annotations.push(
      { type: 'nccl.backend', message: [nccl.backend ?? 'none', nccl.version].join(' ').trim() },
      {
        type: 'nccl.ranks',
        message: nccl.ranks.map(({ rank, state }) => `${rank}:${state}`).join(' '),
      },
    )
  }
}

/** The report has only this pool's tests, and must still say why the run failed. */
function describeFailedModules(failed: TestModule[], { config }: Vitest): string {
  const files = failed.map(({ moduleId }) => relative(config.root, moduleId))
  return `Tests that this report does not hold failed, in ${files.join(', ')}. Vitest's own output has their errors.`
}

/** Writes the report and says what really ran, after whichever reporters the user chose. */
export class RunReporter implements Reporter {
  readonly #vitest: Vitest
  readonly #outcome: RunOutcome
  #hasFiles = false

  private constructor(vitest: Vitest) {
    this.#vitest = vitest
    this.#outcome = RunOutcome.of(vitest)
  }

  static register(vitest: Vitest): void {
    const { reporters } = vitest.config
    if (reporters.some((reporter) => reporter instanceof RunReporter)) return
    reporters.push(new RunReporter(vitest))
    RunState.of(vitest).forgetProjects()
  }

  onInit(): void {
    this.#outcome.onInit()
  }

  async onTestRunStart(specifications: readonly TestSpecification[]): Promise<void> {
    const vitest = this.#vitest
    const { shard, sequence } = vitest.config
    this.#beginRun(specifications)
    // Vitest names the files of all shards, and a shared session must import only this one's.
    const inShard = shard
      ? await new sequence.sequencer(vitest).shard([...specifications])
      : specifications
    RunState.of(vitest).sessions.specifications = inShard.filter(
      ({ pool, moduleId }) => pool === POOL_NAME && isPytestFile(moduleId),
    )
  }

  #beginRun(specifications: readonly TestSpecification[]): void {
    const vitest = this.#vitest
    const state = RunState.of(vitest)
    this.#outcome.onRunStart()
    this.#hasFiles = specifications.length > 0
    const hasOwnFiles = specifications.some(({ pool }) => pool === POOL_NAME)
    state.usesPool ||= hasOwnFiles
    if (state.usesPool) removeReporterFiles(vitest, ['json'])
    if (!hasOwnFiles && (this.#hasFiles || !state.usesPool || vitest.config.watch)) return
    const { record } = state.begin()
    record.shards = readShardReports(vitest)
    if (vitest.config.mergeReports && hasOwnFiles && record.shards.length === 0)
      record.warnings.push(
        'The blobs hold no report of this pool, so their backend is unknown. Run the shards with this release of vitest-pool-nccl.',
      )
  }

  onWatcherStart(): void {
    this.#outcome.correctReporterFiles()
  }

  async onTestRunEnd(
    modules: readonly TestModule[],
    unhandled: readonly RawError[],
    reason: TestRunEndReason,
  ): Promise<void> {
    const vitest = this.#vitest
    if (findReporters(vitest, 'junit').length > 0) addJunitProperties(modules, vitest)

    const state = RunState.of(vitest)
    const failed = modules.filter((module) => module.state() === 'failed')
    const hasFailed =
      reason === 'failed' ||
      failed.length > 0 ||
      (unhandled.length > 0 && !vitest.config.dangerouslyIgnoreUnhandledErrors)
    // Even if only other pools had files, the last report must not stay green.
    if (hasFailed && state.usesPool && !vitest.config.watch) state.begin()
    for (const error of unhandled) recordUnhandled(error, vitest)
    await Promise.all([state.pools.endRun(), state.sessions.endRun()])

    const record = state.current?.record
    const explain = (kind: 'error' | 'setup', message: string): void =>
      void record?.errors.push(
        vitestFailure({ cause: { kind, ranks: [] }, errors: [reportThrown(message)] }),
      )
    if (hasFailed && !record?.hasFailure) {
      if (failed.length > 0) explain('error', describeFailedModules(failed, vitest))
      else if (!this.#hasFiles)
        explain(
          'setup',
          "No test file was found. Check the run's filters and the config's include.",
        )
    }
    // As under pytest, a file with no case is no failure by itself.
    const hasNoTests = modules.length > 0 && modules.every(({ children }) => children.size === 0)
    if (hasNoTests && reason === 'passed' && !hasFailed && !vitest.config.passWithNoTests)
      explain(
        'setup',
        "No test was found in any file. Check the config's include and pytest's arguments.",
      )
    // With no module, a run that had files failed before them, and the lane is not the reason.
    const hasFailedEarly = hasFailed && this.#hasFiles && modules.length === 0
    if (reason !== 'interrupted' && !hasFailedEarly) state.requireExecution()
    await Promise.all([state.surveyed, state.clusters.closeFailed(), state.reportCoverage()])
    await this.#outcome.end(hasFailed || state.current?.record.hasFailure ? 'failed' : reason)
  }
}
