// Node takes a third of a second to start and load Vitest, which it can do during the file before.

import type { Host } from '../../engine/placement/host.ts'
import type { WorldPlan } from '../../engine/world/world-plan.ts'
import type { ProcessEvents, ProcessSpec, RankProcess } from '../../shared/process/process-tree.ts'

interface WaitingRank {
  process: RankProcess
  /** Delivers what it has sent so far, and all that follows. */
  listen(events: ProcessEvents): void
}

function startWaiting(host: Host, spec: ProcessSpec): WaitingRank {
  const held: ((events: ProcessEvents) => void)[] = []
  let listener: ProcessEvents | undefined
  const deliver = (event: (events: ProcessEvents) => void): void => {
    if (listener) event(listener)
    else held.push(event)
  }
  return {
    process: host.spawn(spec, {
      onMessage: (message) => deliver((events) => events.onMessage(message)),
      onLines: (...lines) => deliver((events) => events.onLines(...lines)),
    }),
    // As after a spawn, nothing arrives before the caller has the process.
    listen: (events) =>
      queueMicrotask(() => {
        listener = events
        for (const event of held.splice(0)) event(events)
      }),
  }
}

/**
 * One set of Node processes on this machine, for the next pytest file or rerun. They have been told
 * nothing, hold no GPU, and serve only a world that would have started them with the same command and variables.
 */
export class WaitingRanks {
  /** The run's pytest files that have not begun. */
  filesLeft = 0

  readonly #bySpec = new Map<string, WaitingRank>()
  readonly #untaken = new Set<RankProcess>()
  #isOpen = false

  /** Ranks may wait until the function that this returns is called. */
  open(): () => Promise<void> {
    this.#isOpen = true
    return async () => {
      this.#isOpen = false
      this.#killAll()
      await Promise.all(Array.from(this.#untaken, ({ ended }) => ended))
    }
  }

  /** Starts processes like this plan's, in place of any that are waiting. */
  startLike({ pytest, isWrapped, processes }: WorldPlan): void {
    // Next to an import of PyTorch, the saving is not worth the processes.
    const isForked = Boolean(pytest?.preload.length) && !isWrapped
    if (!this.#isOpen || !isForked || processes.some(({ host }) => host.isRemote)) return
    this.#killAll()
    for (const { host, spec } of processes) {
      const key = JSON.stringify(spec)
      const rank = startWaiting(host, spec)
      this.#bySpec.set(key, rank)
      this.#untaken.add(rank.process)
      void rank.process.ended.then(() => {
        this.#untaken.delete(rank.process)
        if (this.#bySpec.get(key) === rank) this.#bySpec.delete(key)
      })
    }
  }

  /** This machine, which now takes a waiting process where it can. */
  serving(host: Host): Host {
    return {
      ...host,
      spawn: (spec, events) => this.#take(spec, events) ?? host.spawn(spec, events),
    }
  }

  #take(spec: ProcessSpec, events: ProcessEvents): RankProcess | undefined {
    const key = JSON.stringify(spec)
    const rank = this.#bySpec.get(key)
    if (!rank) return undefined
    this.#bySpec.delete(key)
    this.#untaken.delete(rank.process)
    rank.listen(events)
    return rank.process
  }

  #killAll(): void {
    for (const each of this.#untaken) each.kill()
    this.#bySpec.clear()
  }
}
