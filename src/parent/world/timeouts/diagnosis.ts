import pTimeout from 'p-timeout'
import type { Standing } from '../../../shared/protocol/messages.ts'
import { indent } from '../../../shared/text.ts'
import type { Fault } from '../../../shared/protocol/verdicts.ts'
import { summarizeRas } from '../../../shared/parsers/ras.ts'
import { assignBlame, describePositions, type Position } from '../../verdicts/blame.ts'
import { type Crew, PING_TIMEOUT_MS } from '../rank-processes.ts'
import type { Round } from '../round.ts'
import type { Watchdog } from './watchdog.ts'
import type { WorldPlan } from '../world-plan.ts'

export interface Scene {
  plan: WorldPlan
  crew: Crew
  round: Round
  watchdog: Watchdog
}

/** Finds out, at the moment when time runs out, where every rank stands and who is to blame. */
export class Inquiry {
  readonly headline: string
  isOpen = true

  readonly #scene: Scene
  readonly #positions: Position[]
  readonly #standings = new Map<number, Standing>()
  readonly #late: number[] = []
  #ras: string[] | undefined

  constructor(scene: Scene, headline: string) {
    const { crew, round, watchdog } = scene
    const waits = round.waits()
    this.headline = headline
    this.#scene = scene
    this.#positions = crew.ranks.map((rank) => {
      const last = round.log.of(rank).at(-1)
      const order = crew.orders.get(rank)
      const isInOrder = order !== undefined && !order.endsWith('()')
      return {
        rank,
        step: order ?? watchdog.stepOf(rank)?.label,
        wait: waits.find((wait) => wait.rank === rank),
        isInBackend: false,
        isSilent: false,
        lastCall:
          last && !isInOrder ? { call: last.call, wasAgreed: last.state === 'cleared' } : undefined,
      }
    })
  }

  /** One more rank has run out of the same time. */
  addLate(rank: number, standing?: Standing): void {
    this.#late.push(rank)
    if (standing) this.#note(rank, standing)
  }

  async investigate(): Promise<void> {
    await this.#callTheRoll()
    await this.#askRas()
    this.isOpen = false
  }

  async #callTheRoll(): Promise<void> {
    const { crew } = this.#scene
    await Promise.all(
      this.#positions.map(async (position) => {
        const answer = crew.guard(crew.link(position.rank).ask('ping'))
        const standing = await pTimeout(answer, { milliseconds: PING_TIMEOUT_MS, message: false })
        if (standing) this.#note(position.rank, standing)
        else position.isSilent = !this.#standings.has(position.rank)
      }),
    )
  }

  async #askRas(): Promise<void> {
    const { crew, plan } = this.#scene
    const witness = this.#positions.find(({ isInBackend }) => isInBackend)
    const port = witness && plan.environments[witness.rank]?.rasPort
    const site = witness && plan.seats[witness.rank]?.site
    if (port === undefined || !site) return
    const report = await crew.guard(site.ask('queryRas', port))
    this.#ras = report
      ? summarizeRas(report)
      : ['It gave no answer. It needs NCCL 2.24, and starts only once every rank has joined.']
  }

  get culprits(): number[] {
    return this.#scene.round.finding?.ranks ?? assignBlame(this.#positions, this.#late)
  }

  get busyCommunicators(): number[] {
    return [...new Set([...this.#standings.values()].flatMap(({ busyOn }) => busyOn ?? []))]
  }

  /** No release or abort can reach it. */
  get hasStuckCulprit(): boolean {
    return this.culprits.some(
      (rank) => this.#positions[rank]?.isSilent || this.#positions[rank]?.kernel,
    )
  }

  get fault(): Fault {
    const backend = this.#scene.plan.backend === 'nccl' ? 'NCCL' : 'the host backend'
    const ras = this.#ras ? `\nNCCL's RAS says:\n${indent(this.#ras.join('\n'))}` : ''
    const message = `${this.headline}\n${describePositions(this.#positions, backend)}${ras}`
    return { kind: 'timeout', ranks: this.culprits, error: { name: 'TimeoutError', message } }
  }

  /** The first word from a rank is the nearest to the moment in question. */
  #note(rank: number, standing: Standing): void {
    const position = this.#positions[rank]
    if (!position || this.#standings.has(rank)) return
    this.#standings.set(rank, standing)
    position.isInBackend = standing.busyOn !== undefined
    position.kernel = standing.kernel
  }
}
