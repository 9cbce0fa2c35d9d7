// Vitest answers SIGINT and SIGTERM with process.exit a millisecond later, and offers no hook before that.

import { constants } from 'node:os'
import { Interruptions } from '../interruptions.ts'
import { SIGNALLED } from '../process.ts'

/** After either signal, the exit waits for `work`, unless a second signal comes. Returns the function that ends this. */
export function delayExitOnSignal(work: () => Promise<void>): () => void {
  const exit = process.exit.bind(process)
  const leave = (signal: NodeJS.Signals): never => {
    process.exit = exit
    return exit(SIGNALLED + constants.signals[signal])
  }
  const interruptions = new Interruptions(['SIGINT', 'SIGTERM'], {
    onFirst: (signal) => {
      process.exit = (() => {}) as typeof exit
      void work().finally(() => leave(signal))
    },
    onSecond: leave,
  })
  return () => interruptions.close()
}
