/** A world's request for `count` GPUs out of those that it can see. */
export interface Demand {
  candidates: readonly string[]
  count: number
}

/**
 * The GPUs that each demand may take now, for a queue in order of arrival. One that must wait
 * reserves all its candidates against those behind it, so small worlds cannot starve a large one.
 */
export function schedule(
  queue: readonly Demand[],
  held: ReadonlySet<string>,
): (string[] | undefined)[] {
  const unavailable = new Set(held)
  return queue.map(({ candidates, count }) => {
    const free = candidates.filter((gpu) => !unavailable.has(gpu))
    const granted = free.length >= count ? free.slice(0, count) : undefined
    for (const gpu of granted ?? candidates) unavailable.add(gpu)
    return granted
  })
}
