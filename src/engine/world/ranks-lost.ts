import type { Ending } from '../../shared/protocol/programs.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'
import { ranksOf } from '../../shared/ranks.ts'
import type { Host } from '../placement/host.ts'

/** The ranks cannot go on, and are to be killed. Deaths are added to `faults` once all are gone. */
export class RanksLostError extends Error {
  readonly faults: Fault[]
  /** Fresh ranks would do no better. */
  readonly isFinal: boolean

  constructor(faults: Fault[] = [], { isFinal = false } = {}) {
    super('The ranks were lost.')
    this.faults = faults
    this.isFinal = isFinal
  }
}

export function setupFault(message: string, ranks: number[] = []): Fault {
  return { kind: 'setup', ranks, error: { name: 'WorldStartError', message } }
}

export function blameLostNode(deaths: ReadonlyMap<number, Ending>): Fault[] {
  const lost = [...deaths].flatMap(([rank, ending]) =>
    ending.how === 'lost' ? { rank, ...ending } : [],
  )
  const [first] = lost.sort((left, right) => left.rank - right.rank)
  const ranks = ranksOf(lost.filter(({ wasOnThatNode }) => wasOnThatNode))
  return first
    ? [{ kind: 'crash', ranks, error: { name: 'NodeLostError', message: first.reason } }]
    : []
}

export function blameUnkillable(ranks: number[]): Fault[] {
  const message =
    'SIGKILL did not end the process. It is stuck in the kernel, which usually means a driver fault: see dmesg.'
  return ranks.length > 0
    ? [{ kind: 'timeout', ranks, error: { name: 'TimeoutError', message } }]
    : []
}

/** Such as "in the test, on node-2". `step` is what the rank was in, if anything. */
export function describeWhen(step: string | undefined, host: Host | undefined): string {
  return `${step ? `in ${step}` : 'while it waited for the other ranks'}${host?.isRemote ? `, on ${host.name}` : ''}`
}

/** The first line of a timeout outside any test. `label` follows "in". */
export function describeOverdue(
  label: string,
  timeoutMs: number,
  plan: { startTimeoutMs: number },
): string {
  const cure = timeoutMs === plan.startTimeoutMs ? ' If it is only slow, raise startTimeout.' : ''
  return `Timed out after ${timeoutMs}ms in ${label}.${cure}`
}
