import { expect, test } from 'vitest'
import { locate, tabulateStuck } from '../../../../src/engine/judge/stuck.ts'
import { WatchedState } from '../../../../src/engine/watching/state.ts'

/** Each process joins a communicator of two as the ranks that are listed for it. */
function tabulate(ranksByPid, more = []) {
  const state = new WatchedState({ per: 'node', size: 1, isPytest: false, root: '/', graceMs: 1 })
  const events = Object.entries(ranksByPid).flatMap(([key, ranks]) => {
    const pid = Number(key)
    const joining = { type: 'communicator', pid, id: 'a', size: 2, isSplit: false, isReady: true }
    return [
      { type: 'identity', pid, name: 'program', isRoot: false, isFromMultiprocessing: false },
      ...ranks.map((rank) => ({ ...joining, communicator: rank, rank })),
    ]
  })
  for (const event of [...events, ...more]) state.add(0, event, 0)
  return tabulateStuck(locate(state, () => 'the program')).join()
}

test.for([
  ['has yet to start', { 10: [0] }],
  ["shares another rank's process", { 10: [0, 1] }],
])('a rank that %s is not shown as finished', ([, ranksByPid]) => {
  expect(tabulate(ranksByPid)).toMatch(/rank 1 +has not joined in a process of its own/)
})

test('a rank that has joined and is done is shown as finished', () => {
  const done = { type: 'done', pid: 11, isSkipped: false }
  expect(tabulate({ 10: [0], 11: [1] }, [done])).toMatch(/(rank 1|ranks 0-1) +finished/)
})
