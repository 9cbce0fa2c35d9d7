import { checkOptions } from '../../../shared/checks.ts'
import type { DType, Transfer } from '../../../shared/protocol/calls.ts'
import { show } from '../../../shared/text.ts'
import { BufferView } from '../buffers/buffer.ts'
import type { Batch } from '../types.ts'
import { checkPeer, type GroupMember, operation, type Plan } from './plan.ts'

interface Leg {
  buffer: BufferView
  transfer: Transfer & { dtype: DType }
}

function checkLeg(
  member: GroupMember,
  direction: Transfer['direction'],
  x: unknown,
  options: unknown,
): Leg {
  const buffer = BufferView.check('x', x)
  const key = direction === 'send' ? 'to' : 'from'
  const peer = checkPeer(key, checkOptions(`${direction}()`, options, [key])[key], member)
  return { buffer, transfer: { direction, peer, count: buffer.length, dtype: buffer.dtype } }
}

function checkSelfTransfers({ rank }: GroupMember, transfers: Transfer[]): void {
  const own = (direction: Transfer['direction']): string =>
    transfers
      .filter((transfer) => transfer.peer === rank && transfer.direction === direction)
      .map(({ count, dtype }) => `${count} × ${dtype}`)
      .join(', ') || 'nothing'
  if (own('send') === own('recv')) return
  throw new RangeError(
    `Rank ${rank} sends ${own('send')} to itself and receives ${own('recv')} from itself. A send to oneself needs its recv in the same batch().`,
  )
}

function planLegs<Result>(
  member: GroupMember,
  kind: 'send' | 'recv' | 'batch',
  legs: Leg[],
  result: Result,
): Plan<Result> {
  const transfers = legs.map(({ transfer }) => transfer)
  checkSelfTransfers(member, transfers)
  const operations = legs.map(({ buffer, transfer: { direction, dtype, count, peer } }) =>
    operation(direction, dtype, count, { input: buffer.placeOf(), output: buffer.placeOf(), peer }),
  )
  return { signature: { kind, transfers }, operations, result }
}

export function planTransfer(
  member: GroupMember,
  direction: Transfer['direction'],
  x: unknown,
  options: unknown,
): Plan<BufferView> {
  const leg = checkLeg(member, direction, x, options)
  return planLegs(member, direction, [leg], leg.buffer)
}

export function planBatch(member: GroupMember, build: unknown): Plan<undefined> {
  if (typeof build !== 'function') {
    throw new TypeError(
      `batch() takes a function, as in batch((b) => { b.send(x, { to: 1 }) }), but got ${show(build)}.`,
    )
  }
  const legs: Leg[] = []
  let isOpen = true
  const add = (direction: Transfer['direction']) => (x: unknown, options: unknown) => {
    if (!isOpen)
      throw new TypeError(`This batch is closed. Call ${direction}() before its function returns.`)
    legs.push(checkLeg(member, direction, x, options))
  }
  const returned = (build as (batch: Batch) => unknown)({ send: add('send'), recv: add('recv') })
  isOpen = false
  if (returned instanceof Promise) {
    returned.catch(() => {})
    throw new TypeError(
      "batch()'s function only lists transfers, and cannot be async. Await batch() itself.",
    )
  }
  for (const { buffer } of legs) BufferView.check('x', buffer)
  return planLegs(member, 'batch', legs, undefined)
}
