import { withinAwake } from '../../../engine/awake-time.ts'
import {
  assignBlame,
  describePositions,
  originOfTimeout,
  type Position,
} from '../../../engine/verdicts/blame.ts'
import type { CallLog } from '../../../engine/world/call-log.ts'
import type { Located } from '../../../engine/world/live-worlds.ts'
import { describeOverdue } from '../../../engine/world/ranks-lost.ts'
import type { WorldPlan } from '../../../engine/world/world-plan.ts'
import { summarizeRas } from '../../../shared/parsers/ras.ts'
import type { Wait } from '../../../shared/protocol/calls.ts'
import type { BackendActivity } from '../../../shared/protocol/messages/backend.ts'
import type { Fault } from '../../../shared/protocol/verdicts.ts'
import { ranksOf } from '../../../shared/ranks.ts'
import { indent } from '../../../shared/text.ts'
import { type NodeRanks, PING_TIMEOUT_MS } from '../node-ranks.ts'
import type { StepTimers } from './step-timers.ts'

/** What a diagnosis needs to know of its round. Functions, since it changes meanwhile. */
export interface RoundView {
  plan: WorldPlan
  processes: NodeRanks
  stepTimers: StepTimers
  log: CallLog
  waits(): Wait[]
  /** A mismatch or deadlock among unchecked calls. */
  conflict(): Fault | undefined
}

/** Which time has run out. `label` names a step outside tests, and follows "in". */
export type Deadline = { timeoutMs: number } & (
  | { of: 'Test' | 'Hook' }
  | { of: 'step'; label: string }
)

/** Where the ranks are, as far as the parent knows without asking them. */
function listPositions(round: RoundView): Position[] {
  const { processes, log, stepTimers } = round
  const waits = round.waits()
  return processes.ranks.map((rank) => {
    const last = log.of(rank).at(-1)
    const request = processes.requests.get(rank)
    const isInRequest = request !== undefined && !request.isPartOfCall
    return {
      rank,
      step: (request ?? stepTimers.stepOf(rank))?.label,
      wait: waits.find((wait) => wait.rank === rank),
      isInBackend: false,
      isSilent: false,
      lastCall:
        last && !isInRequest ? { call: last.call, wasAgreed: last.state === 'cleared' } : undefined,
    }
  })
}

function ping({ processes }: RoundView, rank: number): Promise<BackendActivity | undefined> {
  return withinAwake(PING_TIMEOUT_MS, processes.guard(processes.link(rank).ask('ping')))
}

function backendOf({ plan }: RoundView): string {
  return plan.backend === 'nccl' ? 'NCCL' : 'the host backend'
}

/** Where the ranks stand at this moment. It changes nothing, and rejects if they are lost. */
export async function locateRanks(round: RoundView): Promise<Located> {
  const ask = async (position: Position): Promise<Position> => {
    const activity = await ping(round, position.rank)
    return {
      ...position,
      isSilent: !activity,
      isInBackend: activity?.busyOn !== undefined,
      kernel: activity?.kernel,
    }
  }
  const positions = await Promise.all(listPositions(round).map(ask))
  const late = ranksOf(positions.filter(({ step }) => step))
  return { positions, running: [], late, backend: backendOf(round), pids: round.processes.pids }
}

/** Finds out, at the moment when time runs out, what every rank is doing and who is to blame. */
export class TimeoutDiagnosis {
  readonly deadline: Deadline
  isOpen = true
  /** How long the parent could not run, if a rank may have been blocked on its output meanwhile. */
  suspendedMs = 0

  readonly #round: RoundView
  readonly #positions: Position[]
  readonly #activities = new Map<number, BackendActivity>()
  readonly #late: number[] = []
  #ras: string[] | undefined

  constructor(round: RoundView, deadline: Deadline) {
    this.deadline = deadline
    this.#round = round
    this.#positions = listPositions(round)
  }

  /** One more rank has run out of the same time. */
  addLate(rank: number, activity?: BackendActivity): void {
    this.#late.push(rank)
    if (activity) this.#note(rank, activity)
  }

  async run(): Promise<void> {
    await this.#pingAll()
    await this.#askRas()
    this.isOpen = false
  }

  async #pingAll(): Promise<void> {
    await Promise.all(
      this.#positions.map(async (position) => {
        const activity = await ping(this.#round, position.rank)
        if (activity) this.#note(position.rank, activity)
        else position.isSilent = !this.#activities.has(position.rank)
      }),
    )
  }

  async #askRas(): Promise<void> {
    const { processes, plan } = this.#round
    const stuck = this.#positions.find(({ isInBackend }) => isInBackend)
    const port = stuck && plan.environments[stuck.rank]?.rasPort
    const host = stuck && plan.slots[stuck.rank]?.host
    if (port === undefined || !host) return
    const report = await processes.guard(host.ask('queryRas', port))
    this.#ras = report
      ? summarizeRas(report)
      : ['It gave no answer. It needs NCCL 2.24, and starts only once every rank has joined.']
  }

  get culprits(): number[] {
    return this.#round.conflict()?.ranks ?? assignBlame(this.#positions, this.#late)
  }

  get busyCommunicators(): number[] {
    return [...new Set([...this.#activities.values()].flatMap(({ busyOn }) => busyOn ?? []))]
  }

  /** No release or abort can reach it. */
  get hasStuckCulprit(): boolean {
    return this.culprits.some(
      (rank) => this.#positions[rank]?.isSilent || this.#positions[rank]?.kernel,
    )
  }

  get fault(): Fault {
    if (this.suspendedMs > 0) {
      const message = `${this.#headline}\nVitest itself was suspended for ${Math.round(this.suspendedMs)}ms meanwhile, and ranks block when their output is not read. Run it again.`
      return {
        kind: 'timeout',
        ranks: [],
        error: { name: 'TimeoutError', message },
        origin: { place: 'suspended' },
      }
    }
    const ras = this.#ras ? `\nNCCL's RAS says:\n${indent(this.#ras.join('\n'))}` : ''
    const message = `${this.#headline}\n${describePositions(this.#positions, backendOf(this.#round))}${ras}`
    const { culprits: ranks } = this
    return {
      kind: 'timeout',
      ranks,
      error: { name: 'TimeoutError', message },
      origin: originOfTimeout(this.#positions, ranks),
    }
  }

  get #headline(): string {
    const { deadline } = this
    const { timeoutMs } = deadline
    if (deadline.of !== 'step') return `${deadline.of} timed out in ${timeoutMs}ms.`
    return describeOverdue(deadline.label, timeoutMs, this.#round.plan)
  }

  /** Keeps a rank's first answer, which is the nearest to the moment of the timeout. */
  #note(rank: number, activity: BackendActivity): void {
    const position = this.#positions[rank]
    if (!position || this.#activities.has(rank)) return
    this.#activities.set(rank, activity)
    position.isInBackend = activity.busyOn !== undefined
    position.kernel = activity.kernel
  }
}
