import { AwakeTimer } from '../../engine/awake-time.ts'
import type { Stuck } from '../../engine/judge/stuck.ts'
import { examineCrash } from '../../engine/verdicts/deaths.ts'
import { WatchedState } from '../../engine/watching/state.ts'
import type { Watch, WatchServices } from '../../engine/watching/watch.ts'
import { WatchedChildren } from '../../engine/watching/watched-children.ts'
import { WatchedRanks } from '../../engine/watching/watched-ranks.ts'
import { PeerWait } from '../../engine/world/peer-wait.ts'
import type { RankLink, RankProcesses, RankRequest } from '../../engine/world/rank-processes.ts'
import type { WorldPlan } from '../../engine/world/world-plan.ts'
import type { Stream } from '../../shared/process/process-tree.ts'
import type { RankProgramMethods } from '../../shared/protocol/messages/programs.ts'
import type { FollowedEvent } from '../../shared/protocol/process-events.ts'
import type { ProgramReport } from '../../shared/protocol/programs.ts'
import {
  describeLaunch,
  describeRound,
  hasFailed,
  type JudgedLaunch,
  type LaunchSetting,
} from './outcome.ts'

/** For a rank to examine its program or to stop it, which takes a few seconds at worst. */
const REQUEST_TIMEOUT_MS = 30_000

/** The ranks that run the programs: Node processes under the fixture, and followers under the command. */
export interface ProgramRanks extends Pick<RankProcesses<object>, 'ranks' | 'guard' | 'refuse'> {
  link(rank: number): RankLink<RankProgramMethods>
  askAll<T>(request: RankRequest<RankProgramMethods, T>): Promise<T[]>
}

export type Print = (source: number | string, stream: Stream, text: string) => void

/** One launch in progress. Its deadlines are here, since a rank that is stuck runs no timers. */
export class LaunchRun {
  /** Rejects if the ranks are lost. */
  readonly outcome: Promise<JudgedLaunch>
  readonly #processes: ProgramRanks
  readonly #plan: WorldPlan
  readonly #setting: LaunchSetting
  readonly #watch: Watch
  readonly #ranks: WatchedRanks | undefined
  readonly #peerWait: PeerWait
  readonly #reports = new Map<number, ProgramReport | undefined>()
  readonly #timers: AwakeTimer[] = []
  #onAllEnded: () => void = () => {}
  #stopped: Promise<unknown> | undefined
  #isOver = false
  #hasGraceBegun = false
  #hasTimedOut = false

  constructor(processes: ProgramRanks, plan: WorldPlan, setting: LaunchSetting, print: Print) {
    this.#processes = processes
    this.#plan = plan
    this.#setting = setting
    this.#watch = this.#makeWatch(print)
    const ranks = this.#watch instanceof WatchedRanks ? this.#watch : undefined
    this.#ranks = ranks
    // A rank that has raised is left to exit, so that its status is its own.
    const hasStopped = (rank: number): boolean =>
      !ranks?.evidence.of(rank).failure || ranks.hasStopped(rank)
    this.#peerWait = new PeerWait({
      isNeeded: () =>
        !this.#isOver && ranks?.peerMayWaitForEver === true && processes.ranks.every(hasStopped),
      haveAllStopped: () => processes.ranks.every((rank) => ranks?.hasStopped(rank)),
      nextDeadline: () => Infinity,
      act: () => this.#stop(),
    })
    const allEnded = new Promise<void>((resolve) => {
      this.#onAllEnded = resolve
    })
    this.outcome = processes
      .guard(allEnded)
      .finally(() => this.#close())
      .then(() => this.#judge())
    if (setting.timeoutMs > 0) this.#after(setting.timeoutMs, () => this.cancel())
  }

  onEvents(rank: number, events: FollowedEvent[]): void {
    if (this.#watch.add(rank, events)) this.#update()
  }

  ended(rank: number, report: ProgramReport | undefined): void {
    this.#reports.set(rank, report)
    if (report && !report.wasStopped) {
      const lastLine = report.traceback.at(-1) ?? ''
      this.#watch.note(rank, { type: 'programEnded', ending: report.ending, lastLine })
      if (hasFailed(report)) this.#beginGrace()
    }
    if (this.#reports.size === this.#processes.ranks.length) this.#onAllEnded()
    else this.#update()
  }

  locate(isToBeStopped: boolean): Promise<Stuck> {
    return this.#watch.locate(isToBeStopped, (rank) =>
      this.#reports.has(rank) ? undefined : 'the program',
    )
  }

  /** Ends it as a timeout would. */
  cancel(): void {
    this.#hasTimedOut ||= !this.#isOver
    this.#stop()
  }

  #makeWatch(print: Print): Watch {
    const { per, graceMs } = this.#setting
    const { size, slots, isDebugging } = this.#plan
    const state = new WatchedState({ per, size, isPytest: false, root: process.cwd(), graceMs })
    const services: WatchServices = {
      owners: this.#processes.ranks,
      isDebugging,
      hostOf: (rank) => slots[rank]?.host,
      print: (source, kind, text) => print(source, kind === 'stderr' ? kind : 'stdout', text),
      // A request would take the place of the step that a rank is in, which a quiet look must not change.
      examine: async (rank, options) =>
        options.isHurried
          ? this.#processes.guard(this.#processes.link(rank).ask('examineProgram', options))
          : (await this.#ask([rank], (link) => link.ask('examineProgram', options)))[0],
      isOver: () => this.#isOver,
      stop: () => this.#stop(),
    }
    return per === 'node' ? new WatchedChildren(services, state) : new WatchedRanks(services, state)
  }

  #update(): void {
    this.#watch.update()
    this.#peerWait.update()
    if (this.#ranks?.peerMayWaitForEver) this.#beginGrace()
  }

  #beginGrace(): void {
    if (!this.#hasGraceBegun) this.#after(this.#setting.graceMs, () => this.#watch.giveUp())
    this.#hasGraceBegun = true
  }

  #after(delayMs: number, act: () => void): void {
    if (!this.#plan.isDebugging && !this.#isOver) this.#timers.push(new AwakeTimer(delayMs, act))
  }

  #close(): void {
    this.#isOver = true
    for (const timer of this.#timers) timer.clear()
    this.#watch.close()
    this.#peerWait.update()
  }

  #stop(): void {
    if (this.#isOver) return
    this.#close()
    this.#stopped = this.#watch
      .examineAll()
      .then(() => this.#ask(this.#processes.ranks, (link) => link.ask('stopProgram')))
    this.#stopped.catch(() => {})
  }

  #ask<T>(ranks: number[], ask: RankRequest<RankProgramMethods, T>['ask']): Promise<T[]> {
    return this.#processes.askAll({
      ranks,
      label: 'launch()',
      isPartOfCall: true,
      timeoutMs: REQUEST_TIMEOUT_MS,
      ask,
    })
  }

  async #judge(): Promise<JudgedLaunch> {
    await this.#stopped
    await this.#watch.settled()
    const ended = this.#processes.ranks.flatMap((rank) => this.#reports.get(rank) ?? [])
    const reports = await Promise.all(
      ended.map(async (report) => ({
        ...report,
        crash: await examineCrash(this.#plan.slots[report.rank]?.host, report.ending, report.crash),
      })),
    )
    const wasStopped = reports.some((report) => report.wasStopped)
    const facts = {
      ...this.#setting,
      state: this.#watch.state,
      worldSize: this.#plan.size,
      reports,
      hasTimedOut: this.#hasTimedOut && wasStopped,
    }
    return describeLaunch(facts, this.#watch.judge(describeRound(facts)))
  }
}
