import type { CasePart } from '../../shared/protocol/pytest.ts'
import type { Outcome } from '../../shared/protocol/verdicts.ts'
import { firstLine } from '../../shared/text.ts'
import { AwakeTimer } from '../awake-time.ts'
import { isWaiting } from '../programs/stacks.ts'
import { CallLog } from '../world/call-log.ts'
import { RankProcesses } from '../world/rank-processes.ts'
import type { Deadline } from '../world/timeouts/diagnosis.ts'
import type { WorldPlan } from '../world/world-plan.ts'
import type { Conflict } from './round-evidence.ts'
import { RoundEvidence, TEARDOWN_PART } from './round-evidence.ts'
import { WatchedGroups } from './watched-groups.ts'

/** Examining stacks takes a moment, so it is never repeated sooner than this. */
const SHORTEST_GAP_MS = 100

export interface WatchedRoundServices {
  plan: WorldPlan
  processes: RankProcesses
  groups: WatchedGroups
  log: CallLog
  graceMs: number
  /** These ranks have kept a call waiting until it raised. */
  onLate(ranks: number[], deadline: Deadline): void
}

/** Decides, in a round whose calls are watched, when ranks that have failed go on and when to give up. */
export class WatchedRound {
  readonly evidence: RoundEvidence
  /** The ranks were killed for what this round found. */
  hasGivenUp = false

  readonly #services: WatchedRoundServices
  /** Ranks that have failed, and wait for their peers to end the same part. */
  readonly #held = new Map<number, () => void>()
  #timer: AwakeTimer | undefined
  /** Where ranks slept at the last stall. One that still does at the next is taken for stuck. */
  #lastAsleep: string[] = []
  #hasAllEnded = false

  constructor(services: WatchedRoundServices) {
    this.#services = services
    this.evidence = new RoundEvidence(
      services.processes.ranks.length,
      services.groups,
      services.log,
    )
  }

  endPart(rank: number, part: CasePart): Promise<void> {
    const own = this.evidence.of(rank)
    own.part = part === 'body' ? TEARDOWN_PART : Math.min(own.part + 1, TEARDOWN_PART)
    return own.failure ? new Promise((resolve) => this.#held.set(rank, resolve)) : Promise.resolve()
  }

  /** A round that ran no case, such as the import of the file, ends only here. */
  arrive(rank: number, { state }: Outcome): void {
    if (state === 'fail') this.evidence.fail(rank, { message: '' })
    this.evidence.of(rank).end ??= { isSkipped: state === 'skip' }
  }

  /** It can do nothing more until a peer does. */
  hasStopped(rank: number): boolean {
    const { end } = this.evidence.of(rank)
    return (
      end !== undefined ||
      this.#held.has(rank) ||
      this.evidence.waits.some((wait) => wait.rank === rank)
    )
  }

  get isHopeless(): boolean {
    const { plan, processes } = this.#services
    // A rank that has not stopped may be at a breakpoint.
    return (
      this.evidence.isHopeless &&
      (!plan.isDebugging || processes.ranks.every((rank) => this.hasStopped(rank)))
    )
  }

  giveUp(): void {
    this.hasGivenUp = true
    this.#services.processes.markLost()
  }

  /** Call it after each message that shows a rank's progress. */
  update(): void {
    const { evidence } = this
    const { processes, plan, graceMs } = this.#services
    this.close()
    if (processes.lostError || processes.isDoomed || evidence.isHopeless) return
    this.#release((part) => evidence.ranks.every((other) => other.end || other.part >= part))
    if (!this.#hasAllEnded && evidence.ranks.every(({ end }) => end)) {
      this.#hasAllEnded = true
      if (evidence.restartReason)
        for (const rank of processes.ranks) processes.link(rank).tell('skipDeviceCheck')
    }
    const conflict = this.#conflict
    if (plan.isDebugging || !(conflict || evidence.hasFailure)) return
    const delayMs =
      graceMs + (conflict && !evidence.hasFailure ? evidence.ownTimeoutMs(conflict) : 0)
    const timer = new AwakeTimer(
      Math.max(delayMs, SHORTEST_GAP_MS),
      () => void this.#onStall(timer).catch(() => {}),
    )
    this.#timer = timer
  }

  close(): void {
    this.#timer?.clear()
    this.#timer = undefined
  }

  get #conflict(): Conflict | undefined {
    const { conflict } = this.evidence
    return conflict && !this.evidence.isExcused(conflict) ? conflict : undefined
  }

  #release(mayGoOn: (part: number) => boolean): void {
    for (const [rank, release] of this.#held) {
      if (!mayGoOn(this.evidence.of(rank).part)) continue
      this.#held.delete(rank)
      release()
    }
  }

  /** Nothing has happened for the whole of `grace`. Rejects if the ranks are lost. */
  async #onStall(timer: AwakeTimer): Promise<void> {
    const { evidence } = this
    const { processes, graceMs } = this.#services
    if (this.#conflict) return this.giveUp()
    const [abandoned] = evidence.abandoned
    if (abandoned) {
      const error = firstLine(evidence.of(abandoned.rank).failure?.message ?? '')
      return this.#services.onLate([abandoned.rank], {
        of: 'call',
        timeoutMs: graceMs,
        rank: abandoned.rank,
        error,
      })
    }
    // No call is known to wait, but a peer may be in the store, or in a call that is not watched.
    const unexplained = processes.ranks.filter(
      (rank) => !this.hasStopped(rank) && !evidence.of(rank).failure,
    )
    const examined = await processes.guard(
      Promise.all(unexplained.map((rank) => processes.link(rank).ask('examineProgram'))),
    )
    if (this.#timer !== timer) return
    if (examined.some((running) => running && (evidence.isUncertain || isWaiting(running))))
      return this.giveUp()
    const asleep = examined.flatMap((running) =>
      running?.isAsleep ? JSON.stringify([running.rank, running.stacks[0]?.main]) : [],
    )
    if (asleep.some((place) => this.#lastAsleep.includes(place))) return this.giveUp()
    this.#lastAsleep = asleep
    this.#release(() => true)
    this.update()
  }
}
