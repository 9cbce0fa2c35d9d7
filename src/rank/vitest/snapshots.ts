import type { SharedSnapshot } from '../../shared/protocol/messages/vitest.ts'

/** How many snapshots each test has written. */
interface Counter {
  get(testId: string): number
  set(testId: string, count: number): unknown
}

interface Write {
  /** Ours: it replaces a snapshot that was there. */
  isUpdate?: boolean
}

interface Inline extends Write {
  file: string
  line: number
  column: number
  snapshot: string
}

interface Raw extends Write {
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
  added: Counter
  updated: Counter
}

/** Keeps each rank from counting a write to a shared file, which only rank 0 will make. */
export function deferSharedCounts(state: PendingSnapshots): void {
  for (const method of ['match', 'processDomainSnapshot']) {
    const original = Reflect.get(state, method) as ((options: object) => unknown) | undefined
    if (!original) continue
    Reflect.set(
      state,
      method,
      (options: { testId: string; isInline?: boolean; rawSnapshot?: object }) => {
        const { testId, isInline, rawSnapshot } = options
        const [added, updated] = [state.added.get(testId), state.updated.get(testId)]
        const result = original.call(state, options)
        if (!isInline && !rawSnapshot) return result
        const write = (isInline ? state._inlineSnapshots : state._rawSnapshots).at(-1)
        if (write && state.updated.get(testId) > updated) write.isUpdate = true
        state.added.set(testId, added)
        state.updated.set(testId, updated)
        return result
      },
    )
  }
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
  for (const { kind, place, write } of snapshots) {
    state[(write as Write).isUpdate ? 'updated' : 'added'].set(place, 1)
    if (kind === 'inline') state._inlineSnapshots.push(write as Inline)
    else state._rawSnapshots.push(write as Raw)
    state._dirty = true
  }
}
