import type { Fault } from '../../shared/protocol/verdicts.ts'

/** The ranks cannot go on, and are to be killed. Deaths are added to `faults` once all are gone. */
export class RanksLostError extends Error {
  readonly faults: Fault[]
  /** Fresh ranks would do no better. */
  readonly isFinal: boolean

  /** Why the rest of the file must not run. */
  readonly stopReason: string | undefined

  constructor(
    faults: Fault[] = [],
    { isFinal = false, stopReason }: { isFinal?: boolean; stopReason?: string | undefined } = {},
  ) {
    super('The ranks were lost.')
    this.faults = faults
    this.isFinal = isFinal
    this.stopReason = stopReason
  }
}

export function setupFault(message: string, ranks: number[] = []): Fault {
  return { kind: 'setup', ranks, error: { name: 'WorldStartError', message } }
}
