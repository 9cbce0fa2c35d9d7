/** Trials spent on proving that no smaller set exists, once a minimal one is known. */
const PROOF_BUDGET = 64

type Holds<T> = (subset: T[]) => Promise<boolean>

/** QuickXplain: the part of `items` that must join `base`, in a number of trials that grows with the log. */
async function shrink<T>(
  base: T[],
  items: T[],
  holds: Holds<T>,
  hasBaseGrown: boolean,
): Promise<T[]> {
  if (hasBaseGrown && (await holds(base))) return []
  if (items.length <= 1) return items
  const [left, right] = [items.slice(0, items.length >> 1), items.slice(items.length >> 1)]
  const fromRight = await shrink([...base, ...left], right, holds, true)
  const fromLeft = await shrink([...base, ...fromRight], left, holds, fromRight.length > 0)
  return [...fromLeft, ...fromRight]
}

function* subsetsOf<T>(items: T[], size: number): Generator<T[]> {
  if (size === 0) return yield []
  for (const [index, item] of items.entries())
    for (const rest of subsetsOf(items.slice(index + 1), size - 1)) yield [item, ...rest]
}

/**
 * The smallest subset for which `holds` is true, given that it is true for all items and false for
 * none. Past the budget the answer is only minimal: no item of it can be dropped.
 */
export async function findSmallest<T>(
  items: T[],
  holds: Holds<T>,
): Promise<{ subset: T[]; isSmallest: boolean }> {
  const shrunk = await shrink([], items, holds, false)
  // One factor can undo another, and halving then ends on a set that does not hold.
  const minimal = (await holds(shrunk)) ? shrunk : items
  let budget = PROOF_BUDGET
  for (let size = 1; size < minimal.length; size++) {
    for (const subset of subsetsOf(items, size)) {
      if (budget-- === 0) return { subset: await dropNeedless(minimal, holds), isSmallest: false }
      if (await holds(subset)) return { subset, isSmallest: true }
    }
  }
  return { subset: minimal, isSmallest: true }
}

async function dropNeedless<T>(subset: T[], holds: Holds<T>): Promise<T[]> {
  for (const item of subset) {
    const rest = subset.filter((other) => other !== item)
    if (await holds(rest)) return dropNeedless(rest, holds)
  }
  return subset
}
