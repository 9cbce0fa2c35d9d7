const MIB = 1 << 20

/** Vitest keeps every line that it is given, so the pool bounds what it passes on. */
const BYTES_PER_RANK_AND_TEST = 8 * MIB
const BYTES_PER_RUN = 256 * MIB
/** What Vitest spends on keeping one batch of lines, whatever its length. */
const BYTES_PER_BATCH = 256

/** What is left for a whole run, across its files. */
export class RunAllowance {
  bytes = BYTES_PER_RUN
}

/** Labels each line with its rank, and cuts a flood off with a note. */
export class OutputBudget {
  readonly #run: RunAllowance
  readonly #spent = new Map<string, number>()

  constructor(run: RunAllowance) {
    this.#run = run
  }

  /** `text` is whole lines. Returns nothing once this rank's output for this task has been cut. */
  admit(taskId: string, rank: number, text: string): string | undefined {
    const key = `${rank} ${taskId}`
    const spent = this.#spent.get(key) ?? 0
    if (spent === Infinity) return undefined

    const label = `[rank ${rank}] `
    const labelled = `${label}${text.slice(0, -1).replaceAll('\n', `\n${label}`)}\n`
    const room = Math.min(BYTES_PER_RANK_AND_TEST - spent, this.#run.bytes)
    if (labelled.length <= room) {
      this.#spent.set(key, spent + labelled.length)
      this.#run.bytes -= labelled.length + BYTES_PER_BATCH
      return labelled
    }

    const isRunSpent = room === this.#run.bytes
    const kept = labelled.slice(0, room > 0 ? labelled.lastIndexOf('\n', room - 1) + 1 : 0)
    const bound = isRunSpent
      ? `${BYTES_PER_RUN / MIB} MiB for a whole run`
      : `${BYTES_PER_RANK_AND_TEST / MIB} MiB for each rank and test`
    this.#spent.set(key, Infinity)
    this.#run.bytes -= kept.length
    return `${kept}${label}(Further output is cut: the limit is ${bound}.)\n`
  }
}
