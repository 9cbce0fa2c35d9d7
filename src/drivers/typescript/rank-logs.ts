import { join } from 'node:path'
import { FORWARD_EVERY_MS, NcclLogTap } from '../../shared/process/nccl-log-tap.ts'
import type { LibraryRequest } from '../../shared/protocol/messages/backend.ts'

/** Each rank's NCCL log. It is followed from the parent, so a crash loses no line. */
export class RankLogs {
  readonly #folder: string | undefined
  readonly #users: NodeJS.ProcessEnv[]
  readonly #print: (rank: number, text: string) => void
  readonly #begun = new Set<string>()
  readonly #taps: NcclLogTap[] = []
  #timer: NodeJS.Timeout | undefined

  constructor(
    folder: string | undefined,
    users: NodeJS.ProcessEnv[],
    print: (rank: number, text: string) => void,
  ) {
    this.#folder = folder
    this.#users = users
    this.#print = print
  }

  /** The variables under which this rank should load NCCL. INIT has the transports. */
  captureNccl(rank: number): LibraryRequest['logging'] {
    if (!this.#folder) return undefined
    const path = join(this.#folder, `rank-${rank}.nccl.log`)
    const tap = new NcclLogTap(
      this.#users[rank] ?? {},
      (text) => this.#print(rank, text),
      this.#begun,
    )
    if (tap.isWanted) {
      tap.follow(path)
      this.#taps.push(tap)
      this.#timer ??= setInterval(() => this.forward(), FORWARD_EVERY_MS).unref()
    }
    return tap.variables(path.replaceAll('%', '%%'), ['INIT'])
  }

  forward(): void {
    for (const tap of this.#taps) tap.forward()
  }

  close(): void {
    clearInterval(this.#timer)
    for (const tap of this.#taps.splice(0)) tap.close()
  }
}
