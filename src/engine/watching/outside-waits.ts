// Waits that are no calls: for a store's key, a file lock, or a pool's next task.

import type { OutsideWait } from '../../shared/protocol/python.ts'
import { show } from '../../shared/text.ts'
import type { Position } from '../verdicts/blame.ts'
import type { RunningProgram } from './stacks.ts'
import { isIdleWorker } from './threads.ts'

export function outsideWaitOf(running: RunningProgram | undefined): OutsideWait | undefined {
  return running?.processes.flatMap(({ wait }) => (wait && wait.type !== 'children' ? wait : []))[0]
}

export function hasIdleWorker(running: RunningProgram | undefined): boolean {
  return isIdleWorker(running?.processes[0]?.python?.main ?? [])
}

/** What this one of `all` waits for. Any rank that does not wait in the store itself might set a key. */
export function describeOutsideWait(
  own: RunningProgram,
  all: RunningProgram[],
  ranks: number[],
): Position['outside'] {
  const wait = outsideWaitOf(own)
  if (hasIdleWorker(own))
    return { text: 'has finished its task, and its pool has given it no other', awaited: [] }
  if (wait?.type === 'store') {
    const isInStore = (rank: number): boolean =>
      outsideWaitOf(all.find(({ who }) => who === rank))?.type === 'store'
    const keys = `${wait.keys.length > 1 ? 'keys' : 'key'} ${wait.keys.map(show).join(', ')}`
    return {
      text: `waiting for the ${keys} in the store`,
      awaited: ranks.filter((rank) => !isInStore(rank)),
    }
  }
  if (wait?.type !== 'lock') return undefined
  const { who } =
    all.find(({ processes }) => processes.some(({ pid }) => pid === wait.holder)) ?? {}
  const holder = typeof who === 'number' ? `rank ${who} (pid ${wait.holder})` : `pid ${wait.holder}`
  return {
    text: `waiting for the lock on ${wait.path.replace(`${process.cwd()}/`, '')}${wait.holder ? `, which ${holder} holds` : ''}`,
    awaited: typeof who === 'number' ? [who] : [],
  }
}
