// The delays under which a test runs when the pool looks for races.

import { ascending } from '../ranks.ts'

export interface Schedule {
  /** The ranks that are late, or whose streams are slow. */
  ranks: number[]
  /** The CUDA streams that lag, while the ranks are on time. The default stream is 0. */
  streams?: number[]
  delayMs: number
  /** Such as `at the start` and `after ring.py:18`. With `null`, every such point. */
  points: string[] | null
}

/** python/_vitest_nccl/probe/delays.py has the same three. */
export const START = 'at the start'
export const DELAYS_AT_A_POINT = 3
/** For all ranks of one attempt together. Its time limit grows by as much. */
export const MOST_DELAY_MS = 3000

const NUMBERS = String.raw`\d+(?:,\d+)*`
const TEXT = new RegExp(
  `^(?:(?<streams>the default stream|streams? ${NUMBERS}) of )?ranks? (?<ranks>${NUMBERS}) ` +
    String.raw`(?:late|slow) by (?<delayMs>[1-9]\d{0,2})ms(?: (?<points>(?:before|after|at the) .+))?$`,
)
const BETWEEN_POINTS = / and (?=before |after |at the start)/

const list = (noun: string, numbers: number[]): string =>
  `${noun}${numbers.length > 1 ? 's' : ''} ${numbers.join()}`

/** Such as `rank 0 late by 100ms after ring.py:18`. `readSchedule` takes it back. */
export function describeSchedule({ ranks, streams, delayMs, points }: Schedule): string {
  const slow = streams && (streams.join() === '0' ? 'the default stream' : list('stream', streams))
  const who = slow ? `${slow} of ${list('rank', ranks)} slow` : `${list('rank', ranks)} late`
  return `${who} by ${delayMs}ms${points ? ` ${points.join(' and ')}` : ''}`
}

const numbersIn = (text: string): number[] =>
  ascending([...new Set((text.match(/\d+/g) ?? ['0']).map(Number))])

export function readSchedule(text: string): Schedule | undefined {
  const { ranks, streams, delayMs, points } = TEXT.exec(text)?.groups ?? {}
  if (!ranks) return undefined
  return {
    ranks: numbersIn(ranks),
    ...(streams && { streams: numbersIn(streams) }),
    delayMs: Number(delayMs),
    points: points?.split(BETWEEN_POINTS) ?? null,
  }
}

/** A limit of 0 is none. */
export function allowForDelays(timeoutMs: number, schedule: Schedule | undefined): number {
  return timeoutMs && schedule ? timeoutMs + MOST_DELAY_MS : timeoutMs
}
