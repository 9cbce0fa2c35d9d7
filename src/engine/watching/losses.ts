import { describeLostHook, type LostCheck } from '../../shared/protocol/lost-checks.ts'
import type { HookLostEvent, ProgramEvent } from '../../shared/protocol/process-events.ts'

/** What the probes of one launch, or of one file's ranks, have said that they cannot see. */
export class Losses {
  readonly checks = new Map<string, LostCheck>()
  /** Hooks whose loss weakens no check. */
  readonly warnings = new Set<string>()
  /** No call can be matched any more, or with `'log'` none that only NCCL's log shows. */
  stopsWatching: 'all' | 'log' | undefined

  add({ check, stopsWatching }: Extract<ProgramEvent, { type: 'checkLost' }>): void {
    this.checks.set(check.message, check)
    if (this.stopsWatching !== 'all') this.stopsWatching = stopsWatching ?? this.stopsWatching
  }

  addHook(event: HookLostEvent): void {
    const message = `${describeLostHook(event)} Use a release that the pool's docs/testing.md lists, or a later vitest-pool-nccl.`
    // The peers' calls would otherwise seem to have no partner.
    const stopsWatching = event.hook === 'groups' || event.hook === 'calls' ? 'all' : undefined
    if (event.isCheck)
      this.add({ type: 'checkLost', check: { code: 'hookLost', message }, stopsWatching })
    else this.warnings.add(message)
  }
}
