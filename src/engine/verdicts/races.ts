// Looks for a race in a test that has passed. A correct test passes under any delay, so its own verdict is the judge.

import type { Settings } from '../../shared/options/types.ts'
import { describeSchedule, readSchedule, type Schedule } from '../../shared/protocol/schedule.ts'
import type { RaceFinding, Verdict } from '../../shared/protocol/verdicts.ts'
import { DRAWN_SEED } from '../world/hash-seeds.ts'
import { chooseSchedule, type Extent } from './schedules.ts'
import { amend } from './verdict.ts'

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

function extentOf({ ranks, streamCount = 0, programs = [] }: Verdict): Extent {
  return {
    size: Math.max(1, ranks.length, ...programs.map((each) => each.ranks ?? 0)),
    streamCount: Math.max(streamCount, ...programs.map((each) => each.streamCount ?? 0)),
  }
}

/** Halves the ranks, the streams and then the points, for as long as one half is enough for the same failure. */
function* narrow<Attempt extends Judged>(
  schedule: Schedule,
  failed: Attempt,
): Search<Attempt, [Schedule, Attempt]> {
  let [best, last, runs] = [schedule, failed, 0]
  for (const field of ['ranks', 'streams', 'points'] as const) {
    const points = pointsOf(last.verdict)
    if (field === 'points' && points.length > 0) best = { ...best, points }
    for (
      let untried = halve(best[field]);
      untried.length > 0 && runs < MOST_NARROWING_RUNS;
      runs++
    ) {
      const smaller = { ...best, [field]: untried.shift() }
      const attempt = yield smaller
      if (attempt.verdict.cause?.kind !== failed.verdict.cause?.kind) continue
      best = smaller
      last = attempt
      untried = halve(smaller[field])
    }
  }
  return [best, last]
}

function halve(items: unknown[] | null | undefined): unknown[][] {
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
  const { size, streamCount } = extentOf(verdict)
  return count > 0 && verdict.state === 'pass' && (size > 1 || streamCount > 0)
}

/** Returns the attempt that stands for all: `plain`, or one that failed. */
export function* searchForRace<Attempt extends Judged>(
  { count, seed }: RaceSetting,
  plain: Attempt,
): Search<Attempt> {
  const [extent, known] = [extentOf(plain.verdict), new Set<string>()]
  let hasDelayed = false
  for (let index = 0; index < count; index++) {
    const schedule = chooseSchedule(index, extent, seed, [...known].sort())
    const attempt = yield schedule
    if (attempt.verdict.state === 'fail') return yield* explain(schedule, attempt, index + 1)
    const points = pointsOf(attempt.verdict)
    hasDelayed ||= points.length > 0
    if (!schedule.streams) for (const point of points) known.add(point)
  }
  // A program may make no call through PyTorch, and queue no work through a shared runtime.
  return conclude(plain, { schedules: hasDelayed ? count : 0, isRace: false })
}
