import type { SharedSnapshot } from '../../shared/protocol/messages/vitest.ts'

interface Inline {
  file: string
  line: number
  column: number
  snapshot: string
}

interface Raw {
  file: string
  snapshot: string
  readonly?: boolean
}

/** The fields of Vitest's `SnapshotState` that hold what it will write into shared files. */
export interface PendingSnapshots {
  _inlineSnapshots: Inline[]
  _inlineSnapshotStacks: Inline[]
  _rawSnapshots: Raw[]
  _dirty: boolean
}

function inlineAt({ file, line, column, snapshot }: Inline): SharedSnapshot {
  return { kind: 'inline', place: `${file}:${line}:${column}`, content: snapshot.trim() }
}

/** Takes the pending writes away from Vitest: several writers would corrupt the source. */
export function takeSharedSnapshots(state: PendingSnapshots): SharedSnapshot[] {
  const inline = state._inlineSnapshots.splice(0).map((write) => ({ ...inlineAt(write), write }))
  const files = state._rawSnapshots
    .splice(0)
    .filter((write) => !write.readonly)
    .map(
      (write): SharedSnapshot => ({
        kind: 'file',
        place: write.file,
        content: write.snapshot,
        write,
      }),
    )
  // A rank that matched the old value objects to another's rewriting it.
  const matched = state._inlineSnapshotStacks
    .map(inlineAt)
    .filter(({ place }) => !inline.some((write) => write.place === place))
  return [...inline, ...files, ...matched]
}

export function giveSharedSnapshots(state: PendingSnapshots, snapshots: SharedSnapshot[]): void {
  for (const { kind, write } of snapshots) {
    if (kind === 'inline') state._inlineSnapshots.push(write as Inline)
    else state._rawSnapshots.push(write as Raw)
    state._dirty = true
  }
}
