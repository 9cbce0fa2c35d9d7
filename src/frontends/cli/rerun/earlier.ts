import type { Target } from '../../../engine/report/reproduce.ts'
import type { Report, ReportedTest } from '../../../engine/report/types.ts'

/** The tests that ran before this one in the same processes, in their order. */
export function findEarlier({ tests }: Report, { turn }: Pick<ReportedTest, 'turn'>): Target[] {
  if (!turn) return []
  const startOf = (test: ReportedTest): number =>
    test.turn?.processes === turn.processes ? test.turn.startTime : Infinity
  // Those that began in the same millisecond are in the report in their order.
  const inOrder = tests
    .filter((test) => startOf(test) <= turn.startTime)
    .sort((left, right) => startOf(left) - startOf(right))
  const own = inOrder.findIndex((test) => test.turn === turn)
  return inOrder
    .slice(0, own)
    .map(({ file, name, nodeId }) => ({ file, name, nodeId, isTest: true }))
}
