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

/** `text` is whole lines. */
export function labelLines(text: string, source: number | string): string {
  const label = typeof source === 'number' ? `[rank ${source}] ` : `[${source}] `
  return `${label}${text.slice(0, -1).replaceAll('\n', () => `\n${label}`)}\n`
}

/** The lines at the start of `text` that fit in `room` once they are labelled. */
function linesThatFit(
  text: string,
  source: number | string,
  room: number,
): { kept: string; size: number } {
  const labelSize = labelLines('\n', source).length - 1
  let [end, size] = [0, 0]
  while (end < text.length) {
    const next = text.indexOf('\n', end) + 1 || text.length
    if (size + labelSize + next - end > room) break
    size += labelSize + next - end
    end = next
  }
  return { kept: text.slice(0, end), size }
}

/** Cuts a flood of output off, with a note. */
export class OutputBudget {
  readonly #run: RunAllowance
  readonly #spent = new Map<string, number>()

  constructor(run: RunAllowance) {
    this.#run = run
  }

  /** `text` is whole lines. Returns nothing once this rank's output for this task has been cut. */
  admit(taskId: string, source: number | string, text: string): string | undefined {
    const key = `${source} ${taskId}`
    const spent = this.#spent.get(key) ?? 0
    if (spent === Infinity) return undefined

    const room = Math.min(BYTES_PER_RANK_AND_TEST - spent, this.#run.bytes)
    const { kept, size } = linesThatFit(text, source, room)
    if (kept.length === text.length) {
      this.#spent.set(key, spent + size)
      this.#run.bytes -= size + BYTES_PER_BATCH
      return text
    }

    const isRunSpent = room === this.#run.bytes

    const bound = isRunSpent
      ? `${BYTES_PER_RUN / MIB} MiB for a whole run`
      : `${BYTES_PER_RANK_AND_TEST / MIB} MiB for each rank and test`
    this.#spent.set(key, Infinity)
    this.#run.bytes -= size
    return `${kept}(Further output is cut: the limit is ${bound}.)\n`
  }
}
