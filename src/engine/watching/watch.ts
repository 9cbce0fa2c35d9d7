import type {
  Examination,
  ExamineOptions,
  FollowedEvent,
  OutputKind,
} from '../../shared/protocol/process-events.ts'
import type { Crash } from '../../shared/protocol/programs.ts'
import { awakeNow, AwakeTimer, withinAwake } from '../awake-time.ts'
import { isInDeadEnd, mayBeInDeadEnd } from '../judge/dead-end.ts'
import { judge, type Judgement, type WatchedRound } from '../judge/judge.ts'
import { locate, type Stuck } from '../judge/stuck.ts'
import type { Host } from '../placement/host.ts'
import { examineCrash } from '../verdicts/deaths.ts'
import type { WatchedProcess } from './process-table.ts'
import type { Examined, StateEvent, WatchedState } from './state.ts'

/** Examining stacks takes a moment, so it is never repeated sooner than this. */
const SHORTEST_GAP_MS = 100
/** A rank that takes longer to say where it is, is shown without its stack. */
const HURRIED_MS = 1600
const QUIET = { isToBeStopped: false, isHurried: true }

export interface WatchServices {
  /** One for each program that the pool has started. */
  owners: number[]
  isDebugging: boolean
  hostOf(owner: number): Host | undefined
  /** Nothing, for an owner that runs no program or does not answer. Rejects if the ranks are lost. */
  examine(owner: number, options: ExamineOptions): Promise<Examination | undefined>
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
    if (this.state.unreadable.length > 0) return this.giveUp()
    this.lookForStall()
    if (!this.#timer && !this.services.isOver())
      this.whenStalled(this.state.setting.graceMs, (isCurrent) => this.#lookForDeadEnd(isCurrent))
  }

  judge(round: WatchedRound): Judgement {
    return judge(this.state, round)
  }

  /** Where the ranks stand at this moment. It changes nothing. `stepOf` takes an owner. */
  async locate(
    isToBeStopped: boolean,
    stepOf: (owner: number) => string | undefined,
  ): Promise<Stuck> {
    const examine = (owner: number): Promise<Examined[] | undefined> =>
      withinAwake(HURRIED_MS, this.examine([owner], { isToBeStopped, isHurried: true }))
    const found = await Promise.all(this.services.owners.map(examine))
    return locate(
      this.state,
      stepOf,
      found.flatMap((each) => each ?? []),
    )
  }

  /** For programs that are about to be stopped. Rejects if the ranks are lost. */
  async examineAll(except: number[] = []): Promise<void> {
    const owners = this.services.owners.filter((owner) => !except.includes(owner))
    this.#examined ??= this.examine(owners, { isToBeStopped: true }).then((examinations) => {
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

  protected async examine(owners: number[], options: ExamineOptions): Promise<Examined[]> {
    const found = await Promise.all(owners.map((owner) => this.services.examine(owner, options)))
    return owners.flatMap((owner, index) => (found[index] ? { ...found[index], owner } : []))
  }

  /** `act` is called if nothing happens for so long. `isCurrent` says whether that still holds. */
  protected whenStalled(delayMs: number, act: (isCurrent: () => boolean) => Promise<void>): void {
    if (this.services.isDebugging) return
    const timer = new AwakeTimer(Math.max(delayMs, SHORTEST_GAP_MS), () => {
      // The action rejects only if the ranks are lost, which leaves nothing to do.
      act(() => this.#timer === timer).catch(() => {})
    })
    this.#timer = timer
  }

  async #lookForDeadEnd(isCurrent: () => boolean): Promise<void> {
    if (!mayBeInDeadEnd(this.state)) return
    const examinations = await this.examine(this.services.owners, QUIET)
    if (!isCurrent()) return
    if (!isInDeadEnd(this.state, examinations)) return this.update()
    this.note(0, { type: 'deadEnd' })
    await this.examineAll()
    this.giveUp()
  }

  #examineCrash(owner: number, pid: number, crash: Crash): void {
    const { ending } = this.state.lasting.table.find(owner, pid) ?? {}
    const examined = examineCrash(this.services.hostOf(owner), ending, crash).then((facts) =>
      this.note(owner, { type: 'crashExamined', pid, crash: facts }),
    )
    this.#crashes = Promise.all([this.#crashes, examined])
  }
}
