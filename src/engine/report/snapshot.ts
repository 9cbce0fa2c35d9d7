// Where a test that is running stands. `status`, an interruption and the log of a slow test all show this.

export interface RankSnapshot {
  /** `null` for a process that is no rank. */
  rank: number | null
  /** Such as `rank 1`, or the name of the process. */
  name: string
  pid: number | null
  /** `null` outside a cluster. */
  node: string | null
  /** The rank's call, if not all of the group has made that. */
  call: string | null
  waitsFor: number[]
  /** Innermost first. TypeScript's ranks have none. */
  stack: string[]
}

export interface Snapshot {
  runningMs: number
  /** The ranks that the others wait for. */
  culprits: number[]
  ranks: RankSnapshot[]
  /** A line for each place that some ranks are in. */
  positions: string
  /** The rest of what a timeout would show. */
  stacks: string
}
