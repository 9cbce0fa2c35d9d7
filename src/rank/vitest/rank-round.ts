import pTimeout from 'p-timeout'
import { clearTimeout, setTimeout } from '../../shared/process/real-timers.ts'
import { BODY, type Phase } from '../../shared/protocol/calls.ts'
import { PeerFailedError, RequirementError } from '../../shared/protocol/errors.ts'
import type { Step } from '../../shared/protocol/messages/lifecycle.ts'
import type { Outcome, RawError } from '../../shared/protocol/verdicts.ts'
import type { ActiveRound } from '../comm/activity.ts'
import { pointAt } from '../comm/call-site.ts'
import { rethrowTyped } from '../comm/context.ts'
import type { Owner } from '../comm/owner.ts'
import type { Rank } from '../rank.ts'
import type { Limit } from './clock.ts'

/** How long code that has timed out may take to stop, once its calls have been released. */
const GRACE_MS = 500

/** Vitest's own code for the error by which a test skips. */
const SKIP_CODE = 'VITEST_PENDING'

/** The part of Vitest's task result that changes while the task runs. */
export interface LiveResult {
  state: string
  errors?: object[] | undefined
  note?: string | undefined
  pending?: boolean | undefined
}

export type ProcessError = (error: unknown) => RawError

/** The rank's half of a round: collects its errors, and turns them into an outcome. */
export class RankRound implements ActiveRound {
  readonly owner: Owner
  phase: Phase = BODY
  restartReason: Outcome['restartReason']

  readonly #rank: Rank
  readonly #result: () => LiveResult | undefined
  readonly #processError: ProcessError
  readonly #startedAt: number
  readonly #abandoned: Promise<unknown>[] = []
  /** Errors that are this rank's own even if it was released before they were found. */
  readonly #ownErrors = new Set<object>()
  #errorsBeforeRelease: number | undefined
  #reportedErrors = -1
  #skipNote: string | undefined
  #unmetError: unknown
  /** A test's own way to skip, which keeps Vitest from taking it for a failure. */
  skipTest: ((note: string) => never) | undefined

  constructor(
    rank: Rank,
    owner: Owner,
    result: () => LiveResult | undefined,
    processError: ProcessError,
  ) {
    this.owner = owner
    this.#rank = rank
    this.#result = result
    this.#processError = processError
    this.#startedAt = rank.clock.elapsed
    rank.activity.round = this
  }

  onReleased(): void {
    this.#errorsBeforeRelease ??= this.#result()?.errors?.length ?? 0
  }

  onExpiry({ timeoutMs, promises }: Limit, wasBlocked: boolean): void {
    const { parent, progress } = this.#rank

    this.#abandoned.push(...promises)
    parent.tell('expired', {
      timeoutMs,
      wasBlocked,
      isHook: !progress.step.isTestBody,
      phase: this.phase,
      ...this.#rank.backendActivity,
    })
  }

  /** It counts whether or not anyone catches what this throws. In a suite, its contents are skipped. */
  unmet(reasons: string[], { optional, site }: Parameters<ActiveRound['unmet']>[1] = {}): never {
    const { strictLane } = this.#rank.config
    if (strictLane && !optional) {
      const error = new RequirementError(reasons, strictLane)
      this.#unmetError = site ? pointAt(error, site) : error
      throw error
    }
    this.#skipNote = reasons.join('; ')
    this.skipTest?.(this.#skipNote)
    throw Object.assign(new Error(this.#skipNote), { code: SKIP_CODE })
  }

  get hasTimedOut(): boolean {
    return this.#abandoned.length > 0
  }

  /** Records what a hook threw, as Vitest would have. */
  addThrown(thrown: unknown): RawError[] {
    if (this.#skipNote !== undefined && isSkip(thrown)) return []
    const result = this.#result()
    const errors = [thrown]
      .flat()
      .flatMap((each): unknown[] => (each instanceof AggregateError ? each.errors : [each]))
      .map(this.#processError)
    if (result)
      Object.assign(result, { state: 'fail', errors: [...(result.errors ?? []), ...errors] })
    return errors
  }

  #addOwnError(error: unknown): void {
    for (const added of this.addThrown(error)) this.#ownErrors.add(added)
  }

  /** Waits for the calls and matchers that were not awaited, and counts their failures. */
  async settle(limit: Step['limit']): Promise<void> {
    const { activity, progress } = this.#rank
    this.#reportFailure()
    const step = { label: 'calls that it did not await', limit }
    const settle = (): Promise<unknown[]> => activity.tracker.settle()
    for (const error of await (activity.tracker.isBusy
      ? progress.during(step, settle)
      : settle())) {
      if (!(error instanceof PeerFailedError || isSkip(error))) this.#addOwnError(error)
    }
    this.#reportFailure()
  }

  /** Ends the round, and `owner` with it if `endsOwner`. No call can be made after this. */
  async finish({ endsOwner }: { endsOwner: boolean }): Promise<Outcome> {
    const { activity, clock } = this.#rank
    await this.settle('start')
    if (this.hasTimedOut) await this.#awaitAbandoned()
    if (this.#unmetError && this.#outcome().state !== 'fail') this.#addOwnError(this.#unmetError)
    const durationMs = clock.elapsed - this.#startedAt
    activity.round = undefined
    await this.#checkHealth()
    if (endsOwner) this.owner.end()
    await activity.drained()
    return { ...this.#outcome(), durationMs, restartReason: this.restartReason }
  }

  async #awaitAbandoned(): Promise<void> {
    const customTimers = { setTimeout, clearTimeout } as Pick<
      typeof globalThis,
      'setTimeout' | 'clearTimeout'
    >
    const ended = await pTimeout(Promise.allSettled(this.#abandoned), {
      milliseconds: GRACE_MS,
      message: false,
      customTimers,
    })
    if (ended) await this.settle('start')
    else this.restartReason = `the code that timed out was still running ${GRACE_MS}ms later`
  }

  async #checkHealth(): Promise<void> {
    const { context } = this.#rank
    if (context?.facts.device.kind !== 'cuda') return
    const isExplained = this.#outcome().state === 'fail'
    try {
      await context.engine.synchronize().catch((error: unknown) => {
        // An error that a synchronisation reports stays with the context for good.
        this.restartReason = 'the CUDA context is poisoned'
        rethrowTyped(error)
      })
      await context.communicators.checkHealth()
    } catch (error) {
      const isKnown = isExplained && this.#outcome().errors.some(({ name }) => name === 'CudaError')
      if (!isKnown) this.#addOwnError(error)
    }
  }

  #reportFailure(): void {
    const outcome = this.#outcome()
    if (outcome.state !== 'fail' || outcome.errors.length === this.#reportedErrors) return
    this.#reportedErrors = outcome.errors.length
    this.#rank.parent.tell('failed', this.phase, outcome)
  }

  #outcome(): Outcome {
    const { state, errors: all = [], note, pending } = this.#result() ?? { state: 'run' }
    const cut = this.#errorsBeforeRelease
    const errors = all.filter(
      (error, index) => cut === undefined || index < cut || this.#ownErrors.has(error),
    ) as RawError[]
    const hasFailedSilently = state === 'fail' && (cut === undefined || this.#reportedErrors >= 0)
    if (errors.length > 0 || hasFailedSilently) return { state: 'fail', errors }
    if (cut !== undefined) return { state: 'blocked', errors }
    if (this.#skipNote !== undefined) return { state: 'skip', errors, note: this.#skipNote }
    return pending || state === 'skip' ? { state: 'skip', errors, note } : { state: 'pass', errors }
  }
}

function isSkip(error: unknown): boolean {
  return (error as RawError | null | undefined)?.code === SKIP_CODE
}
