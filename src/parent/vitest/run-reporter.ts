import { relative } from 'node:path'
import type { Reporter, TestModule, TestRunEndReason, Vitest } from 'vitest/node'
import type { RawError } from '../../shared/protocol/verdicts.ts'
import { reportError } from '../report/entries.ts'
import { appendJobSummary } from '../report/job-summary.ts'
import { summarize } from '../report/terminal.ts'
import { normalizeError } from '../verdicts/error-merge.ts'
import { THROWN_ON } from './relay.ts'
import { RunState } from './run-state.ts'
import type { NcclMeta } from './task-results.ts'

function recordUnhandled(thrown: RawError, vitest: Vitest): void {
  const error = normalizeError(thrown)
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
      { type: 'nccl.backend', message: nccl.backend ? `${nccl.backend} ${nccl.version}` : 'none' },
      {
        type: 'nccl.ranks',
        message: nccl.ranks.map(({ rank, state }) => `${rank}:${state}`).join(' '),
      },
    )
  }
}

/** Writes the report and says what really ran, after whichever reporters the user chose. */
export class RunReporter implements Reporter {
  readonly #vitest: Vitest

  private constructor(vitest: Vitest) {
    this.#vitest = vitest
  }

  static register(vitest: Vitest): void {
    const { reporters } = vitest.config
    if (reporters.some((reporter) => reporter instanceof RunReporter)) return
    reporters.push(new RunReporter(vitest))
    RunState.of(vitest).forgetProjects()
  }

  async onTestRunEnd(
    modules: readonly TestModule[],
    unhandled: readonly RawError[],
    reason: TestRunEndReason,
  ): Promise<void> {
    const vitest = this.#vitest
    const names = vitest.config.reporters.map((reporter) =>
      Array.isArray(reporter) ? reporter[0] : reporter.constructor.name,
    )
    if (names.some((name) => /^junit/i.test(name))) addJunitProperties(modules, vitest)

    const run = RunState.of(vitest)
    const hasRunNothing = reason !== 'interrupted' && run.enforceStrictLane()
    if (hasRunNothing) process.exitCode = 1
    for (const error of unhandled) recordUnhandled(error, vitest)
    const hasFailed = modules.some((module) => module.state() === 'failed') || unhandled.length > 0
    await Promise.all([run.surveyed, run.clusters.closeFailed()])
    const ended = run.end(hasFailed || hasRunNothing ? 'failed' : reason)
    if (!ended) return
    // Standard output may be holding JSON or XML.
    vitest.logger.error(summarize(ended.report, [ended.outcome, ...appendJobSummary(ended.report)]))
  }
}
