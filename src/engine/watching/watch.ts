import type {
  Examination,
  FollowedEvent,
  OutputKind,
} from '../../shared/protocol/process-events.ts'
import type { Crash } from '../../shared/protocol/programs.ts'
import { awakeNow, AwakeTimer } from '../awake-time.ts'
import { judge, type Judgement, type WatchedRound } from '../judge/judge.ts'
import type { Host } from '../placement/host.ts'
import { examineCrash } from '../verdicts/deaths.ts'
import type { WatchedProcess } from './process-table.ts'
import type { Examined, StateEvent, WatchedState } from './state.ts'

/** Examining stacks takes a moment, so it is never repeated sooner than this. */
const SHORTEST_GAP_MS = 100

export interface WatchServices {
  /** The pool's ranks. */
  ranks: number[]
  isDebugging: boolean
  hostOf(rank: number): Host | undefined
  /** Nothing, for a rank that runs no program or does not answer. Rejects if the ranks are lost. */
  examine(rank: number, isToBeStopped: boolean): Promise<Examination | undefined>
  print: (source: number | string, kind: OutputKind, text: string, from: WatchedProcess) => void
  /** The programs are being stopped already. */
  isOver(): boolean
  stop(): void
}

/** Feeds the state of one round or launch, and stops its programs if they are stuck. It judges nothing. */
export abstract class Watch {
  readonly state: WatchedState
  protected readonly services: WatchServices
  #timer: AwakeTimer | undefined
  #examined: Promise<void> | undefined
  #crashes: Promise<unknown> = Promise.resolve()

  constructor(services: WatchServices, state: WatchedState) {
    this.services = services
    this.state = state
  }

  /** Sets the timer after which the programs count as stuck, if they may be. */
  protected abstract lookForStall(): void

  note(owner: number, event: StateEvent): void {
    this.state.add(owner, event, awakeNow())
  }

  /** Says whether any of them is progress, as output is not. */
  add(owner: number, events: FollowedEvent[]): boolean {
    for (const event of events) {
      this.note(owner, event)
      if (event.type === 'ended' && event.crash) this.#examineCrash(owner, event.pid, event.crash)
      if (event.type !== 'output') continue
      const process = this.state.lasting.table.find(owner, event.pid)
      if (process)
        this.services.print(this.state.nameOf(process), event.stream, event.text, process)
    }
    return events.some(({ type }) => type !== 'output')
  }

  /** Call it after each message that shows progress. */
  update(): void {
    this.close()
    if (this.services.isOver()) return
    // Nothing that follows a broken message can be trusted.
    if (this.state.unreadable.length > 0) this.giveUp()
    else this.lookForStall()
  }

  judge(round: WatchedRound): Judgement {
    return judge(this.state, round)
  }

  /** For programs that are about to be stopped. Rejects if the ranks are lost. */
  async examineAll(except: number[] = []): Promise<void> {
    const ranks = this.services.ranks.filter((rank) => !except.includes(rank))
    this.#examined ??= this.examine(ranks, true).then((examinations) => {
      this.note(0, { type: 'examined', examinations })
      this.note(0, { type: 'stopping' })
    })
    await this.#examined
  }

  /** A program may end while it is being examined, since a signal cuts its sleep short. */
  async settled(): Promise<void> {
    await this.#examined?.catch(() => {})
    await this.#crashes
  }

  giveUp(): void {
    this.note(0, { type: 'gaveUp' })
    this.services.stop()
  }

  close(): void {
    this.#timer?.clear()
    this.#timer = undefined
  }

  protected async examine(ranks: number[], isToBeStopped: boolean): Promise<Examined[]> {
    const found = await Promise.all(ranks.map((rank) => this.services.examine(rank, isToBeStopped)))
    return ranks.flatMap((owner, index) => (found[index] ? { ...found[index], owner } : []))
  }

  /** `act` is called if nothing happens for so long. `isCurrent` says whether that still holds. */
  protected whenStalled(delayMs: number, act: (isCurrent: () => boolean) => Promise<void>): void {
    if (this.services.isDebugging) return
    const timer = new AwakeTimer(Math.max(delayMs, SHORTEST_GAP_MS), () => {
      // It rejects only if the ranks are lost, which leaves nothing to do.
      act(() => this.#timer === timer).catch(() => {})
    })
    this.#timer = timer
  }

  #examineCrash(owner: number, pid: number, crash: Crash): void {
    const { ending } = this.state.lasting.table.find(owner, pid) ?? {}
    const examined = examineCrash(this.services.hostOf(owner), ending, crash).then((facts) =>
      this.note(owner, { type: 'crashExamined', pid, crash: facts }),
    )
    this.#crashes = Promise.all([this.#crashes, examined])
  }
}
