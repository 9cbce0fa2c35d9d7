import { identify } from '../../../engine/report/digest.ts'
import type { Target } from '../../../engine/report/reproduce.ts'
import type { Overrides } from '../../../shared/options/overrides.ts'
import { printable } from '../../../shared/text.ts'
import type { FailedTask } from '../rerun/batches.ts'
import {
  findRecurrence,
  type Recurrence,
  type Rerun,
  rerun,
  type RerunResult,
} from '../rerun/rerun.ts'

/** The same set-up has given both verdicts, so no comparison of set-ups can be believed. */
export class Flakiness extends Error {
  constructor(label: string, recurrences: Recurrence[]) {
    const failures = recurrences.filter((each) => each === 'fail').length
    super(`It failed ${failures} of ${recurrences.length} runs ${label}.`)
  }
}

/** Runs a batch under different set-ups. Its failures share each run, and no run is made twice. */
export class Trials {
  readonly #request: Omit<Rerun, 'overrides'>
  readonly #results = new Map<string, RerunResult[]>()
  readonly #afterEarlier = new Map<string, Trials>()
  readonly #count: { runs: number }

  constructor(request: Omit<Rerun, 'overrides'>, count = { runs: 0 }) {
    this.#request = request
    this.#count = count
  }

  /** For one failure, with these tests run before it. Its runs count on from these. */
  after(earlier: Target[], failure: FailedTask): Trials {
    const key = JSON.stringify([earlier, identify(failure)])
    const trials =
      this.#afterEarlier.get(key) ??
      new Trials({ ...this.#request, failures: [failure], earlier }, this.#count)
    this.#afterEarlier.set(key, trials)
    return trials
  }

  resultsOf(overrides: Overrides): RerunResult[] {
    const key = JSON.stringify(overrides)
    const results = this.#results.get(key) ?? []
    this.#results.set(key, results)
    return results
  }

  /** What becomes of a failure in at least `times` runs. `label` follows "runs" in a sentence. */
  async observe(
    failure: FailedTask,
    overrides: Overrides,
    label: string,
    times: number,
  ): Promise<Recurrence> {
    const results = this.resultsOf(overrides)
    for (;;) {
      const recurrences = results.map((result) => findRecurrence(failure, result))
      if (recurrences.includes('pass') && recurrences.includes('fail'))
        throw new Flakiness(label, recurrences)
      const unclear = recurrences.find((each) => typeof each === 'object')
      if (unclear) return unclear
      if (recurrences[0] && results.length >= times) return recurrences[0]
      results.push(await this.#run(overrides, label))
    }
  }

  async #run(overrides: Overrides, label: string): Promise<RerunResult> {
    const result = await rerun({ ...this.#request, overrides })
    const recurrences = this.#request.failures.map((failure) => findRecurrence(failure, result))
    const words = recurrences.map((each) =>
      typeof each === 'string' ? `${each}ed` : 'did not run',
    )
    const tally = [...new Set(words)].map(
      (word) => `${words.filter((each) => each === word).length} ${word}`,
    )
    console.error(printable(`Run ${++this.#count.runs}, ${label}: ${tally.join(', ')}`))
    return result
  }
}
