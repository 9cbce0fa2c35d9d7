// Looks for a race in a test that has passed. A correct test passes under any delay, so its own verdict is the judge.

import { createHash } from 'node:crypto'
import type { Settings } from '../../shared/options/types.ts'
import { describeSchedule, readSchedule, type Schedule } from '../../shared/protocol/schedule.ts'
import type { RaceFinding, Verdict } from '../../shared/protocol/verdicts.ts'
import { ascending, range } from '../../shared/ranks.ts'
import { DRAWN_SEED } from '../world/hash-seeds.ts'
import { amend } from './verdict.ts'

const SYSTEMATIC_DELAY_MS = 100
const DRAWN_DELAYS_MS = [5, 20, 100, 300]
export const MOST_NARROWING_RUNS = 10

export interface RaceSetting {
  /** How many schedules each test that passes runs under. */
  count: number
  seed: number
  /** In their place, the one under which every attempt runs. */
  replayed: Schedule | undefined
}

interface Judged {
  verdict: Verdict
}

/** A search yields the schedule of each attempt that it wants, or nothing for one with no delay, and is given that attempt. */
export type Search<Attempt, Result = Attempt> = Generator<Schedule | undefined, Result, Attempt>

export function raceSettingOf({ races, seed = DRAWN_SEED }: Settings): RaceSetting {
  return typeof races === 'number'
    ? { count: races, seed, replayed: undefined }
    : { count: 0, seed, replayed: readSchedule(races) }
}

function pointsOf({ delayedAt = [], programs = [] }: Verdict): string[] {
  return [...new Set([...delayedAt, ...programs.flatMap((each) => each.delayedAt ?? [])])].sort()
}

function countRanks({ ranks, programs = [] }: Verdict): number {
  return Math.max(ranks.length, ...programs.map((each) => each.ranks ?? 0))
}

/** Each rank is late in turn. After those, some ranks are late at some of the points that are known by then. */
export function chooseSchedule(
  index: number,
  size: number,
  seed: number,
  known: string[],
): Schedule {
  if (index < size) return { ranks: [index], delayMs: SYSTEMATIC_DELAY_MS, points: null }
  const draw = (what: string | number, below: number): number =>
    createHash('sha256').update(`${seed} ${index} ${what}`).digest().readUInt32LE() % below
  const [late, prompt] = [draw('late', size), draw('prompt', size - 1)]
  // One rank is always late and another never, since ranks that are all late are in step again.
  const others = range(size)
    .filter((rank) => rank !== late)
    .filter((rank, place) => place !== prompt && draw(rank, 2))
  const points = known.filter((point) => draw(point, 2))
  return {
    ranks: ascending([late, ...others]),
    delayMs: DRAWN_DELAYS_MS[draw('delay', DRAWN_DELAYS_MS.length)] as number,
    points: points.length > 0 ? points : null,
  }
}

/** Halves the late ranks, and then the points, for as long as one half is enough for the same failure. */
function* narrow<Attempt extends Judged>(
  schedule: Schedule,
  failed: Attempt,
): Search<Attempt, [Schedule, Attempt]> {
  const points = pointsOf(failed.verdict)
  let best: [Schedule, Attempt] = [
    { ...schedule, points: points.length > 0 ? points : schedule.points },
    failed,
  ]
  let runs = 0
  for (const field of ['ranks', 'points'] as const) {
    for (
      let untried = halve(best[0][field]);
      untried.length > 0 && runs < MOST_NARROWING_RUNS;
      runs++
    ) {
      const smaller = { ...best[0], [field]: untried.shift() }
      const attempt = yield smaller
      if (attempt.verdict.cause?.kind !== failed.verdict.cause?.kind) continue
      best = [smaller, attempt]
      untried = halve(smaller[field])
    }
  }
  return best
}

function halve(items: unknown[] | null): unknown[][] {
  const middle = Math.ceil((items?.length ?? 0) / 2)
  return items && items.length > 1 ? [items.slice(0, middle), items.slice(middle)] : []
}

function conclude<Attempt extends Judged>(
  attempt: Attempt,
  race: RaceFinding,
  line?: string,
): Attempt {
  const verdict = line ? { ...amend(attempt.verdict, line), forbidsRetry: true } : attempt.verdict
  return { ...attempt, verdict: { ...verdict, race } }
}

function* explain<Attempt extends Judged>(
  schedule: Schedule,
  failed: Attempt,
  schedules: number,
): Search<Attempt> {
  const [again, plain] = [yield schedule, yield undefined]
  if (plain.verdict.state === 'fail')
    return conclude(
      plain,
      { schedules, isRace: false },
      'This is not known to be a race. The test passed once, and then failed with no delay too, so it is flaky or cannot run twice. If it cannot, exempt it from races.',
    )
  if (again.verdict.state !== 'fail') {
    const failedUnder = describeSchedule(schedule)
    const line = `This is a flake, and not known to be a race. The test failed with ${failedUnder}, and passed when that was repeated.`
    return conclude(failed, { schedules, failedUnder, isRace: false }, line)
  }
  const [narrowed, last] = yield* narrow(schedule, again)
  const failedUnder = describeSchedule(narrowed)
  const line = `This is a race. The test passes with no delay, and fails with ${failedUnder}.`
  return conclude(last, { schedules, failedUnder, isRace: true }, line)
}

/** Whether a search follows this attempt. */
export function mayHaveRace({ count }: RaceSetting, verdict: Verdict): boolean {
  return count > 0 && verdict.state === 'pass' && countRanks(verdict) > 1
}

/** Returns the attempt that stands for all: `plain`, or one that failed. */
export function* searchForRace<Attempt extends Judged>(
  { count, seed }: RaceSetting,
  plain: Attempt,
): Search<Attempt> {
  const known = new Set<string>()
  for (let index = 0; index < count; index++) {
    const schedule = chooseSchedule(index, countRanks(plain.verdict), seed, [...known].sort())
    const attempt = yield schedule
    if (attempt.verdict.state === 'fail') return yield* explain(schedule, attempt, index + 1)
    for (const point of pointsOf(attempt.verdict)) known.add(point)
  }
  // A program that makes no call through PyTorch has no point at which to be delayed.
  return conclude(plain, { schedules: known.size > 0 ? count : 0, isRace: false })
}
