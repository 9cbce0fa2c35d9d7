import type { Clearance, Ruled } from '../../shared/protocol/messages.ts'
import type {
  CopyReport,
  LaunchOutcome,
  LaunchWish,
  ProgramRecord,
} from '../../shared/protocol/programs.ts'
import { messageOf } from '../../shared/text.ts'
import type { Crew } from '../world/rank-processes.ts'
import { findForcedLibrary, planLaunch } from './launch-plan.ts'
import { LaunchRun } from './launch-run.ts'
import { Loss, setupFault } from '../world/ranks-lost.ts'
import type { WorldPlan } from '../world/world-plan.ts'

/** A world's launches, one after another. */
export class Launches {
  /** Those that no test's verdict has taken yet. */
  records: ProgramRecord[] = []

  readonly #crew: Crew
  readonly #plan: WorldPlan
  readonly #takeGpus: () => Promise<void>
  #count = 0
  #run: LaunchRun | undefined
  #outcome: Promise<LaunchOutcome> | undefined

  constructor(crew: Crew, plan: WorldPlan, takeGpus: () => Promise<void>) {
    this.#crew = crew
    this.#plan = plan
    this.#takeGpus = takeGpus
  }

  /** Every rank has called `launch`. Rejects if the ranks are lost. */
  async grant(wishes: LaunchWish[]): Promise<Ruled<Clearance>[]> {
    const longest = (field: 'timeoutMs' | 'graceMs'): number =>
      Math.max(...wishes.map((each) => each[field]))
    const wish = {
      ...(wishes[0] as LaunchWish),
      timeoutMs: longest('timeoutMs'),
      graceMs: longest('graceMs'),
    }
    try {
      const forced = await findForcedLibrary(this.#plan, wish)
      await this.#takeGpus()
      const grants = await planLaunch(this.#plan, ++this.#count, wish, forced?.path)
      this.#run = new LaunchRun(this.#crew, wish, forced, !this.#plan.isDebugging)
      this.#outcome = this.#run.outcome.then((outcome) => {
        this.#run = undefined
        this.records = [...this.records, outcome.record]
        return outcome
      })
      this.#outcome.catch(() => {})
      return grants.map((launch) => ({ launch }))
    } catch (error) {
      this.#crew.lose(new Loss([setupFault(messageOf(error))], { isFinal: true }))
      throw error
    }
  }

  ended(rank: number, report: CopyReport | undefined): Promise<LaunchOutcome> {
    this.#run?.ended(rank, report)
    return this.#outcome ?? Promise.reject(new Error('No program was launched.'))
  }

  cancel(): void {
    this.#run?.cancel()
  }
}
