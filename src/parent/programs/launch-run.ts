import type {
  LaunchOutcome,
  LaunchRequest,
  ProgramLibrary,
  ProgramReport,
  RunningProgram,
} from '../../shared/protocol/programs.ts'
import { AwakeTimer } from '../awake-time.ts'
import type { RankProcesses, RankRequest } from '../world/rank-processes.ts'
import { hasFailed, judgeLaunch } from './verdict.ts'

/** For a rank to examine its program or to stop it, which takes a few seconds at worst. */
const REQUEST_TIMEOUT_MS = 30_000

/** One launch in progress. Its deadlines are here, since a rank that is stuck runs no timers. */
export class LaunchRun {
  /** Rejects if the ranks are lost. */
  readonly outcome: Promise<LaunchOutcome>

  readonly #processes: RankProcesses
  readonly #request: LaunchRequest
  readonly #hasDeadlines: boolean
  readonly #reports = new Map<number, ProgramReport | undefined>()
  readonly #timers: AwakeTimer[] = []
  #onAllEnded: () => void = () => {}
  #stillRunning: Promise<RunningProgram[]> | undefined
  #hasTimedOut = false

  constructor(
    processes: RankProcesses,
    request: LaunchRequest,
    forced: ProgramLibrary | undefined,
    hasDeadlines: boolean,
  ) {
    this.#processes = processes
    this.#request = request
    this.#hasDeadlines = hasDeadlines
    const allEnded = new Promise<void>((resolve) => {
      this.#onAllEnded = resolve
    })
    this.outcome = processes
      .guard(allEnded)
      .finally(() => this.#timers.forEach((timer) => timer.clear()))
      .then(() => this.#judge(forced))
    this.#after(request.timeoutMs, () => this.cancel())
  }

  ended(rank: number, report: ProgramReport | undefined): void {
    this.#reports.set(rank, report)
    if (this.#reports.size === this.#processes.ranks.length) this.#onAllEnded()
    else if (report && hasFailed(report)) this.#after(this.#request.graceMs, () => this.#stop())
  }

  /** Ends it as a timeout would. */
  cancel(): void {
    this.#hasTimedOut ||= !this.#stillRunning
    this.#stop()
  }

  #after(delayMs: number, act: () => void): void {
    if (this.#hasDeadlines) this.#timers.push(new AwakeTimer(delayMs, act))
  }

  #stop(): void {
    this.#stillRunning ??= this.#askAll((link) => link.ask('examineProgram')).then(
      async (stillRunning) => {
        await this.#askAll((link) => link.ask('stopProgram'))
        return stillRunning.filter((running) => running !== undefined)
      },
    )
    this.#stillRunning.catch(() => {})
  }

  #askAll<T>(ask: RankRequest<T>['ask']): Promise<T[]> {
    return this.#processes.askAll({
      ranks: this.#processes.ranks,
      label: 'launch()',
      isPartOfCall: true,
      timeoutMs: REQUEST_TIMEOUT_MS,
      ask,
    })
  }

  async #judge(forced: ProgramLibrary | undefined): Promise<LaunchOutcome> {
    const { command, hasCases, timeoutMs } = this.#request
    const stillRunning = (await this.#stillRunning) ?? []
    const reports = this.#processes.ranks.flatMap((rank) => this.#reports.get(rank) ?? [])
    const hasTimedOut = this.#hasTimedOut && stillRunning.length > 0
    const isSound = !hasTimedOut && !reports.some(hasFailed)
    const calls = isSound ? [] : (await this.#askAll((link) => link.ask('readProgramCalls'))).flat()
    return judgeLaunch({
      command,
      hasCases,
      forced,
      reports,
      stillRunning,
      calls,
      timeoutMs: hasTimedOut ? timeoutMs : undefined,
    })
  }
}
