// What the findings of `sanitize` mean for a verdict. Only a buffer in flight fails a test.

import { resolve } from 'node:path'
import type { BufferEvent, CallPlace } from '../../shared/protocol/sanitizer.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'
import { ascending, groupBy, ranksOf } from '../../shared/ranks.ts'
import type { DataChecks } from '../watching/data-checks.ts'
import { kindOfOperator } from '../watching/operators.ts'
import type { WatchedState } from '../watching/state.ts'

function listChecks({ ownRanks, jobs }: WatchedState): DataChecks[] {
  return (ownRanks ? [ownRanks] : jobs.map(({ evidence }) => evidence)).flatMap(
    ({ data, checksCalls }) => (checksCalls ? data : []),
  )
}

function describeCallAt({ operator, site }: CallPlace): string {
  return `${kindOfOperator(operator)} at ${site}`
}

function describeTouch({ call, by, isByCall, isOutput, isWrite }: BufferEvent): string {
  const part = isOutput ? 'output' : 'input'
  const user = isByCall ? describeCallAt(by) : `${by.operator} at ${by.site}`
  return `${user} ${isWrite ? 'wrote to' : 'read'} the ${part} of the asynchronous ${describeCallAt(call)}, before anything had waited for that call.\nThe result depends on which comes first. Call wait() on the call's Work before that line.`
}

/** A rank's first is enough, since the others may follow from it. */
export function blameTouches(state: WatchedState): Fault[] {
  const firsts = listChecks(state).flatMap(({ touches }) =>
    groupBy(touches, ({ rank }) => rank).map(([first]) => first),
  )
  return groupBy(firsts, describeTouch).map((alike) => {
    const [name, message, place] = [
      'BufferInFlightError',
      describeTouch(alike[0]),
      alike[0].by.site,
    ]
    const frame = /:\d+$/.test(place) ? `\n    at ${resolve(state.setting.root, place)}:1` : ''
    return {
      kind: 'error',
      ranks: ascending([...new Set(ranksOf(alike))]),
      error: { name, message, stack: `${name}: ${message}${frame}` },
      origin: { place },
    }
  })
}

/** Loss scaling makes such values on purpose, so they only explain a failure. */
export function describeNonFinite(state: WatchedState): string[] {
  return listChecks(state)
    .flatMap(({ nonFinite }) => [...nonFinite.values()])
    .sort((left, right) => left.atMs - right.atMs)
    .map(
      ({ rank, value, call, count }) =>
        `Rank ${rank} was the first to put ${value} into a call: ${describeCallAt(call)}, in its call number ${count} at that line.`,
    )
}

/** Local SGD drifts on purpose, so these are warnings. */
export function describeDrifts(state: WatchedState): string[] {
  return listChecks(state)
    .flatMap(({ drifts }) => [...drifts.values()])
    .map(
      ({ parameter, ranks, step, site }) =>
        `Replicas have drifted: ${parameter} differs between ranks ${ranks.join(' and ')} after step ${step} of the optimizer, at ${site}.`,
    )
}
