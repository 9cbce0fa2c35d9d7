export type RowState = 'fail' | 'interrupted' | 'flaky' | 'not run' | 'skip' | 'pass' | 'todo'

/** A line of the list: a test, a program's case, or a failure outside tests. */
export interface PageRow {
  /** Unique, since the page's address names the open row by it. */
  title: string
  state: RowState
  /** The row's error's first line, or why it did not run. */
  reason: string
  /** Each state that some of its ranks had, with those ranks. */
  ranks: [state: string, ranks: string][]
  time: string
}

/** Some of the rows, which a link can show by themselves. */
export interface Selection {
  label: string
  rows: number[]
}

/** What the page hands to its script. Details are unpacked only when a row is opened. */
export interface PageData {
  rows: PageRow[]
  /** By a key that means the same in the next run's page. */
  selections: Record<string, Selection>
  /** Each is a gzipped JSON array of escaped HTML, in base64. */
  chunks: string[]
  rowsPerChunk: number
}
