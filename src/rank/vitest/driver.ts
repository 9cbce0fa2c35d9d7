import type { RunnerTask } from 'vitest'
import type { Answer, Arrival } from '../../shared/protocol/messages.ts'
import type { Outcome, RawError } from '../../shared/protocol/verdicts.ts'
import type { Stage } from './progress.ts'
import type { Rank } from '../rank.ts'
import type { ProcessError } from './rank-round.ts'
import { isRunnable } from './tasks.ts'

/** What steering a test or a suite needs from the runner. */
export interface Steering {
  rank: Rank
  processError: ProcessError
  /** Of each `aroundEach` or `aroundAll` hook over this task. */
  aroundTimeouts(task: RunnerTask): number[]
  testAfter(test: RunnerTask): RunnerTask | undefined
}

/** Outside hooks and tests the runner does little, apart from tearing fixtures down. */
export function teardownStage(steering: Steering, task: RunnerTask): Stage {
  return {
    label: 'the teardown of fixtures, or an around hook',
    limit: steering.aroundTimeouts(task).some((timeout) => timeout === 0 || timeout === Infinity)
      ? 'none'
      : 'start',
  }
}

/** Waits for the other ranks. An outcome that cannot be sent becomes a failure that can. */
export async function meet({ parent }: Rank, arrival: Arrival): Promise<Answer> {
  try {
    return await parent.ask('meet', arrival)
  } catch (error) {
    const message = `The result could not be sent to the parent, most likely because of task.meta: ${String(error)}`
    return parent.ask('meet', {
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
