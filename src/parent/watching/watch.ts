import type { Stream } from '../../shared/process/process-tree.ts'
import type { Examination, ProcessEvent } from '../../shared/protocol/process-events.ts'
import type { Verdict } from '../../shared/protocol/verdicts.ts'
import { AwakeTimer } from '../awake-time.ts'
import type { RoundOutcomes } from '../verdicts/verdict.ts'
import type { Evidence } from './evidence.ts'
import type { ProcessTable, WatchedProcess } from './process-table.ts'
import type { RunningProgram } from './stacks.ts'
import type { Stuck } from './stuck.ts'

/** Examining stacks takes a moment, so it is never repeated sooner than this. */
const SHORTEST_GAP_MS = 100

export interface WatchServices {
  table: ProcessTable
  /** The pool's ranks. */
  ranks: number[]
  graceMs: number
  isDebugging: boolean
  /** Where call sites count from. */
  root: string
  /** Whether a child's crash that nobody looked at fails what would have passed. */
  overrulesPass: boolean
  /** Nothing, for a rank that runs no program or does not answer. Rejects if the ranks are lost. */
  examine(rank: number, isToBeStopped: boolean): Promise<Examination | undefined>
  print: (source: number | string, stream: Stream, text: string) => void
  /** The programs are being stopped already. */
  isOver(): boolean
  stop(): void
}

/** Follows the programs of one round or launch, gives up on them if they are stuck, and judges them. */
export abstract class Watch {
  /** They were stopped for what this found. */
  hasGivenUp = false
  /** As they stood just before that. */
  running: RunningProgram[] = []
  protected readonly services: WatchServices
  /** The processes that have done anything meanwhile. */
  protected readonly active = new Set<WatchedProcess>()
  #timer: AwakeTimer | undefined
  #examined: Promise<RunningProgram[]> | undefined
  #isFrozen = false

  constructor(services: WatchServices) {
    this.services = services
    services.table.beginCase()
  }

  /** That of the ranks that the verdict shows. */
  abstract readonly evidence: Evidence | undefined
  /** Why these processes must not run another test. It follows "because". */
  abstract get restartReason(): string | undefined
  /** Why some calls were not matched, if that is so. */
  abstract get unwatchedReason(): string | undefined
  /** The most ranks that worked together. */
  abstract get largestGroup(): number
  /** The rank that a process is, or else its name. */
  abstract nameOf(process: WatchedProcess): number | string
  abstract turnCheckingOff(): void
  /** Call it after each message that shows progress. */
  abstract update(): void
  /** `round` has what the pool's own ranks said, and what was found of them. */
  abstract judge(round: RoundOutcomes): Verdict
  /** Where each rank stands, by what `examineAll` has found. */
  abstract locate(stepOf: (rank: number) => string | undefined): Stuck

  protected abstract take(process: WatchedProcess, event: ProcessEvent): void
  protected abstract sort(owner: number, examination: Examination): RunningProgram[]

  /** Says whether any of them is progress, as output is not. */
  add(owner: number, events: ProcessEvent[]): boolean {
    const { table, print } = this.services
    for (const event of events) {
      if (this.#isFrozen && event.type !== 'output' && event.type !== 'identity') continue
      const process = table.add(owner, event)
      if (!process) continue
      if (event.type === 'output') print(this.nameOf(process), event.stream, event.text)
      else if (!process.isPast) {
        this.active.add(process)
        this.take(process, event)
      }
    }
    return events.some(({ type }) => type !== 'output')
  }

  /** For programs that are about to be stopped. Rejects if the ranks are lost. */
  async examineAll(except: number[] = []): Promise<void> {
    const ranks = this.services.ranks.filter((rank) => !except.includes(rank))
    this.#examined ??= this.examine(ranks, true)
    this.running = await this.#examined
    // What follows is the pool's doing.
    this.#isFrozen = true
  }

  /** A program may end while it is being examined, since a signal cuts its sleep short. */
  async settled(): Promise<void> {
    await this.#examined?.catch(() => {})
    await this.services.table.settled()
  }

  giveUp(): void {
    this.hasGivenUp = true
    this.services.stop()
  }

  close(): void {
    this.#timer?.clear()
    this.#timer = undefined
  }

  protected async examine(ranks: number[], isToBeStopped: boolean): Promise<RunningProgram[]> {
    const examined = await Promise.all(
      ranks.map((rank) => this.services.examine(rank, isToBeStopped)),
    )
    return ranks.flatMap((rank, index) => (examined[index] ? this.sort(rank, examined[index]) : []))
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
}
