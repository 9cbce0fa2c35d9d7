import type { Evidence } from './evidence.ts'
import { outsideWaitOf } from './outside-waits.ts'
import { listRunning } from './running.ts'
import { isWaiting, pythonStacksOf } from './stacks.ts'
import type { WatchedState } from './state.ts'
import { Watch, type WatchServices } from './watch.ts'

/** Watches programs that the pool itself has started as the ranks. It also says when one that failed goes on. */
export class WatchedRanks extends Watch {
  readonly evidence: Evidence
  /** All have ended, and some call will never complete. */
  onOutOfStep: () => void = () => {}
  /** Ranks that have failed, and wait for their peers to end the same part. */
  readonly #held = new Map<number, () => void>()
  /** Where ranks slept at the last stall. One that still does at the next is taken for stuck. */
  #lastAsleep: string[] = []
  #hasAllEnded = false

  constructor(services: WatchServices, state: WatchedState) {
    super(services, state)
    this.evidence = state.ownRanks as Evidence
  }

  get peerMayWaitForEver(): boolean {
    const { isDebugging, owners } = this.services
    // A rank that has not stopped may be at a breakpoint.
    return (
      this.evidence.peerMayWaitForEver &&
      (!isDebugging || owners.every((rank) => this.hasStopped(rank)))
    )
  }

  /** For a rank that has failed. Resolves when its peers have ended the same part of the case. */
  hold(rank: number): Promise<void> {
    return new Promise((resolve) => this.#held.set(rank, resolve))
  }

  /** Whether the rank can do nothing more until a peer does. */
  hasStopped(rank: number): boolean {
    const { end } = this.evidence.of(rank)
    return (
      end !== undefined ||
      this.#held.has(rank) ||
      this.evidence.waits.some((wait) => wait.rank === rank)
    )
  }

  protected lookForStall(): void {
    const { evidence } = this
    if (evidence.peerMayWaitForEver) return
    this.#release((part) => evidence.ranks.every((other) => other.end || other.part >= part))
    const conflict = evidence.faultyConflict
    if (!this.#hasAllEnded && evidence.ranks.every(({ end }) => end)) {
      this.#hasAllEnded = true
      // If a call only lacks a partner, the GPU gets `grace` to show that it completes all the same.
      const mayStillComplete = conflict && 'deadlock' in conflict && !evidence.hasFailure
      if (evidence.restartReason && (!mayStillComplete || this.services.isDebugging))
        this.onOutOfStep()
    }
    if (!(conflict || evidence.hasFailure)) return
    const ownMs = conflict && !evidence.hasFailure ? evidence.ownTimeoutMs(conflict) : 0
    this.whenStalled(this.state.setting.graceMs + ownMs, (isCurrent) => this.#onStall(isCurrent))
  }

  #release(mayGoOn: (part: number) => boolean): void {
    for (const [rank, release] of this.#held) {
      if (!mayGoOn(this.evidence.of(rank).part)) continue
      this.#held.delete(rank)
      release()
    }
  }

  /** Nothing has happened for the whole of `grace`. */
  async #onStall(isCurrent: () => boolean): Promise<void> {
    const { evidence } = this
    if (evidence.faultyConflict || evidence.abandoned.length > 0) {
      await this.examineAll()
      return this.giveUp()
    }
    // No call is known to wait, but a peer may be in the store, or in a call that is not watched.
    const unexplained = this.services.owners.filter(
      (rank) => !this.hasStopped(rank) && !evidence.of(rank).failure,
    )
    const examinations = await this.examine(unexplained, { isToBeStopped: false })
    if (!isCurrent()) return
    const examined = listRunning(this.state, examinations)
    const asleep = examined.flatMap((running) =>
      running.processes.every(({ state }) => state === 'asleep')
        ? JSON.stringify([running.who, pythonStacksOf(running)[0]?.main])
        : [],
    )
    const isStuck =
      examined.some(
        (running) =>
          evidence.hasUnknownCalls ||
          isWaiting(running) ||
          outsideWaitOf(running)?.type === 'store',
      ) || asleep.some((place) => this.#lastAsleep.includes(place))
    if (isStuck) {
      this.note(0, { type: 'examined', examinations })
      return this.giveUp()
    }
    this.#lastAsleep = asleep
    this.#release(() => true)
    this.update()
  }
}
