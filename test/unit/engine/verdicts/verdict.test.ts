import fc from 'fast-check'
import { expect, test } from 'vitest'
import { mergeOutcomes } from '../../../../src/engine/verdicts/verdict.ts'

const merge = (outcomes, faults = []) =>
  mergeOutcomes({
    worldSize: outcomes.length,
    faults,
    outcomes: new Map(
      outcomes.flatMap((outcome, rank) => (outcome ? [[rank, { errors: [], ...outcome }]] : [])),
    ),
  })

test('a test passes only when every rank said so, whatever the errors look like', () => {
  const outcome = fc.option(
    fc.record({
      state: fc.constantFrom('pass', 'pass', 'pass', 'fail', 'skip', 'blocked'),
      errors: fc.array(fc.object(), { maxLength: 2 }),
    }),
  )
  fc.assert(
    fc.property(fc.array(outcome, { minLength: 1, maxLength: 4 }), (outcomes) => {
      const states = outcomes.map((each) => each?.state)
      const isFailure = states.some((state) => state !== 'pass' && state !== 'skip')
      const verdict = merge(outcomes)
      expect(verdict.state).toBe(isFailure ? 'fail' : states.includes('skip') ? 'skip' : 'pass')
      expect(verdict.errors.length > 0).toBe(isFailure)
      for (const { message } of verdict.errors) expect(message).toMatch(/^\[ranks? [\d,-]+\] /)
    }),
    { seed: 3, numRuns: 2000 },
  )
})

test("a survivor's network error is an echo of the death, and not a failure of its own", () => {
  const crash = { kind: 'crash', ranks: [1], error: { name: 'RankDiedError', message: 'died' } }
  const verdict = merge(
    [
      { state: 'fail', errors: [{ name: 'NcclError', message: 'remote process exited' }] },
      undefined,
    ],
    [crash],
  )
  expect(verdict).toMatchObject({
    errors: [{ message: '[rank 1] died' }],
    cause: { kind: 'crash', ranks: [1] },
    ranks: [{ state: 'blocked' }, { state: 'fail' }],
  })
})
