// Programs in which every process waits for another, and some do so outside any call.
// Whatever might still act counts against that, since a false alarm is worse than a timeout.

import { isUserFrame } from '../../shared/parsers/python.ts'
import type { ExaminedProcess } from '../../shared/protocol/process-events.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'
import { toErrorData } from '../../shared/pytest/errors.ts'
import { type Evidence, LONGEST_OWN_TIMEOUT_MS } from '../watching/evidence.ts'
import { isWaiting, userFramesOf } from '../watching/stacks.ts'
import type { Examined, WatchedState } from '../watching/state.ts'
import { isIdleWorker, isPassive, ownFrames } from '../watching/threads.ts'
import { blameStuck, locate, tabulateStuck } from './stuck.ts'

/** A wait that is younger than this may be one of many that each succeed. */
const SHORTEST_STORE_WAIT_MS = 1000
const HELPER = /\/multiprocessing\/(resource_tracker|forkserver)\.py$/

function hasOwnTimeout({ timeoutMs }: { timeoutMs?: number | null | undefined }): boolean {
  return (timeoutMs ?? Infinity) <= LONGEST_OWN_TIMEOUT_MS
}

function isHelper({ python }: ExaminedProcess): boolean {
  const frames = ownFrames(python?.main ?? [])
  return (
    frames.some(({ file, name }) => name === 'main' && HELPER.test(file)) &&
    !frames.some(isUserFrame)
  )
}

function hasOnlyPassiveThreads({ python }: ExaminedProcess): boolean {
  return python?.otherThreads.every(isPassive) ?? true
}

/** A call on the GPU returns at once, so its stack must show the wait. Making a group always waits. */
function isBlockedInCall(evidence: Evidence, rank: number, process: ExaminedProcess): boolean {
  const wait = evidence.waits.find((each) => each.rank === rank)
  if (!wait || evidence.ownTimeoutMs({ calls: [wait] }) > 0) return false
  return (
    evidence.of(rank).making !== undefined ||
    isWaiting({ who: rank, processes: [process], ras: undefined })
  )
}

/** Whether the events so far leave room for one. Only an examination can show it. */
export function mayBeInDeadEnd({ evidence, ownRanks }: WatchedState): boolean {
  if (!evidence?.checksCalls || ownRanks?.ranks.every(({ end }) => end)) return false
  return evidence.waits.length > 0 || ownRanks?.ranks.some(({ end }) => end) === true
}

function areRanksInDeadEnd(evidence: Evidence, examinations: Examined[], graceMs: number): boolean {
  const pids = examinations.flatMap(({ processes }) => processes.map(({ pid }) => pid))
  const kinds = evidence.ranks.map(({ rank, end }) => {
    const [main, ...others] = examinations.find(({ owner }) => owner === rank)?.processes ?? []
    if (!main) return end?.isGone ? 'ended' : 'free'
    if (!hasOnlyPassiveThreads(main) || !others.every(isHelper)) return 'free'
    if (end) return main.python?.main.length ? 'ended' : 'free'
    const { wait } = main
    if (wait?.type === 'store') {
      const isLong = wait.waitedMs >= Math.min(graceMs, SHORTEST_STORE_WAIT_MS)
      // Any other store may be shared with a service outside the run.
      return wait.isRanksOwn && isLong && !hasOwnTimeout(wait) ? 'store' : 'free'
    }
    if (wait?.type === 'lock')
      return !wait.isPolling && pids.includes(wait.holder ?? 0) ? 'lock' : 'free'
    return isBlockedInCall(evidence, rank, main) ? 'call' : 'free'
  })
  // Ranks that all wait in the store may be waiting for a program outside the run.
  const areAllInStore = kinds.every((kind) => kind === 'store')
  return (
    !kinds.includes('free') &&
    !areAllInStore &&
    kinds.some((kind) => kind === 'store' || kind === 'lock')
  )
}

/** The program waits for its children, and those wait for a task, or for a rank that is idle or gone. */
function areChildrenInDeadEnd(
  { lasting, leadingJob: job }: WatchedState,
  examinations: Examined[],
): boolean {
  const kinds = examinations.flatMap(({ owner, processes }) =>
    processes.map((process) => {
      const known = lasting.table.find(owner, process.pid)
      const place = known && lasting.jobs.placeOf(known)
      const { wait, python } = process
      if (!hasOnlyPassiveThreads(process)) return 'free'
      if (isHelper(process) || isIdleWorker(python?.main ?? [])) return 'idle'
      if (wait?.type === 'children') return hasOwnTimeout(wait) ? 'free' : 'parent'
      return place && place.job === job && isBlockedInCall(job.evidence, place.rank, process)
        ? place.rank
        : 'free'
    }),
  )
  const isAbsent = (rank: number): boolean => !kinds.includes(rank)
  const waitsInVain = job?.evidence.waits.some(
    ({ rank, awaited }) => !isAbsent(rank) && awaited.some(isAbsent),
  )
  return !kinds.includes('free') && kinds.includes('parent') && waitsInVain === true
}

export function isInDeadEnd(state: WatchedState, examinations: Examined[]): boolean {
  return state.ownRanks
    ? areRanksInDeadEnd(state.ownRanks, examinations, state.setting.graceMs)
    : areChildrenInDeadEnd(state, examinations)
}

export function blameDeadEnd(state: WatchedState, step: string): Fault {
  const { ownRanks } = state
  const stuck = locate(state, (rank) => (ownRanks?.of(rank).end ? undefined : step))
  const ranks = blameStuck(stuck)
  const message = [
    'No rank can go on: each has finished, or waits for one that cannot go on either.',
    ...tabulateStuck(stuck),
  ].join('\n')
  const waiting = stuck.running.find(
    ({ who }) => stuck.positions[who as number]?.outside?.awaited?.length,
  )
  const frames = userFramesOf(waiting ?? stuck.running[0])
  return {
    kind: 'deadlock',
    ranks,
    error: toErrorData({ name: 'DeadlockError', message, frames, related: [] }),
  }
}
