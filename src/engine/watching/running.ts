// Whose the processes are that an examination has found.

import { type RunningProgram, userFramesOf } from './stacks.ts'
import { type Examined, PYTEST, type WatchedState } from './state.ts'

function sortChildren(state: WatchedState, { owner, processes, ras }: Examined): RunningProgram[] {
  const { table, jobs } = state.lasting
  const job = state.leadingJob
  const all = processes.map((examined, index) => {
    const process = table.find(owner, examined.pid)
    const place = process && jobs.placeOf(process)
    const name = index === 0 && state.setting.isPytest ? PYTEST : (process?.name ?? examined.name)
    const who = place && place.job === job ? place.rank : name
    return { who, owner, processes: [examined], ras, isWorker: process?.isFromMultiprocessing }
  })
  const ranks = all.filter(({ who }) => typeof who === 'number')
  // Launchers and their helpers are beside the point.
  const others = all.filter(
    (each, index) =>
      !ranks.includes(each) &&
      (each.isWorker || userFramesOf(each).length > 0 || (index === 0 && ranks.length === 0)),
  )
  return [...ranks.sort((left, right) => Number(left.who) - Number(right.who)), ...others]
}

/** By default, as they stood just before they were stopped. */
export function listRunning(
  state: WatchedState,
  examinations = state.examinations,
): RunningProgram[] {
  return examinations.flatMap((examined) =>
    state.ownRanks ? { ...examined, who: examined.owner } : sortChildren(state, examined),
  )
}
