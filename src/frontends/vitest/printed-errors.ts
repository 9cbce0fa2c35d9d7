import { format, stripVTControlCharacters } from 'node:util'
import type { Vitest } from 'vitest/node'
import { reportError } from '../../engine/report/entries.ts'
import type { ReportedError } from '../../engine/report/types.ts'

const KEPT = 20

export function reportThrown(thrown: unknown): ReportedError {
  if (!(thrown instanceof Error)) return reportError({ name: 'Error', message: format(thrown) })
  const { name, message, stack } = thrown
  return reportError({ name, message, stack })
}

/**
 * What Vitest prints as errors. It tells no reporter why a run fails outside its tests, as in a
 * global teardown or on a coverage threshold, so its logger is the only source of the reason.
 */
export class PrintedErrors {
  #thrown: unknown[] = []
  #lines: string[] = []

  constructor({ logger }: Vitest) {
    const [error, printError] = [logger.error.bind(logger), logger.printError.bind(logger)]
    logger.error = (...values: unknown[]) => {
      for (const value of values) if (value instanceof Error) this.add(value)
      const line = stripVTControlCharacters(format(...values)).trim()
      if (line) this.#lines = [...this.#lines, line].slice(-KEPT)
      error(...values)
    }
    logger.printError = (thrown, options) => {
      this.add(thrown)
      return printError(thrown, options)
    }
  }

  add(thrown: unknown): void {
    this.#thrown = [...this.#thrown, thrown].slice(-KEPT)
  }

  /** Those since the last call to `forget`. */
  get errors(): ReportedError[] {
    if (this.#thrown.length > 0) return this.#thrown.map(reportThrown)
    return this.#lines.length > 0 ? [reportThrown(this.#lines.join('\n'))] : []
  }

  forget(): void {
    this.#thrown = []
    this.#lines = []
  }
}
