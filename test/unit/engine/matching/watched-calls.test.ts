import fc from 'fast-check'
import { expect, test } from 'vitest'
import { WatchedCalls } from '../../../../src/engine/matching/watched-calls.ts'
import { range } from '../../../../src/shared/ranks.ts'

const step = fc.record({
  group: fc.nat(),
  kind: fc.constantFrom('all_reduce', 'broadcast', 'transfer', 'transfer from any'),
  count: fc.integer({ min: 1, max: 3 }),
  ends: fc.tuple(fc.nat(), fc.nat()),
  tag: fc.nat(1),
})

/** Each rank's calls in a correct program. `queue` names the calls that must pair up in order. */
function writePrograms(size, groups, steps) {
  const programs = range(size).map(() => [])
  for (const { kind, count, ends, tag, ...chosen } of steps) {
    const communicator = chosen.group % groups.length
    const ranks = groups[communicator]
    const add = (rank, signature, rest) => {
      const call = { group: { communicator, name: '', ranks }, phase: 0, site: '', ...signature }
      const plain = { backend: 'gloo', part: 0, isAfterFailure: false }
      programs[rank].push({ rank, call, count, ...plain, ...rest })
    }
    if (!kind.startsWith('transfer')) {
      const queue = { queue: `${communicator}`, members: ranks }
      for (const rank of ranks) add(rank, { kind, count, dtype: 'float32' }, queue)
      continue
    }
    const from = ends[0] % ranks.length
    const to = (from + 1 + (ends[1] % (ranks.length - 1))) % ranks.length
    const inbox = `${communicator} ${to} ${tag}`
    const rest = { tag, bytes: 4 * count, inbox, queue: `${inbox} ${from}` }
    rest.members = [ranks[from], ranks[to]]
    const transfer = (direction, peer) => ({
      kind: direction,
      transfers: [{ direction, peer, count, dtype: 'float32' }],
    })
    add(ranks[from], transfer('send', to), rest)
    if (kind === 'transfer') add(ranks[to], transfer('recv', from), rest)
    else add(ranks[to], { kind: 'recv' }, { ...rest, isUnordered: 'receive' })
  }
  return programs
}

/** Then some calls are dropped, or swapped with the next. */
const scenarios = fc.integer({ min: 2, max: 5 }).chain((size) =>
  fc
    .record({
      groups: fc.array(fc.shuffledSubarray(range(size), { minLength: 2 }), {
        minLength: 1,
        maxLength: 3,
      }),
      steps: fc.array(step, { maxLength: 12 }),
      damage: fc.array(fc.tuple(fc.nat(size - 1), fc.nat(), fc.boolean()), { maxLength: 3 }),
      schedule: fc.array(fc.nat(), { minLength: 60, maxLength: 60 }),
    })
    .map(({ groups, steps, damage, schedule }) => {
      const programs = writePrograms(size, groups, steps)
      for (const [rank, place, isSwap] of damage) {
        const at = place % (programs[rank].length || 1)
        const taken = programs[rank].splice(at, 1)
        if (isSwap) programs[rank].splice(at + 1, 0, ...taken)
      }
      return { programs, schedule, isDamaged: damage.length > 0 }
    }),
)

/** The answer, from whole programs laid side by side. */
function model(programs) {
  const all = programs.flat()
  const open = new Set(all.filter(({ isUnordered }) => isUnordered).map(({ inbox }) => inbox))
  const found = { mismatches: [], waits: [] }
  for (const queue of new Set(all.map((each) => each.queue))) {
    const { members, inbox } = all.find((each) => each.queue === queue)
    if (open.has(inbox)) continue
    const sides = members.map((rank) => programs[rank].filter((each) => each.queue === queue))
    const paired = Math.min(...sides.map(({ length }) => length))
    const describe = ({ call, count }) => (inbox ? count : `${call.kind} ${count}`)
    const differing = range(paired)
      .map((index) => sides.map((side) => side[index]))
      .find((row) => new Set(row.map(describe)).size > 1)
    if (differing) found.mismatches.push(differing)
    const awaited = members.filter((_, index) => sides[index].length === paired)
    for (const side of sides) if (side[paired]) found.waits.push({ ...side[paired], awaited })
  }
  const surplus = (inbox) =>
    all
      .filter((each) => each.inbox === inbox)
      .reduce((sum, { call }) => sum + (call.kind === 'send' ? 1 : -1), 0)
  const isOutOfStep = found.mismatches.length + found.waits.length > 0 || [...open].some(surplus)
  return { ...found, isOutOfStep }
}

function watch(programs, schedule) {
  const calls = new WatchedCalls()
  const left = programs.map((program) => [...program])
  for (let turn = 0; left.some(({ length }) => length > 0); turn++) {
    const ready = left.filter(({ length }) => length > 0)
    calls.record(ready[schedule[turn % schedule.length] % ready.length].shift())
  }
  const { mismatches, waits, unpaired } = calls
  const isOutOfStep = mismatches.length + unpaired.length > 0
  return { mismatches: mismatches.map((each) => each.calls), waits, isOutOfStep }
}

function inOrder({ mismatches, waits, isOutOfStep }) {
  const name = ({ queue, rank, call, count, awaited = [] }) =>
    `${queue}: ${rank} ${call.kind} ${count} ${awaited.toSorted((a, b) => a - b).join()}`
  return {
    mismatches: mismatches.map((row) => row.map(name).join()).sort(),
    waits: waits.map(name).sort(),
    isOutOfStep,
  }
}

test('finds what a model finds, however the ranks are scheduled, and nothing in a correct program', () => {
  const seen = { mismatches: 0, waits: 0, harmlessDamage: 0 }
  fc.assert(
    fc.property(scenarios, ({ programs, schedule, isDamaged }) => {
      const found = inOrder(watch(programs, schedule))
      expect(found).toEqual(inOrder(model(programs)))
      if (!isDamaged) expect(found).toEqual({ mismatches: [], waits: [], isOutOfStep: false })
      seen.mismatches += found.mismatches.length
      seen.waits += found.waits.length
      seen.harmlessDamage += isDamaged && !found.isOutOfStep
    }),
    { seed: 13, numRuns: 3000 },
  )
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(100)
})
