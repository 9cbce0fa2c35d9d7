import { expect, test } from 'vitest'
import { MOST_RESTARTS, RestartPolicy } from '../../../../src/engine/schedule/restart-policy.ts'

const killed = {
  hasDied: false,
  isFinal: false,
  hasLostNode: false,
  wasStarting: false,
  hasCompletedAttempt: false,
}
const crashed = { ...killed, hasDied: true }
const crashedStarting = { ...crashed, wasStarting: true }

function decide(losses) {
  const policy = new RestartPolicy()
  return losses.map((lost) => policy.decide(lost))
}

test.for([
  ['a crash in a test', [crashed], [undefined]],
  ['a hang in a test', [killed], [undefined]],
  ['a hang while starting', [{ ...killed, wasStarting: true }], ['cannot start']],
  ['a failure that would recur', [{ ...crashed, isFinal: true }], ['cannot start']],
  ['two deaths while starting', [crashedStarting, crashedStarting], [undefined, 'died twice']],
  [
    'two deaths while starting, with a good start between',
    [crashedStarting, crashed, crashedStarting],
    [undefined, undefined, undefined],
  ],
  [
    'a lost node, even as a second death',
    [crashedStarting, { ...crashedStarting, hasLostNode: true }],
    [undefined, 'node lost'],
  ],
])('%s', ([, losses, decisions]) => {
  expect(decide(losses)).toEqual(decisions)
})

test('only restarts with no completed attempt between them count towards the limit', () => {
  const almost = Array(MOST_RESTARTS - 1).fill(crashed)
  const losses = [...almost, { ...crashed, hasCompletedAttempt: true }, ...almost, crashed]
  expect(decide(losses)).toEqual([...Array(losses.length - 1).fill(undefined), 'too many restarts'])
})
