import { randomUUID } from 'node:crypto'
import type { Host } from './host.ts'
import type { Machine } from './slots.ts'

/** A world's hold on its GPUs, on all its machines. It outlasts a restart of the ranks. */
export class WorldLease {
  readonly #id = randomUUID()
  readonly #asked: Host[] = []
  #granted: Promise<string[][]> | undefined
  #holders = 1

  get isReleased(): boolean {
    return this.#holders <= 0
  }

  /** For another world of this run, on the same GPUs. They are free once each has released them. */
  share(): this {
    this.#holders++
    return this
  }

  /** Resolves to each machine's GPUs. `file` is what other runs are told that they are for. */
  acquire(machines: Machine[], file: string): Promise<string[][]> {
    this.#granted ??= this.#takeInTurn(machines, file)
    return this.#granted
  }

  async isWantedElsewhere(): Promise<boolean> {
    const answers = this.#asked.map((host) =>
      host.ask('isLeaseWanted', this.#id).catch(() => false),
    )
    return (await Promise.all(answers)).includes(true)
  }

  /** Only once the ranks have exited, since that is when their GPU memory is free. */
  release(): void {
    if (--this.#holders > 0) return
    // A node that is lost has let go by itself.
    for (const host of this.#asked.splice(0)) host.ask('releaseLease', this.#id).catch(() => {})
  }

  /** Every run takes machines in the same order, so no two can each hold what the other waits for. */
  async #takeInTurn(machines: Machine[], file: string): Promise<string[][]> {
    const granted = new Map<Machine, string[]>()
    for (const machine of machines.toSorted((left, right) =>
      left.host.hostname < right.host.hostname ? -1 : 1,
    )) {
      if (this.isReleased) break
      const { host, assignment } = machine
      const candidates = assignment.candidates.map(({ uuid }) => `${uuid}`)
      this.#asked.push(host)
      granted.set(
        machine,
        await host.ask('acquireLease', this.#id, { candidates, count: assignment.count, file }),
      )
    }
    return machines.map((machine) => granted.get(machine) ?? [])
  }
}
