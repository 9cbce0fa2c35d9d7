import {
  deadlockCulprits,
  describeSignature,
  tabulateMismatch,
} from '../../shared/protocol/call-text.ts'
import type { CallRecord, Fault, Trace } from '../../shared/protocol/verdicts.ts'

/** A test may catch one refusal and fail on the next. */
function wasRefusedFor({ call, refusal }: CallRecord, { error, ranks }: Fault): boolean {
  if (refusal?.type === 'mismatch')
    return error.message.includes(tabulateMismatch(refusal.mismatch))
  return (
    refusal?.type === 'deadlock' &&
    deadlockCulprits(refusal.deadlock).join() === ranks.join() &&
    [describeSignature(call), call.site].every((text) => error.message.includes(text))
  )
}

/** Each rank's call in the mismatch or deadlock that failed the test. None, unless all are still in the log. */
export function findConflictingCalls(failures: Fault[], logs: Trace['calls']): CallRecord[] {
  const fault = failures.find(({ kind }) => kind === 'mismatch' || kind === 'deadlock')
  if (!fault) return []
  const { calls } = fault
  if (!calls)
    return logs.flatMap(({ latest }) => latest.findLast((each) => wasRefusedFor(each, fault)) ?? [])
  const records = calls.flatMap(
    ({ rank, call }) => logs[rank]?.latest.find((each) => each.call === call) ?? [],
  )
  return records.length === calls.length ? records : []
}
