import type { Overrides } from '../../../shared/options/overrides.ts'
import { printable } from '../../../shared/text.ts'
import type { FailedTask } from '../rerun/batches.ts'
import {
  findRecurrence,
  type Recurrence,
  rerun,
  type Rerun,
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
  #count = 0

  constructor(request: Omit<Rerun, 'overrides'>) {
    this.#request = request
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
    console.error(printable(`Run ${++this.#count}, ${label}: ${tally.join(', ')}`))
    return result
  }
}
