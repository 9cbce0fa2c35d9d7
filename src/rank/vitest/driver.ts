import type { RunnerTask } from 'vitest'
import type { Arrival, Step, SyncReply } from '../../shared/protocol/messages/lifecycle.ts'
import type { Outcome, RawError } from '../../shared/protocol/verdicts.ts'
import type { Rank } from '../rank.ts'
import type { ProcessError } from './rank-round.ts'
import { isRunnable } from './tasks.ts'

/** What the drivers of tests and suites need from the runner. */
export interface RunnerServices {
  rank: Rank
  processError: ProcessError
  /** Of each `aroundEach` or `aroundAll` hook over this task. */
  aroundTimeouts(task: RunnerTask): number[]
  testAfter(test: RunnerTask): RunnerTask | undefined
}

/** Outside hooks and tests the runner does little, apart from tearing fixtures down. */
export function teardownStep(runner: RunnerServices, task: RunnerTask): Step {
  return {
    label: 'the teardown of fixtures, or an around hook',
    limit: runner.aroundTimeouts(task).some((timeout) => timeout === 0 || timeout === Infinity)
      ? 'none'
      : 'start',
  }
}

/** Waits for the other ranks. An outcome that cannot be sent becomes a failure that can. */
export async function sync({ parent }: Rank, arrival: Arrival): Promise<SyncReply> {
  try {
    return await parent.ask('sync', arrival)
  } catch (error) {
    const message = `The result could not be sent to the parent, most likely because of task.meta: ${String(error)}`
    return parent.ask('sync', {
      ...arrival,
      outcome: { state: 'fail', errors: [{ name: 'Error', message }] },
    })
  }
}

/** This rank's view on whether a task should run. Vitest fails a forbidden `only` beforehand. */
export function entryOutcome(task: RunnerTask): Outcome {
  if (!isRunnable(task)) return { state: 'skip', errors: [] }
  const errors = (task.result?.errors ?? []) as RawError[]
  return task.result?.state === 'fail' ? { state: 'fail', errors } : { state: 'pass', errors: [] }
}
