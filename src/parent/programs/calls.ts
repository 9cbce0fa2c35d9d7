import type { LoggedCalls } from '../../shared/protocol/programs.ts'
import { dissenters, groupBy, nameRanks, ranksOf } from '../../shared/ranks.ts'
import { indentedTable, plural } from '../../shared/text.ts'

const NO_CALL = 'no call'

export interface CallDifference {
  /** Copies. */
  culprits: number[]
  text: string
}

/** Where a copy starts its own ranks, NCCL's numbers tell its processes apart. */
function nameProcesses(some: LoggedCalls[], all: LoggedCalls[]): string {
  const isOneEach = new Set(ranksOf(all)).size === all.length
  return isOneEach
    ? nameRanks(ranksOf(some))
    : `NCCL ${nameRanks(some.map(({ ncclRank }) => ncclRank))}`
}

function table(
  camps: LoggedCalls[][],
  all: LoggedCalls[],
  textOf: (process: LoggedCalls) => string,
): string {
  const rows = camps.flatMap((camp) =>
    camp[0] ? [[nameProcesses(camp, all), textOf(camp[0])]] : [],
  )
  return indentedTable(rows)
}

/** The first collective on which the members of a communicator differ, in the order of making them. */
export function findCallDifference(processes: LoggedCalls[]): CallDifference | undefined {
  const seats = processes.flatMap((process) =>
    process.communicators.map((log) => ({ process, ...log })),
  )
  const differences = groupBy(seats, ({ id }) => id).flatMap((members) => {
    const end = Math.max(...members.map(({ skipped, collectives }) => skipped + collectives.length))
    for (let index = Math.max(...members.map(({ skipped }) => skipped)); index < end; index++) {
      const made = new Map(
        members.map(({ process, skipped, collectives }) => [
          process,
          collectives[index - skipped] ?? NO_CALL,
        ]),
      )
      const camps = groupBy(made.keys(), (process) => made.get(process))
      if (camps.length === 1) continue
      const isConflict = camps.filter(([process]) => made.get(process) !== NO_CALL).length > 1
      const heading = `The first NCCL call that differs is call ${index + 1} of a communicator of ${plural(members[0].size, 'rank')}:`
      return {
        isConflict,
        culprits: isConflict
          ? dissenters(camps)
          : ranksOf(camps.flat().filter((process) => made.get(process) === NO_CALL)),
        text: `${heading}\n${table(camps, processes, (process) => made.get(process) ?? '')}`,
      }
    }
    return []
  })
  // A missing call may be only the effect of a conflict on another communicator.
  return differences.find(({ isConflict }) => isConflict) ?? differences[0]
}

export function describeLastCalls(processes: LoggedCalls[]): string | undefined {
  const textOf = ({ last }: LoggedCalls): string => last.join(', ') || 'none'
  if (processes.length === 0) return undefined
  return `Last NCCL calls:\n${table(groupBy(processes, textOf), processes, textOf)}`
}
