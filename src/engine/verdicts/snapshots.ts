import type { SharedSnapshot } from '../../shared/protocol/messages/vitest.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'
import { groupBy, minorityRanks, nameRanks, ranksOf } from '../../shared/ranks.ts'
import { indentedTable, show } from '../../shared/text.ts'

/** The writes on which the ranks agree, once each, and a fault for each on which they do not. */
export function mergeSnapshots(byRank: readonly SharedSnapshot[][]): {
  writes: SharedSnapshot[]
  faults: Fault[]
} {
  const all = byRank.flatMap((snapshots, rank) => snapshots.map((snapshot) => ({ rank, snapshot })))
  const writes: SharedSnapshot[] = []
  const faults: Fault[] = []
  for (const group of groupBy(all, ({ snapshot }) => snapshot.place)) {
    const pending = group.find(({ snapshot }) => snapshot.write)?.snapshot
    if (!pending) continue
    const buckets = groupBy(group, ({ snapshot }) => snapshot.content)
    if (buckets.length === 1) {
      writes.push(pending)
      continue
    }
    const rows = buckets.map((bucket) => [
      nameRanks(ranksOf(bucket)),
      show(bucket[0].snapshot.content),
    ])
    const message =
      `The ${pending.kind} snapshot at ${pending.place} was not written, because the ranks hold different values:\n` +
      `${indentedTable(rows)}\nUse toMatchSnapshot(), which keeps a file for each rank.`
    faults.push({
      kind: 'assertion',
      ranks: minorityRanks(buckets),
      error: { name: 'SnapshotError', message },
    })
  }
  return { writes, faults }
}
