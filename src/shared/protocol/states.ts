/** `blocked`: the rank was only waiting for the culprit, or was stopped along with it. */
export type RankState = 'pass' | 'fail' | 'skip' | 'blocked'

export const CAUSE_KINDS = [
  'assertion',
  'error',
  'mismatch',
  'deadlock',
  'timeout',
  'crash',
  'exit',
  'backend',
  'requirement',
  'setup',
] as const

export type CauseKind = (typeof CAUSE_KINDS)[number]
