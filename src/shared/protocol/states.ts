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

/** What is known of where a failure arose, beyond its error's class and stack. */
export interface Origin {
  /** A line or a frame. It takes the place of the stack's. */
  place?: string | undefined
  /** What tells two failures at one place apart, such as the field that differs. */
  detail?: string | undefined
}
