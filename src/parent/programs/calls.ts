import type { LoggedCalls } from '../../shared/protocol/programs.ts'
import { groupBy, minorityRanks, nameRanks, ranksOf } from '../../shared/ranks.ts'
import { indentedTable, plural } from '../../shared/text.ts'

const NO_CALL = 'no call'

export interface CallDifference {
  /** The ranks whose programs made the odd call, or none. */
  culprits: number[]
  text: string
}

/** Where a program starts its own ranks, NCCL's rank numbers tell its processes apart. */
function nameProcesses(some: LoggedCalls[], all: LoggedCalls[]): string {
  const isOneEach = new Set(ranksOf(all)).size === all.length
  return isOneEach
    ? nameRanks(ranksOf(some))
    : `NCCL ${nameRanks(some.map(({ ncclRank }) => ncclRank))}`
}

function table(
  buckets: LoggedCalls[][],
  all: LoggedCalls[],
  textOf: (process: LoggedCalls) => string,
): string {
  const rows = buckets.flatMap((bucket) =>
    bucket[0] ? [[nameProcesses(bucket, all), textOf(bucket[0])]] : [],
  )
  return indentedTable(rows)
}

/** The first collective on which the members of a communicator differ, in the order of making them. */
export function findCallDifference(processes: LoggedCalls[]): CallDifference | undefined {
  const logs = processes.flatMap((process) =>
    process.communicators.map((log) => ({ process, ...log })),
  )
  const differences = groupBy(logs, ({ id }) => id).flatMap((members) => {
    const end = Math.max(...members.map(({ skipped, collectives }) => skipped + collectives.length))
    for (let index = Math.max(...members.map(({ skipped }) => skipped)); index < end; index++) {
      const made = new Map(
        members.map(({ process, skipped, collectives }) => [
          process,
          collectives[index - skipped] ?? NO_CALL,
        ]),
      )
      const buckets = groupBy(made.keys(), (process) => made.get(process))
      if (buckets.length === 1) continue
      const isConflict = buckets.filter(([process]) => made.get(process) !== NO_CALL).length > 1
      const heading = `The first NCCL call that differs is call ${index + 1} of a communicator of ${plural(members[0].size, 'rank')}:`
      return {
        isConflict,
        culprits: isConflict
          ? minorityRanks(buckets)
          : ranksOf(buckets.flat().filter((process) => made.get(process) === NO_CALL)),
        text: `${heading}\n${table(buckets, processes, (process) => made.get(process) ?? '')}`,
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
