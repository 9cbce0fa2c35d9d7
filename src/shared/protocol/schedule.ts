// The delays under which a test runs when the pool looks for races.

import { ascending } from '../ranks.ts'

export interface Schedule {
  /** The ranks that are late. */
  ranks: number[]
  delayMs: number
  /** Such as `at the start` and `after ring.py:18`. With `null`, every such point. */
  points: string[] | null
}

/** python/_vitest_nccl/probe/delays.py has the same three. */
export const START = 'at the start'
export const DELAYS_AT_A_POINT = 3
/** For all ranks of one attempt together. Its time limit grows by as much. */
export const MOST_DELAY_MS = 3000

const TEXT = /^ranks? (\d+(?:,\d+)*) late by ([1-9]\d{0,2})ms(?: ((?:before|after|at the) .+))?$/
const BETWEEN_POINTS = / and (?=before |after |at the start)/

/** Such as `rank 0 late by 100ms after ring.py:18`. `readSchedule` takes it back. */
export function describeSchedule({ ranks, delayMs, points }: Schedule): string {
  const who = `${ranks.length > 1 ? 'ranks' : 'rank'} ${ranks.join()}`
  return `${who} late by ${delayMs}ms${points ? ` ${points.join(' and ')}` : ''}`
}

export function readSchedule(text: string): Schedule | undefined {
  const [, ranks, delayMs, points] = TEXT.exec(text) ?? []
  if (!ranks) return undefined
  return {
    ranks: ascending([...new Set(ranks.split(',').map(Number))]),
    delayMs: Number(delayMs),
    points: points?.split(BETWEEN_POINTS) ?? null,
  }
}

/** A limit of 0 is none. */
export function allowForDelays(timeoutMs: number, schedule: Schedule | undefined): number {
  return timeoutMs && schedule ? timeoutMs + MOST_DELAY_MS : timeoutMs
}
