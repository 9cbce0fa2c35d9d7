import type { TestProject, Vitest } from 'vitest/node'
import { SupervisorPool } from '../../drivers/typescript/supervisor-pool.ts'
import type { Verdict } from '../../shared/protocol/verdicts.ts'

/** The kept ranks of each project with `isolate: false`, and the workers that are using them. */
export class SupervisorPools {
  readonly #vitest: Vitest
  readonly #onFailure: (verdict: Verdict) => void
  readonly #byProject = new Map<TestProject, { pool: SupervisorPool; workers: Set<object> }>()

  /** `onFailure` hears what went wrong as kept ranks were stopped. */
  constructor(vitest: Vitest, onFailure: (verdict: Verdict) => void) {
    this.#vitest = vitest
    this.#onFailure = onFailure
  }

  join(project: TestProject, worker: object): SupervisorPool {
    const entry = this.#byProject.get(project) ?? {
      pool: new SupervisorPool(this.#onFailure),
      workers: new Set<object>(),
    }
    if (this.#byProject.size === 0) this.#vitest.onClose(() => this.#closeAll())
    this.#byProject.set(project, entry)
    entry.workers.add(worker)
    return entry.pool
  }

  /** With the last worker the ranks stop, or in watch mode rest. */
  async leave(project: TestProject, worker: object): Promise<void> {
    const entry = this.#byProject.get(project)
    if (!entry?.workers.delete(worker) || entry.workers.size > 0) return
    if (this.#vitest.config.watch) entry.pool.rest()
    else await entry.pool.close()
  }

  /** Vitest ends a run without waiting for its workers to stop, and ranks can fail as they do. */
  async endRun(): Promise<void> {
    if (this.#vitest.config.watch) return
    await Promise.all(Array.from(this.#byProject.values(), ({ pool }) => pool.close()))
  }

  async #closeAll(): Promise<void> {
    const pools = Array.from(this.#byProject.values(), ({ pool }) => pool)
    this.#byProject.clear()
    await Promise.all(pools.map((pool) => pool.close()))
  }
}
