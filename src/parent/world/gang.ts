import pTimeout from 'p-timeout'
import type { Ending, ProcessSpec, RankProcess, Stream } from '../../shared/process/process-tree.ts'
import type { Host } from '../placement/host.ts'

/** A process that SIGKILL has not ended by then is stuck in the kernel. */
const KILL_TIMEOUT_MS = 20_000

export interface GangEvents {
  onMessage(rank: number, message: unknown): void
  onLines(rank: number, stream: Stream, text: string): void
  onEnded(rank: number, ending: Ending): void
}

/** A world's processes, which start together and are killed together. */
export class Gang {
  readonly processes: RankProcess[]
  readonly #killTimeoutMs: number

  constructor(members: { host: Host; spec: ProcessSpec }[], events: GangEvents) {
    this.#killTimeoutMs = KILL_TIMEOUT_MS + Math.max(...members.map(({ host }) => host.patienceMs))
    this.processes = members.map(({ host, spec }, rank) => {
      const tree = host.spawn(spec, {
        onMessage: (message) => events.onMessage(rank, message),
        onLines: (stream, text) => events.onLines(rank, stream, text),
      })
      void tree.ended.then((ending) => events.onEnded(rank, ending))
      return tree
    })
  }

  async drainOutput(): Promise<void> {
    await Promise.all(this.processes.map((tree) => tree.drainOutput()))
  }

  /** Resolves when all are gone, to the ranks that SIGKILL could not end. */
  async kill(): Promise<number[]> {
    const unkillable = await Promise.all(
      this.processes.map((tree, rank) => {
        tree.kill()
        const fallback = (): number[] => {
          tree.abandon()
          return [rank]
        }
        return pTimeout(
          tree.ended.then((): number[] => []),
          { milliseconds: this.#killTimeoutMs, fallback },
        )
      }),
    )
    return unkillable.flat()
  }
}
