// What the summary says of `races` and `sanitize`.

import type { RaceFinding } from '../../shared/protocol/verdicts.ts'
import { plural } from '../../shared/text.ts'
import { worldOf } from './circumstances.ts'
import type { Report } from './types.ts'

/** The words of PyTorch's, NumPy's and our own comparisons of values. */
const COMPARISON =
  /(Tensor-likes|Scalars|Arrays) are not|Not equal to tolerance|\ballclose\b|\btensor\(| elements (is|are) wrong/

export function describeRaces({ tests }: Report): string[] {
  const findings = tests.flatMap(({ race }) => race ?? [])
  const searched = findings.filter(({ schedules }) => schedules > 0)
  const races = findings.filter(({ isRace }) => isRace).length
  const most = Math.max(...searched.map(({ schedules }) => schedules))
  const undelayed = findings.length - searched.length
  return [
    ...(searched.length > 0
      ? [
          `${plural(searched.length, 'test')} ran under ${searched.some(({ schedules }) => schedules < most) ? 'up to ' : ''}${plural(most, 'schedule')} of delays, which showed ${races > 0 ? plural(races, 'race') : 'no race'}`,
        ]
      : []),
    ...(undelayed > 0
      ? [
          `${plural(undelayed, 'test')} could not be checked for races: a program's ranks are delayed only at their calls through PyTorch, and its streams only under a shared CUDA runtime`,
        ]
      : []),
  ]
}

/** For a run that used neither, and in which several ranks got wrong values. */
export function suggestModes(report: Report): string[] {
  const { setup } =
    report.tests
      .filter(
        ({ state, ranks, errors }) =>
          state === 'fail' && ranks.length > 1 && COMPARISON.test(errors[0]?.message ?? ''),
      )
      .map(({ world }) => worldOf(report, world))[0] ?? {}
  if (!setup || setup.races || setup.sanitize) return []
  const [races, sanitize] = setup.command
    ? ['races 4', 'sanitize'].map((flag) => `--${setup.command?.program ? '' : 'nccl-'}${flag}`)
    : ['VITEST_NCCL_RACES=4', 'VITEST_NCCL_SANITIZE=true']
  const ofData =
    setup.pytest || setup.command
      ? ` ${sanitize} looks for a missing wait(), the first NaN and replicas that drift.`
      : ''
  return [
    `Some values were wrong. If they are right in other runs, ${races} looks for a race.${ofData}`,
  ]
}

/** For one test, on the page. */
export function describeSearch({ schedules, failedUnder, isRace }: RaceFinding): string {
  if (isRace) return `It has a race, which shows with ${failedUnder}`
  if (failedUnder) return `It failed once, with ${failedUnder}`
  return schedules > 0
    ? `It ran under ${plural(schedules, 'schedule')} of delays`
    : 'No delay could be applied to it'
}
