import type { RunnerTaskResult } from 'vitest'
import { backendInUse } from '../../shared/protocol/facts.ts'
import type { TaskResult, TaskShape } from '../../shared/protocol/verdicts.ts'

/** What the pool adds to `task.meta`, and so to the JSON report. */
export interface NcclMeta {
  /** None if no test had needed a backend so far. */
  backend?: string
  version?: string
  ranks: { rank: number; state: string }[]
  /** The test ran on ranks that replaced lost ones, without the module state of earlier tests. */
  afterRestart?: true
}

/** A result as Vitest's own runner would have written it. */
export function toVitestResult(
  task: TaskShape,
  result: TaskResult,
): (RunnerTaskResult & { note?: string }) | undefined {
  const { state, errors, note, startTime, durationMs, attempts, verdicts } = result
  const isSkippedAsWritten =
    task.type === 'test' && task.mode !== 'run' && attempts.length === 0 && !note
  if (isSkippedAsWritten && state !== 'fail') return undefined
  const counts = task.type === 'test' && {
    retryCount: attempts.filter(({ retry }) => retry > 0).length,
    repeatCount: attempts.at(-1)?.repeat ?? 0,
    // Vitest 5 reads these.
    attempts: attempts.map(({ verdict, retry, repeat, ...attempt }) => ({
      state: verdict.state,
      errors: verdict.errors.length > 0 ? verdict.errors : undefined,
      duration: verdict.durationMs,
      startTime: attempt.startTime,
      retryIndex: retry,
      repeatIndex: repeat,
    })),
  }
  return {
    state,
    errors: errors.length > 0 ? errors : undefined,
    note,
    startTime,
    // Vitest's default reporter ticks any slow test that did not fail, even a skipped one.
    duration: task.type === 'test' && state === 'skip' ? undefined : durationMs,
    heap: verdicts[0]?.heap,
    ...counts,
  }
}

export function toVitestMeta(
  task: TaskShape,
  { verdicts: [verdict], attempts }: TaskResult,
  collected: object | undefined,
): object {
  const world = verdict?.trace?.world
  if (task.type !== 'test' || !verdict || !world) return { ...collected, ...verdict?.meta }
  const nccl: NcclMeta = {
    ...(backendInUse(world) && {
      backend: world.backend,
      version: (world.ranks[0]?.library ?? world.pytest?.libraries[0])?.version,
    }),
    ranks: verdict.ranks.map(({ rank, state }) => ({ rank, state })),
    ...(world.restarts > 0 && { afterRestart: true }),
  }
  return Object.assign({ ...collected }, ...attempts.map((each) => each.verdict.meta), {
    nccl,
  }) as object
}
