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

/** Why a test has no verdict. The first two leave it out on purpose. For the others the pool gave it up. */
export type NotRunCode =
  | 'otherLane'
  | 'otherSize'
  | 'suiteFailed'
  | 'notCollected'
  | 'sessionEnded'
  | 'nodeLost'
  | 'cannotStart'
  | 'tooManyRestarts'
  | 'cancelled'
  | 'unfinished'

export interface WhyNotRun {
  code: NotRunCode
  /** For people. Nothing depends on its words. */
  reason: string
}

export function describeGivenUp({ reason }: Pick<WhyNotRun, 'reason'>): string {
  return `not run: ${reason}`
}
