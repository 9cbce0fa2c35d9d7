import type { Target } from '../../../engine/report/reproduce.ts'
import { plural } from '../../../shared/text.ts'
import type { Investigation } from './blame.ts'
import type { Conclusion } from './conclusion.ts'
import { findSmallest } from './search.ts'

/** The fewest earlier tests after which a failure comes back. Nothing, if it does not after all of them. */
export async function blameEarlierTests({
  failure,
  trials,
  base,
  runs,
}: Investigation): Promise<Conclusion | undefined> {
  const all = failure.listEarlier()
  const fails = async (earlier: Target[], times: number): Promise<boolean> => {
    const label = `after ${earlier.length === 1 ? earlier[0]?.name : plural(earlier.length, 'earlier test')}`
    return (await trials.after(earlier, failure).observe(failure, base, label, times)) === 'fail'
  }
  if (all.length === 0 || !(await fails(all, 1))) return undefined
  const { subset } = await findSmallest(all, (earlier) => fails(earlier, 1))
  // It was seen once, which a flaky test could have done by chance.
  await fails(subset, runs)
  return { outcome: 'ordered', earlier: subset.map(({ file, name }) => ({ file, name })) }
}
