import { expect, test } from 'vitest'
import { MOST_NARROWING_RUNS, searchForRace } from '../../../../src/engine/verdicts/races.ts'
import { chooseSchedule } from '../../../../src/engine/verdicts/schedules.ts'
import { mergeOutcomes } from '../../../../src/engine/verdicts/verdict.ts'
import { checkFields } from '../../../../src/shared/options/fields.ts'
import { describeSchedule, readSchedule } from '../../../../src/shared/protocol/schedule.ts'
import { range } from '../../../../src/shared/ranks.ts'

const SIZE = 4
const POINTS = range(16).map((line) => `after a.py:${10 + line}`)

function attemptOf(hasFailed, delayedAt, streamCount) {
  const failure = { state: 'fail', errors: [{ name: 'Error', message: 'wrong' }] }
  const outcomeOf = (rank) =>
    hasFailed && rank === 0 ? failure : { state: 'pass', errors: [], delayedAt }
  const outcomes = new Map(range(SIZE).map((rank) => [rank, outcomeOf(rank)]))
  return { verdict: { ...mergeOutcomes({ worldSize: SIZE, outcomes, faults: [] }), streamCount } }
}

/** `fails` takes the schedule, if there is one, and the number of the run. */
function search(count, fails, points = POINTS, streamCount = 0) {
  const steps = searchForRace({ count, seed: 1 }, attemptOf(false, undefined, streamCount))
  let [step, runs] = [steps.next(), 0]
  while (!step.done) {
    const delayedAt = step.value && (step.value.points ?? points)
    step = steps.next(
      attemptOf(fails(step.value && { ...step.value, points: delayedAt }, ++runs), delayedAt),
    )
  }
  return { ...step.value.verdict, runs }
}

test('a correct test runs once under each schedule', () => {
  expect(search(6, () => false)).toMatchObject({
    state: 'pass',
    runs: 6,
    race: { schedules: 6, isRace: false },
  })
})

test('a race is narrowed to its rank and its line', () => {
  const verdict = search(
    4,
    (each) => each?.ranks.includes(2) && each.points.includes('after a.py:21'),
  )
  expect(verdict).toMatchObject({ state: 'fail', forbidsRetry: true })
  expect(verdict.race).toEqual({
    schedules: 3,
    isRace: true,
    failedUnder: 'rank 2 late by 100ms after a.py:21',
  })
})

test('a race between streams is narrowed to its rank, its stream and its line', () => {
  const fails = (each) =>
    each?.streams?.includes(2) && each.ranks.includes(1) && each.points.includes('before a.py:2')
  expect(search(6, fails, ['before a.py:1', 'before a.py:2'], 4).race).toEqual({
    schedules: 6,
    isRace: true,
    failedUnder: 'stream 2 of rank 1 slow by 4ms before a.py:2',
  })
})

test('the first schedules make each rank late, and then slow the streams', () => {
  const texts = range(7).map((index) =>
    describeSchedule(chooseSchedule(index, { size: 2, streamCount: 3 }, 1, [])),
  )
  expect(texts).toEqual([
    'rank 0 late by 100ms',
    'rank 1 late by 100ms',
    'the default stream of ranks 0,1 slow by 4ms',
    'streams 1,2 of ranks 0,1 slow by 4ms',
    'stream 1 of ranks 0,1 slow by 4ms',
    'stream 2 of ranks 0,1 slow by 4ms',
    'the default stream of ranks 0,1 slow by 20ms',
  ])
})

test.for([1, 2, 5])('every schedule of one rank with %i streams slows some', (streamCount) => {
  for (const index of range(30)) {
    const schedule = chooseSchedule(index, { size: 1, streamCount }, 1, [])
    expect(range(streamCount)).toEqual(expect.arrayContaining(schedule.streams))
    expect(readSchedule(describeSchedule(schedule))).toEqual(schedule)
  }
})

test('narrowing stops at its limit', () => {
  const points = range(4096).map((line) => `after a.py:${1000 + line}`)
  const { runs, race } = search(1, (each) => each?.points.includes(points.at(-1)), points)
  expect(runs).toBe(3 + MOST_NARROWING_RUNS)
  expect(readSchedule(race.failedUnder).points).toContain(points.at(-1))
})

test.for([
  ['once', (_, run) => run === 1, /This is a flake/],
  ['with no delay too', () => true, /not known to be a race. The test passed once/],
])('a test that fails %s is red, and no race', ([, fails, message]) => {
  const { state, race, errors } = search(4, fails)
  expect(state).toBe('fail')
  expect(race.isRace).toBe(false)
  expect(errors[0].message).toMatch(message)
})

test('a drawn schedule leaves some rank on time, follows from the seed, and is read back from its text', () => {
  const draw = (seed) =>
    range(50).map((index) =>
      chooseSchedule(index, { size: SIZE, streamCount: 0 }, seed, [
        'at the start',
        'before a b.py:1',
        ...POINTS,
      ]),
    )
  for (const schedule of draw(1)) {
    expect(schedule.ranks.length).toBeGreaterThan(0)
    expect(schedule.ranks.length).toBeLessThan(SIZE)
    expect(readSchedule(describeSchedule(schedule))).toEqual(schedule)
  }
  expect(draw(1)).toEqual(draw(1))
  expect(draw(1)).not.toEqual(draw(2))
})

test('a wrong value of the option shows a right one', () => {
  expect(() => checkFields({ races: 'rank 0' }, '', '.')).toThrow(/such as 'rank 0 late by 100ms'/)
})
