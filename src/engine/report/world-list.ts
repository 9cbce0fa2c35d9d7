import type { ReportedWorld } from './types.ts'

/** Every set of ranks has its own ports and times, which make it no different a world. */
const VOLATILE = ['NCCL_RAS_ADDR', 'starts']

/** A report's worlds. Each file has ranks of its own, and those that found the same are listed once. */
export class WorldList {
  readonly #byKey = new Map<string, ReportedWorld>()

  get worlds(): ReportedWorld[] {
    return [...this.#byKey.values()]
  }

  /** Returns its id. */
  add(world: Omit<ReportedWorld, 'id'>): number {
    const key = JSON.stringify(world, (name, value: unknown) =>
      name === 'id' || VOLATILE.includes(name) ? undefined : value,
    )
    const listed = this.#byKey.get(key) ?? { ...world, id: this.#byKey.size }
    // Ranks that are kept serve several files.
    if (world.starts) listed.starts = [...new Set([...(listed.starts ?? []), ...world.starts])]
    this.#byKey.set(key, listed)
    return listed.id
  }
}
