// What the views say of cases that ran side by side.

import { indent, plural } from '../../shared/text.ts'
import { titleOf } from './digest.ts'
import type { Report, ReportedTest } from './types.ts'

const CASES_SHOWN = 20

export function describeRunAlone({ ranAgainAlone, state }: ReportedTest): string {
  const outcome = state === 'fail' ? 'failed' : state === 'pass' ? 'passed' : 'skipped'
  return `ran out of ${ranAgainAlone} beside other cases, and ${outcome} alone`
}

export function describeWorkers({ worlds, tests }: Report): string[] {
  const all = worlds.flatMap(({ workers }) => workers ?? [])
  const count = Math.max(0, ...all.map((each) => each.count))
  const sharing = all.some(({ sharesGpus }) => sharesGpus) ? ', and shared GPUs' : ''
  const again = tests.filter(({ ranAgainAlone }) => ranAgainAlone)
  const lines = [
    ...again.slice(0, CASES_SHOWN).map((test) => `${titleOf(test)} ${describeRunAlone(test)}`),
    ...(again.length > CASES_SHOWN ? [`and ${again.length - CASES_SHOWN} more`] : []),
  ]
  return [
    ...(count > 1 ? [`${count} workers ran cases at once${sharing}`] : []),
    ...(again.length > 0
      ? [`${plural(again.length, 'case')} ran a second time:\n${indent(lines.join('\n'))}`]
      : []),
  ]
}
