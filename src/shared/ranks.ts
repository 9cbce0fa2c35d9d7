export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index)
}

export function ascending(ranks: Iterable<number>): number[] {
  return [...new Set(ranks)].sort((left, right) => left - right)
}

/** `rank 1`, `ranks 0-3`, `ranks 0,2-4`. */
export function nameRanks(ranks: Iterable<number>): string {
  const sorted = ascending(ranks)
  const runs: [first: number, last: number][] = []
  for (const rank of sorted) {
    const run = runs.at(-1)
    if (run?.[1] === rank - 1) run[1] = rank
    else runs.push([rank, rank])
  }
  const list = runs.map(([first, last]) => (first === last ? first : `${first}-${last}`))
  return `${sorted.length === 1 ? 'rank' : 'ranks'} ${list.join(',')}`
}

export type NonEmpty<T> = [T, ...T[]]

/** Groups of items with equal keys, in order of first appearance. */
export function groupBy<T>(items: Iterable<T>, keyOf: (item: T) => unknown): NonEmpty<T>[] {
  const groups = new Map<unknown, NonEmpty<T>>()
  for (const item of items) {
    const key = keyOf(item)
    const group = groups.get(key)
    if (group) group.push(item)
    else groups.set(key, [item])
  }
  return [...groups.values()]
}

export function ranksOf(items: Iterable<{ rank: number }>): number[] {
  return ascending(Array.from(items, ({ rank }) => rank))
}

/** The ranks outside the largest bucket, or all of them when no bucket is the largest. */
export function minorityRanks(buckets: readonly (readonly { rank: number }[])[]): number[] {
  const bySize = buckets.toSorted((left, right) => right.length - left.length)
  const hasMajority = bySize[0]?.length !== bySize[1]?.length
  return ranksOf(bySize.slice(hasMajority ? 1 : 0).flat())
}
