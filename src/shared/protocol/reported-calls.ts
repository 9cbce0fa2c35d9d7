// A rank's last calls, as the report stores them.

import type { Refusal } from './calls.ts'
import type { RankState } from './states.ts'

export interface ReportedCall {
  /** Such as `allReduce(1024 × float32, sum)`. */
  call: string
  group: string
  site: string
  state: 'waiting' | 'cleared' | 'unchecked' | 'refused'
  /** Why, if it is `refused`. */
  refusal?: Refusal['type']
  /** It is one of the calls in the mismatch or deadlock that failed the test. */
  isCause?: boolean
  /** Since the test began. */
  atMs: number
}

export interface RankCalls {
  rank: number
  state: RankState
  /** How many calls it made. `calls` has the last of them. */
  callCount: number
  calls: ReportedCall[]
}
