import timers from 'node:timers'

// Taken before any test can fake them.
export const { setImmediate, setTimeout, clearTimeout } = timers

export function nextTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve))
}
