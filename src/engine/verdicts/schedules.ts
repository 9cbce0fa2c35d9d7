// Which schedules of delays a test runs under, and in which order.

import { createHash } from 'node:crypto'
import type { Schedule } from '../../shared/protocol/schedule.ts'
import { ascending, range } from '../../shared/ranks.ts'

const RANK_DELAY_MS = 100
const STREAM_DELAY_MS = 4
/** This delay outlasts the Python between an optimizer's step and the next forward pass. */
const LONG_STREAM_DELAY_MS = 20
const DRAWN_RANK_DELAYS_MS = [5, 20, 100, 300]
const DRAWN_STREAM_DELAYS_MS = [2, STREAM_DELAY_MS, LONG_STREAM_DELAY_MS]

/** What a test used when it ran with no delay. */
export interface Extent {
  size: number
  /** The count includes the default stream, and is 0 if the test used no stream. */
  streamCount: number
}

type Draw = (what: string | number, below: number) => number

/**
 * The schedules make each rank late in turn. Then they slow the default stream, all other streams,
 * and each other stream alone. The last one slows the default stream for longer.
 */
function listSystematic({ size, streamCount }: Extent): Schedule[] {
  const others = range(streamCount).slice(1)
  const slow = [
    ...(streamCount > 0 ? [[0]] : []),
    ...(others.length > 1 ? [others] : []),
    ...others.map((stream) => [stream]),
  ]
  return [
    ...range(size > 1 ? size : 0).map((rank) => ({ ranks: [rank], delayMs: RANK_DELAY_MS })),
    ...slow.map((streams) => ({ ranks: range(size), streams, delayMs: STREAM_DELAY_MS })),
    ...(streamCount > 1
      ? [{ ranks: range(size), streams: [0], delayMs: LONG_STREAM_DELAY_MS }]
      : []),
  ].map((schedule) => ({ ...schedule, points: null }))
}

/** One is always taken and another never, since ranks or streams that all lag are in step again. */
function drawSome(count: number, draw: Draw): number[] {
  const [late, prompt] = [draw('late', count), draw('prompt', Math.max(count - 1, 1))]
  const others = range(count)
    .filter((each) => each !== late)
    .filter((each, place) => place !== prompt && draw(each, 2))
  return ascending([late, ...others])
}

/** After the systematic schedules, some streams lag, or some ranks are late at some of the `known` points. */
export function chooseSchedule(
  index: number,
  extent: Extent,
  seed: number,
  known: string[],
): Schedule {
  const systematic = listSystematic(extent)[index]
  if (systematic) return systematic
  const { size, streamCount } = extent
  const draw: Draw = (what, below) =>
    createHash('sha256').update(`${seed} ${index} ${what}`).digest().readUInt32LE() % below
  const drawDelay = (delays: number[]): number => delays[draw('delay', delays.length)] as number
  if (size === 1 || (streamCount > 1 && draw('streams', 2))) {
    const streams = drawSome(streamCount, draw)
    return { ranks: range(size), streams, delayMs: drawDelay(DRAWN_STREAM_DELAYS_MS), points: null }
  }
  const points = known.filter((point) => draw(point, 2))
  return {
    ranks: drawSome(size, draw),
    delayMs: drawDelay(DRAWN_RANK_DELAYS_MS),
    points: points.length > 0 ? points : null,
  }
}
