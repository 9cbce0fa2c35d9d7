import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Referee } from '../../../../src/engine/matching/referee.ts'
import { UncheckedCalls } from '../../../../src/engine/matching/unchecked-calls.ts'

const range = (length) => Array.from({ length }, (_, index) => index)

/** A correct program, written step by step for all ranks, and then damaged by swaps and omissions. */
const scenarios = fc.integer({ min: 2, max: 5 }).chain((size) =>
  fc
    .record({
      groups: fc.array(fc.shuffledSubarray(range(size), { minLength: 2 }), {
        minLength: 1,
        maxLength: 3,
      }),
      steps: fc.array(
        fc.record({
          group: fc.nat(),
          pairs: fc.array(fc.tuple(fc.nat(), fc.nat()), { maxLength: 3 }),
        }),
        { maxLength: 8 },
      ),
      damage: fc.array(fc.record({ rank: fc.nat(size - 1), at: fc.nat(), isSwap: fc.boolean() }), {
        maxLength: 2,
      }),
      schedule: fc.array(fc.nat(), { minLength: 60, maxLength: 60 }),
    })
    .map(({ groups, steps, damage, schedule }) => {
      const programs = range(size).map(() => [])
      for (const step of steps) {
        const communicator = step.group % groups.length
        const ranks = groups[communicator]
        const base = {
          group: { communicator, name: `g${communicator}`, ranks },
          phase: 0,
          site: '',
        }
        const pairs = step.pairs.map((pair) => pair.map((end) => end % ranks.length))
        for (const [slot, rank] of ranks.entries()) {
          const transfers = pairs.flatMap(([from, to]) => [
            ...(from === slot ? [{ direction: 'send', peer: to, count: 1, dtype: 'int8' }] : []),
            ...(to === slot ? [{ direction: 'recv', peer: from, count: 1, dtype: 'int8' }] : []),
          ])
          if (pairs.length === 0) programs[rank].push({ ...base, kind: 'barrier' })
          else if (transfers.length > 0) programs[rank].push({ ...base, kind: 'batch', transfers })
        }
      }
      for (const { rank, at, isSwap } of damage) {
        const index = at % Math.max(programs[rank].length, 1)
        const removed = programs[rank].splice(index, 1)
        if (isSwap) programs[rank].splice(index + 1, 0, ...removed)
      }
      return { programs, schedule }
    }),
)

/** The reference: tries every set of ranks, and lets one step whenever its next calls need nobody else. */
function runToStandstill(programs) {
  const positions = programs.map(() => 0)
  const next = (rank) => programs[rank][positions[rank]]
  const count = (rank, direction, peer) =>
    next(rank).transfers.filter(
      (each) => each.direction === direction && next(rank).group.ranks[each.peer] === peer,
    ).length
  const canStep = (set) =>
    set.every(
      (rank) =>
        next(rank) &&
        next(rank).group.communicator === next(set[0]).group.communicator &&
        next(rank).kind === next(set[0]).kind,
    ) &&
    set.every((rank) =>
      next(rank).group.ranks.every((peer) => {
        if (next(rank).kind === 'barrier') return set.includes(peer)
        if (!set.includes(peer)) return count(rank, 'send', peer) + count(rank, 'recv', peer) === 0
        return count(rank, 'send', peer) === count(peer, 'recv', rank)
      }),
    )
  const sets = range(2 ** programs.length)
    .slice(1)
    .map((mask) => range(programs.length).filter((rank) => (mask >> rank) & 1))
  for (let set = sets.find(canStep); set; set = sets.find(canStep))
    for (const rank of set) positions[rank]++
  return positions
}

const isComplete = (programs, positions) =>
  programs.every((program, rank) => positions[rank] === program.length)

/** Whether some announced call could not run whatever the ranks that are still running did next. */
function isAboutToBeLost(programs, positions, waiting, finished) {
  const free = new Set(
    range(programs.length).filter((rank) => !waiting.has(rank) && !finished.has(rank)),
  )
  const next = (rank) => (waiting.has(rank) ? programs[rank][positions[rank]] : undefined)
  const tally = (rank, direction, peer) =>
    next(rank).transfers.filter(
      (each) => each.direction === direction && next(rank).group.ranks[each.peer] === peer,
    ).length
  const partners = (rank) =>
    next(rank).transfers?.map(({ peer }) => next(rank).group.ranks[peer]) ?? next(rank).group.ranks
  const fits = (rank, peer) =>
    next(peer)?.group.communicator === next(rank).group.communicator &&
    next(peer).kind === next(rank).kind &&
    (next(rank).kind === 'barrier' ||
      (tally(rank, 'send', peer) === tally(peer, 'recv', rank) &&
        tally(rank, 'recv', peer) === tally(peer, 'send', rank)))
  for (let round = 0; round < programs.length; round++) {
    for (const rank of waiting) {
      const party = new Set([rank])
      for (const member of party)
        for (const peer of partners(member)) if (fits(member, peer)) party.add(peer)
      if (
        [...party].every((member) =>
          partners(member).every((peer) => fits(member, peer) || free.has(peer)),
        )
      )
        free.add(rank)
    }
  }
  return [...waiting].some((rank) => !free.has(rank))
}

test('the referee finds every deadlock at the first possible moment, and no false one', () => {
  const outcomes = { deadlock: 0, complete: 0 }
  fc.assert(
    fc.property(scenarios, ({ programs, schedule }) => {
      const reference = runToStandstill(programs)
      const referee = new Referee()
      const positions = programs.map(() => 0)
      const [waiting, finished] = [new Set(), new Set()]
      for (const choice of schedule) {
        const running = range(programs.length).filter(
          (rank) => !waiting.has(rank) && !finished.has(rank),
        )
        if (running.length === 0) break
        const rank = running[choice % running.length]
        const call = programs[rank][positions[rank]]
        ;(call ? waiting : finished).add(rank)
        const mustRefuse = isAboutToBeLost(programs, positions, waiting, finished)
        if (!call) referee.depart(rank, 'finished')
        const decisions = call ? referee.announce(rank, call) : []
        expect(referee.hasRefusals).toBe(mustRefuse)
        decisions.push(...referee.refuse())
        const refusal = decisions.find((decision) => decision.refusal)?.refusal
        expect(refusal?.type).toBe(mustRefuse ? 'deadlock' : undefined)
        if (refusal) {
          // Each rank that it names is stuck, in the reference too, at the very call that it names.
          for (const wait of refusal.deadlock.waits)
            expect(wait.call).toBe(programs[wait.rank][reference[wait.rank]])
          outcomes.deadlock++
          return
        }
        for (const next of decisions.flatMap(({ nextCalls }) => nextCalls)) {
          waiting.delete(next.rank)
          positions[next.rank]++
        }
      }
      expect([finished.size, isComplete(programs, reference)]).toEqual([programs.length, true])
      outcomes.complete++
    }),
    { seed: 1, numRuns: 5000 },
  )
  expect(Math.min(outcomes.deadlock, outcomes.complete)).toBeGreaterThan(1000)
})

test('a replay of unchecked calls finds the same deadlocks afterwards', () => {
  fc.assert(
    fc.property(scenarios, ({ programs }) => {
      const unchecked = new UncheckedCalls()
      for (const [rank, program] of programs.entries())
        for (const event of [...program, 'finished']) unchecked.record(rank, event)
      unchecked.refuse()
      expect(unchecked.conflict?.type).toBe(
        isComplete(programs, runToStandstill(programs)) ? undefined : 'deadlock',
      )
    }),
    { seed: 2, numRuns: 2000 },
  )
})

const on = (communicator, ranks, phase = 0) => ({
  kind: 'barrier',
  group: { communicator, name: 'g', ranks },
  phase,
  site: '',
})

test('a failure is latched, spares unrelated groups, and leaves teardown free to match', () => {
  const referee = new Referee()
  referee.fail(0, 0)
  expect(referee.refuse()).toEqual([])
  expect([...referee.announce(1, on(1, [0, 1])), ...referee.refuse()]).toMatchObject([
    { refusal: { type: 'peerFailed', culprits: [0] } },
  ])
  referee.announce(2, on(2, [2, 3]))
  expect(referee.announce(3, on(2, [2, 3]))).toEqual([
    { nextCalls: [expect.anything(), expect.anything()] },
  ])
  referee.announce(0, on(1, [0, 1], 1))
  expect(referee.announce(1, on(1, [0, 1], 1))).toEqual([
    { nextCalls: [expect.anything(), expect.anything()] },
  ])
})
