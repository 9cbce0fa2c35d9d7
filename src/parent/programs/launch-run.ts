import type {
  CopyReport,
  CopyScene,
  LaunchOutcome,
  LaunchWish,
  ProgramLibrary,
} from '../../shared/protocol/programs.ts'
import { hasFailed, judgeLaunch } from './verdict.ts'
import type { Crew, Order } from '../world/rank-processes.ts'

/** For a rank to look into its copy or to stop it, which takes a few seconds at worst. */
const ORDER_TIMEOUT_MS = 30_000

/** One launch in progress. Its deadlines are here, since a rank that is stuck runs no timers. */
export class LaunchRun {
  /** Rejects if the ranks are lost. */
  readonly outcome: Promise<LaunchOutcome>

  readonly #crew: Crew
  readonly #wish: LaunchWish
  readonly #hasDeadlines: boolean
  readonly #reports = new Map<number, CopyReport | undefined>()
  readonly #timers: NodeJS.Timeout[] = []
  #onAllEnded: () => void = () => {}
  #scenes: Promise<CopyScene[]> | undefined
  #hasTimedOut = false

  constructor(
    crew: Crew,
    wish: LaunchWish,
    forced: ProgramLibrary | undefined,
    hasDeadlines: boolean,
  ) {
    this.#crew = crew
    this.#wish = wish
    this.#hasDeadlines = hasDeadlines
    const allEnded = new Promise<void>((resolve) => {
      this.#onAllEnded = resolve
    })
    this.outcome = crew
      .guard(allEnded)
      .finally(() => this.#timers.forEach(clearTimeout))
      .then(() => this.#judge(forced))
    this.#after(wish.timeoutMs, () => this.cancel())
  }

  ended(rank: number, report: CopyReport | undefined): void {
    this.#reports.set(rank, report)
    if (this.#reports.size === this.#crew.ranks.length) this.#onAllEnded()
    else if (report && hasFailed(report)) this.#after(this.#wish.graceMs, () => this.#stop())
  }

  /** Ends it as a timeout would. */
  cancel(): void {
    this.#hasTimedOut ||= !this.#scenes
    this.#stop()
  }

  #after(delayMs: number, act: () => void): void {
    if (this.#hasDeadlines) this.#timers.push(setTimeout(act, delayMs))
  }

  #stop(): void {
    this.#scenes ??= this.#order((link) => link.ask('examineProgram')).then(async (scenes) => {
      await this.#order((link) => link.ask('stopProgram'))
      return scenes.filter((scene) => scene !== undefined)
    })
    this.#scenes.catch(() => {})
  }

  #order<T>(ask: Order<T>['ask']): Promise<T[]> {
    return this.#crew.order({
      ranks: this.#crew.ranks,
      label: 'launch()',
      timeoutMs: ORDER_TIMEOUT_MS,
      ask,
    })
  }

  async #judge(forced: ProgramLibrary | undefined): Promise<LaunchOutcome> {
    const { command, hasCases, timeoutMs } = this.#wish
    const scenes = (await this.#scenes) ?? []
    const reports = this.#crew.ranks.flatMap((rank) => this.#reports.get(rank) ?? [])
    const hasTimedOut = this.#hasTimedOut && scenes.length > 0
    const isSound = !hasTimedOut && !reports.some(hasFailed)
    const calls = isSound ? [] : (await this.#order((link) => link.ask('readProgramCalls'))).flat()
    return judgeLaunch({
      command,
      hasCases,
      forced,
      reports,
      scenes,
      calls,
      timeoutMs: hasTimedOut ? timeoutMs : undefined,
    })
  }
}
