// What the end of a process that a test has started means for that test.

import { constants } from 'node:os'
import type { CallRecord } from '../../shared/protocol/verdicts.ts'
import { type Death, describeEnding } from '../verdicts/deaths.ts'
import {
  hasEndedBadly,
  isCrash,
  wasStopped,
  type WatchedProcess,
} from '../watching/process-table.ts'

const NOTES_KEPT = 3

/** Only for multiprocessing's children is it known whether the test looked at their status. */
export function hasCrashedUnseen(child: WatchedProcess): boolean {
  return (
    child.isFromMultiprocessing && isCrash(child.ending) && !child.wasStatusRead && !child.harness
  )
}

/** Why it skipped, if PyTorch's test class reads its status as a skip. */
export function skipReasonOf({ ending, harness }: WatchedProcess): string | undefined {
  return ending?.how === 'exit' ? harness?.skips[ending.status] : undefined
}

/** PyTorch's test classes look only at the status of their first child. */
export function hasUnexpectedStatus(child: WatchedProcess): boolean {
  const { ending, harness } = child
  if (!harness?.statuses || skipReasonOf(child) !== undefined) return false
  if (ending?.how === 'exit') return !harness.statuses.includes(ending.status)
  const signals: Record<string, number> = constants.signals
  return ending?.how === 'signal' && !harness.statuses.includes(-(signals[ending.signal] ?? 0))
}

export function deathOf(
  child: WatchedProcess,
  rank: number | undefined,
  calls: CallRecord[],
): Death {
  const skip = skipReasonOf(child)
  return {
    rank,
    subject: rank === undefined ? `The child process ${child.name}` : 'The process',
    ending: child.ending ?? { how: 'killed' },
    reason: skip && `it skipped the test (${skip})`,
    crash: child.crash,
    calls,
    lastOutput: child.tail.lines,
  }
}

/** For a test that passes all the same. It follows "passed, but". */
export function noteCrashes(
  children: WatchedProcess[],
  nameOf: (child: WatchedProcess) => string,
): string | undefined {
  const notes = children.flatMap((child) =>
    child.ending &&
    hasEndedBadly(child) &&
    (isCrash(child.ending) || (child.launched && !wasStopped(child)))
      ? `${nameOf(child)} ${describeEnding(child.ending)}`
      : [],
  )
  return [...new Set(notes)].slice(0, NOTES_KEPT).join(', and ') || undefined
}
