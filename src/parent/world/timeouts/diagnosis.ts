import pTimeout from 'p-timeout'
import { summarizeRas } from '../../../shared/parsers/ras.ts'
import type { BackendActivity } from '../../../shared/protocol/messages.ts'
import type { Fault } from '../../../shared/protocol/verdicts.ts'
import { indent } from '../../../shared/text.ts'
import { assignBlame, describePositions, type Position } from '../../verdicts/blame.ts'
import { PING_TIMEOUT_MS, type RankProcesses } from '../rank-processes.ts'
import type { Round } from '../round.ts'
import type { WorldPlan } from '../world-plan.ts'
import type { Watchdog } from './watchdog.ts'

export interface RoundState {
  plan: WorldPlan
  processes: RankProcesses
  round: Round
  watchdog: Watchdog
}

/** Finds out, at the moment when time runs out, what every rank is doing and who is to blame. */
export class TimeoutDiagnosis {
  readonly headline: string
  isOpen = true

  readonly #state: RoundState
  readonly #positions: Position[]
  readonly #activities = new Map<number, BackendActivity>()
  readonly #late: number[] = []
  #ras: string[] | undefined

  constructor(state: RoundState, headline: string) {
    const { processes, round, watchdog } = state
    const waits = round.waits()
    this.headline = headline
    this.#state = state
    this.#positions = processes.ranks.map((rank) => {
      const last = round.log.of(rank).at(-1)
      const order = processes.requests.get(rank)
      const isInRequest = order !== undefined && !order.endsWith('()')
      return {
        rank,
        step: order ?? watchdog.stepOf(rank)?.label,
        wait: waits.find((wait) => wait.rank === rank),
        isInBackend: false,
        isSilent: false,
        lastCall:
          last && !isInRequest
            ? { call: last.call, wasAgreed: last.state === 'cleared' }
            : undefined,
      }
    })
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
    const { processes } = this.#state
    await Promise.all(
      this.#positions.map(async (position) => {
        const answer = processes.guard(processes.link(position.rank).ask('ping'))
        const activity = await pTimeout(answer, { milliseconds: PING_TIMEOUT_MS, message: false })
        if (activity) this.#note(position.rank, activity)
        else position.isSilent = !this.#activities.has(position.rank)
      }),
    )
  }

  async #askRas(): Promise<void> {
    const { processes, plan } = this.#state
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
    return this.#state.round.conflict?.ranks ?? assignBlame(this.#positions, this.#late)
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
    const backend = this.#state.plan.backend === 'nccl' ? 'NCCL' : 'the host backend'
    const ras = this.#ras ? `\nNCCL's RAS says:\n${indent(this.#ras.join('\n'))}` : ''
    const message = `${this.headline}\n${describePositions(this.#positions, backend)}${ras}`
    return { kind: 'timeout', ranks: this.culprits, error: { name: 'TimeoutError', message } }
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
