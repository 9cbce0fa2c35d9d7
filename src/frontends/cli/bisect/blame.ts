import type { Overrides } from '../../../shared/options/overrides.ts'
import type { FailedTask } from '../rerun/batches.ts'
import type { Recurrence } from '../rerun/rerun.ts'
import type { Conclusion } from './conclusion.ts'
import { applyMoves, type Factor, type Unmoved } from './factors.ts'
import { findSmallest } from './search.ts'
import type { Trials } from './trials.ts'

export interface Investigation {
  failure: FailedTask
  trials: Trials
  /** The bad run, as nearly as it can be had here. */
  base: Overrides
  /** How often a verdict must repeat before a conclusion rests on it. */
  runs: number
}

export function notReproduced(recurrence: Exclude<Recurrence, 'fail'>, runs: number): Conclusion {
  const passed = `it passed ${runs === 1 ? 'its run' : `all ${runs} runs`}. It may be flaky, depend on the machine, or need --whole-files.`
  return { outcome: 'not reproduced', reason: recurrence === 'pass' ? passed : recurrence.unclear }
}

/** The fewest factors that, moved from the good run's values to the bad run's, bring the failure. */
export async function blameFactors(
  { failure, trials, base, runs }: Investigation,
  factors: Factor[],
  unmoved: Unmoved[],
): Promise<Conclusion> {
  const observe = (bad: Factor[], times: number): Promise<Recurrence> => {
    const moves = factors.map((factor) => (bad.includes(factor) ? factor.toBad : factor.toGood))
    const label =
      bad.length === factors.length
        ? 'as in the bad run'
        : `as in the good run${bad.length > 0 ? `, but with the bad ${bad.map(({ fact }) => fact).join(', ')}` : ''}`
    return trials.observe(failure, applyMoves(base, moves), label, times)
  }
  const asBad = await observe(factors, runs)
  if (asBad !== 'fail') return notReproduced(asBad, runs)
  if (factors.length === 0)
    return {
      outcome: 'unexplained',
      reason: 'The two runs differ in nothing that can be moved here.',
      unmoved,
    }

  const asGood = await observe([], runs)
  if (asGood !== 'pass') {
    const moved = `With ${factors.map(({ fact }) => fact).join(', ')} as in the good run,`
    const reason = asGood === 'fail' ? `${moved} it still fails.` : `${moved} ${asGood.unclear}`
    return { outcome: 'unexplained', reason, unmoved }
  }
  const { subset, isSmallest } = await findSmallest(
    factors,
    async (bad) => (await observe(bad, 1)) === 'fail',
  )
  // Each was seen once, which a flaky test could have done by chance.
  await observe(subset, runs)
  for (const factor of subset)
    await observe(
      subset.filter((other) => other !== factor),
      runs,
    )
  return {
    outcome: 'blamed',
    factors: subset.map(({ fact, good, bad }) => ({ fact, good, bad })),
    isSmallest,
    unmoved,
  }
}
