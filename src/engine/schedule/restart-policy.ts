import type { WhyNotRun } from '../../shared/protocol/states.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'

/** Restarts in a row, with no test attempt completed in between, before a file is given up. */
export const MOST_RESTARTS = 20

/** How a set of ranks came to be lost. */
export interface LostRanks {
  /** A process crashed or exited by itself, as opposed to being killed by the parent. */
  hasDied: boolean
  /** Fresh ranks would do no better. */
  isFinal: boolean
  hasLostNode: boolean
  /** The ranks were importing the file, or starting the backend. */
  wasStarting: boolean
  /** The ranks ran some test attempt to its end. */
  hasCompletedAttempt: boolean
}

export type StopReason = 'node lost' | 'died twice' | 'cannot start' | 'too many restarts'

export const TOO_MANY_RESTARTS = {
  fault: {
    kind: 'setup',
    ranks: [],
    error: {
      name: 'RestartLimitError',
      message: `The ranks were lost ${MOST_RESTARTS} times in a row, so the rest of the file was not run.`,
    },
  },
  why: { code: 'tooManyRestarts', reason: 'too many restarts' },
} satisfies { fault: Fault; why: WhyNotRun }
export const NODE_LOST: WhyNotRun = { code: 'nodeLost', reason: 'a node was lost' }
export const CANNOT_START: WhyNotRun = { code: 'cannotStart', reason: 'the world could not start' }

/** Decides whether fresh ranks run the rest of one file. */
export class RestartPolicy {
  #restartsInARow = 0
  #hasDiedStarting = false

  /** Why the file must stop, or nothing if fresh ranks go on. Call it once for each loss. */
  decide(lost: LostRanks): StopReason | undefined {
    const { hasDied, isFinal, hasLostNode, wasStarting, hasCompletedAttempt } = lost
    const hadDiedStarting = this.#hasDiedStarting
    this.#hasDiedStarting = wasStarting && hasDied
    this.#restartsInARow = hasCompletedAttempt ? 0 : this.#restartsInARow + 1
    if (hasLostNode) return 'node lost'
    // A death while starting may be chance, so it gets one more try. Anything else would recur.
    if (hadDiedStarting && this.#hasDiedStarting) return 'died twice'
    if (isFinal || (wasStarting && !hasDied)) return 'cannot start'
    return this.#restartsInARow < MOST_RESTARTS ? undefined : 'too many restarts'
  }
}
