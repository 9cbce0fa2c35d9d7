// The order in which workers take cases, and which of those go together.

import { groupBy } from '../../shared/ranks.ts'

/** Shorter ones keep their order, so that neighbours share their fixtures. */
const SHORTEST_SORTED_MS = 1000

interface Scheduled {
  file: string
  suites: string[]
  groups: string[]
}

/** For each of xdist's `--dist` that keeps cases together, what those have in common. */
const KEYS = new Map<string, (each: Scheduled) => string>([
  ['loadfile', ({ file }) => file],
  ['loadscope', ({ file, suites }) => [file, ...suites].join('::')],
  ['loadgroup', ({ groups }) => [...new Set(groups)].sort().join('_')],
])

/** Each batch runs on one worker, in its order. The longest come first, so that none is left for the end. */
export function makeBatches<Case extends Scheduled>(
  cases: Case[],
  dist: string,
  durationOf: (each: Case) => number | undefined,
): Case[][] {
  const weighed = groupBy(cases, (each) => KEYS.get(dist)?.(each) || each).map((batch) => {
    const totalMs = batch.reduce((total, each) => total + (durationOf(each) ?? 0), 0)
    // A case that no run has timed may be long.
    const isNew = batch.some((each) => durationOf(each) === undefined)
    const known = totalMs >= SHORTEST_SORTED_MS ? totalMs : 0
    return { batch, weight: Math.max(known, isNew ? SHORTEST_SORTED_MS : 0) }
  })
  return weighed.sort((left, right) => right.weight - left.weight).map(({ batch }) => batch)
}
