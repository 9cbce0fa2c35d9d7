import type { Vitest } from 'vitest/node'
import type { Cluster, ClusterRequest } from '../../engine/cluster/cluster.ts'

/** The clusters of one Vitest. Projects that describe the same one share its agents. */
export class Clusters {
  readonly #vitest: Vitest
  readonly #bySettings = new Map<string, Promise<Cluster>>()

  constructor(vitest: Vitest) {
    this.#vitest = vitest
  }

  get(request: ClusterRequest): Promise<Cluster> {
    const key = JSON.stringify(request.settings)
    if (this.#bySettings.size === 0) this.#vitest.onClose(() => this.#close(() => true))
    // Most runs have none, and need not load TLS.
    const cluster =
      this.#bySettings.get(key) ??
      import('../../engine/cluster/cluster.ts').then((module) => new module.Cluster(request))
    this.#bySettings.set(key, cluster)
    return cluster
  }

  /** So that a rerun in watch mode tries the launcher again. */
  closeFailed(): Promise<void> {
    return this.#close(({ failure }) => failure !== undefined)
  }

  async #close(isOver: (cluster: Cluster) => boolean): Promise<void> {
    for (const [key, started] of this.#bySettings) {
      const cluster = await started
      if (!isOver(cluster)) continue
      this.#bySettings.delete(key)
      await cluster.close()
    }
  }
}
