// A snapshot, as the terminal and the page show it.

import { titleOf } from './digest.ts'
import type { Snapshot } from './snapshot.ts'
import type { Place } from './types.ts'

function showSeconds(milliseconds: number): string {
  const seconds = Math.round(milliseconds / 1000)
  return seconds < 120 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`
}

/** Such as "at ring.py:18", for the rank that the others wait for. */
function describeCulprit({ culprits, ranks }: Snapshot): string[] {
  const own =
    ranks.find(({ rank }) => rank === culprits[0]) ?? ranks.find(({ rank }) => rank === null)
  const [line] = own?.stack ?? []
  return own && line ? [`${own.name.replace(/^rank/, 'Rank')} is at ${line}.`] : []
}

function describeProcesses({ ranks }: Snapshot): string[] {
  const known = ranks.flatMap(({ name, pid, node }) =>
    pid === null ? [] : `${name} is pid ${pid}${node ? ` on ${node}` : ''}`,
  )
  return known.length > 0 ? [`Processes: ${known.join(', ')}`] : []
}

function describeHeadline(place: Place, verb: string, { runningMs }: Snapshot): string {
  return `${titleOf(place) || "pytest's session"} ${verb} for ${showSeconds(runningMs)}`
}

/** For the log of a test that is taking long. */
export function describeBriefly(place: Place, snapshot: Snapshot): string {
  const lines = [snapshot.positions, ...describeCulprit(snapshot)].filter(Boolean)
  return [`${describeHeadline(place, 'has been running', snapshot)}:`, ...lines].join('\n')
}

/** `verb` is such as "had been running". */
export function describeSnapshot(place: Place, verb: string, snapshot: Snapshot): string {
  const lines = [snapshot.positions, snapshot.stacks, ...describeProcesses(snapshot)].filter(
    Boolean,
  )
  return [`${describeHeadline(place, verb, snapshot)}:`, ...lines].join('\n')
}
