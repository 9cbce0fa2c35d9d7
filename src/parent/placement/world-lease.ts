import { randomUUID } from 'node:crypto'
import type { Machine } from './slots.ts'
import type { Site } from './host.ts'

/** A world's hold on its GPUs, on all its machines. It outlasts a restart of the ranks. */
export class WorldLease {
  readonly #id = randomUUID()
  readonly #asked: Site[] = []
  #granted: Promise<string[][]> | undefined
  #isReleased = false

  /** Resolves to each machine's GPUs. `file` is what other runs are told that they are for. */
  acquire(machines: Machine[], file: string): Promise<string[][]> {
    this.#granted ??= this.#takeInTurn(machines, file)
    return this.#granted
  }

  async isWantedElsewhere(): Promise<boolean> {
    const answers = this.#asked.map((site) =>
      site.ask('isLeaseWanted', this.#id).catch(() => false),
    )
    return (await Promise.all(answers)).includes(true)
  }

  /** Only once the ranks have exited, since that is when their GPU memory is free. */
  release(): void {
    this.#isReleased = true
    // A node that is lost has let go by itself.
    for (const site of this.#asked.splice(0)) site.ask('releaseLease', this.#id).catch(() => {})
  }

  /** Every run takes machines in the same order, so no two can each hold what the other waits for. */
  async #takeInTurn(machines: Machine[], file: string): Promise<string[][]> {
    const granted = new Map<Machine, string[]>()
    for (const machine of machines.toSorted((left, right) =>
      left.site.host < right.site.host ? -1 : 1,
    )) {
      if (this.#isReleased) break
      const { site, placement } = machine
      const candidates = placement.candidates.map(({ uuid }) => `${uuid}`)
      this.#asked.push(site)
      granted.set(
        machine,
        await site.ask('acquireLease', this.#id, { candidates, count: placement.count, file }),
      )
    }
    return machines.map((machine) => granted.get(machine) ?? [])
  }
}
