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

interface Weighed<Case> {
  batch: Case[]
  weight: number
}

/** The cases that no worker has taken, in batches. Each batch runs on one worker, in its order. */
export class Batches<Case extends Scheduled> {
  /** The longest come first. */
  #left: Weighed<Case>[]

  /** With no `dist`, all the cases are one batch. */
  constructor(
    cases: Case[],
    dist: string | undefined,
    durationOf: (each: Case) => number | undefined,
  ) {
    const keyOf = (each: Case): unknown => dist !== undefined && (KEYS.get(dist)?.(each) || each)
    const weighed = groupBy(cases, keyOf).map((batch) => {
      const totalMs = batch.reduce((total, each) => total + (durationOf(each) ?? 0), 0)
      // A case that no run has timed may be long.
      const isNew = batch.some((each) => durationOf(each) === undefined)
      const known = totalMs >= SHORTEST_SORTED_MS ? totalMs : 0
      return { batch, weight: Math.max(known, isNew ? SHORTEST_SORTED_MS : 0) }
    })
    this.#left = weighed.sort((left, right) => right.weight - left.weight)
  }

  get count(): number {
    return this.#left.length
  }

  get cases(): Case[] {
    return this.#left.flatMap(({ batch }) => batch)
  }

  /** Batches that are as long as each other come in pytest's order. */
  take(which: 'longest' | 'shortest'): Case[] {
    const wanted = this.#left.at(which === 'longest' ? 0 : -1)?.weight
    const index = this.#left.findIndex(({ weight }) => weight === wanted)
    return this.#left.splice(index, 1)[0]?.batch ?? []
  }

  keep(isKept: (each: Case) => boolean): void {
    this.#left = this.#left
      .map(({ batch, weight }) => ({ batch: batch.filter(isKept), weight }))
      .filter(({ batch }) => batch.length > 0)
  }
}
