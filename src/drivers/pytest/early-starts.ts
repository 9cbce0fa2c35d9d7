// Lets ranks begin their next case without waiting for the verdict on the last, where that is certain.
//
// While a case runs, the engine asks the judge whether it would pass if it ended now, and if so writes
// down how far it has read each rank's events and log. A rank that has passed, and has written nothing
// since, accepts the offer of the next case. Once all have accepted, they begin it.

import { closeSync, readSync, writeSync } from 'node:fs'
import type { WorldPlan } from '../../engine/world/world-plan.ts'
import { loadAddon } from '../../shared/addon/load.ts'
import type { ReadPosition } from '../../shared/protocol/process-events.ts'
import type { EarlyStartSetting } from '../../shared/protocol/pytest.ts'

/** While every call has its match, none of these events can change a verdict. */
const HARMLESS = [
  '"type": "partEnded"',
  '"type": "deviceIdle"',
  '"type": "startedEarly"',
  '"stage": "completed"',
]

/** The file holds doubles: two for each rank's position, and then the last offer that each has accepted. */
export class EarlyStarts {
  readonly setting: EarlyStartSetting

  readonly #positions: Float64Array
  readonly #accepted: Float64Array
  #descriptor: number | undefined
  #offers = 0

  /** Ranks on other nodes cannot share the file. Under a debugger or a schedule, time is no concern. */
  static open({ started, isDebugging, mayDelay }: WorldPlan): EarlyStarts | undefined {
    const addon = started[0]?.host.binaries.addon
    if (!addon || isDebugging || mayDelay || started.some(({ host }) => host.isRemote))
      return undefined
    return new EarlyStarts(loadAddon(addon).openMemoryFile('vitest-nccl-starts'), started.length)
  }

  private constructor(descriptor: number, size: number) {
    this.setting = { path: `/proc/${process.pid}/fd/${descriptor}`, harmless: HARMLESS }
    this.#descriptor = descriptor
    this.#positions = new Float64Array(2 * size)
    this.#accepted = new Float64Array(size)
    writeSync(descriptor, new Float64Array(3 * size))
  }

  /** Gives the number of a new offer. */
  offer(): number {
    return ++this.#offers
  }

  noteRead(rank: number, { eventBytes, logBytes }: ReadPosition): void {
    this.#positions.set([eventBytes, logBytes], 2 * rank)
  }

  /** Nothing that has been read so far stands against a pass. */
  approve(): void {
    if (this.#descriptor !== undefined)
      writeSync(this.#descriptor, this.#positions, 0, this.#positions.byteLength, 0)
  }

  /** Whether all ranks have accepted the latest offer. That is settled once each has finished its case. */
  get isAccepted(): boolean {
    if (this.#descriptor === undefined) return false
    readSync(this.#descriptor, this.#accepted, { position: this.#positions.byteLength })
    return this.#accepted.every((number) => number === this.#offers)
  }

  /** Call it once the ranks are gone, since the path may then come to mean another file. */
  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor)
    this.#descriptor = undefined
  }
}
