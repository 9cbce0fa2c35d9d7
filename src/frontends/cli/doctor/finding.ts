export interface Finding {
  check: string
  /** Only a problem fails the doctor. */
  state: 'ok' | 'info' | 'warning' | 'problem'
  text: string
  remedy?: string
  /** What `text` says, as data. */
  facts?: unknown
}

/** The `check` of a finding that says what a run could not check. That fails a strict lane. */
export const LOST_CHECK = 'Lost check'
