import { groupBy } from '../../shared/ranks.ts'
import { firstLine, indent, indentedTable, plural, printable } from '../../shared/text.ts'
import { type CauseGroup, describeOddGroups, failuresIn, groupByCause } from './causes.ts'
import {
  describeDeselected,
  describeNotRun,
  describeWhySkipped,
  describeWorlds,
  findGivenUp,
  STATUS_NOTES,
  titleOf,
} from './digest.ts'
import { drawGrids, type Grid } from './grid.ts'
import { describeCases, describePrograms } from './programs.ts'
import { describeRaces, suggestModes } from './races.ts'
import { describeSnapshot } from './snapshot-text.ts'
import type { Report } from './types.ts'
import { describeWorkers } from './workers.ts'

const CAUSES_SHOWN = 8
const TESTS_SHOWN = 3
const LONGEST_HEADLINE = 240

function describeCause({ kind, headline, failures }: CauseGroup): string {
  const rest = failures.length - TESTS_SHOWN
  const details = [
    ...describeOddGroups(failures),
    ...failures.slice(0, TESTS_SHOWN).map((failure) => titleOf(failure).replaceAll('\n', ' ')),
    ...(rest > 0 ? [`and ${rest} more`] : []),
    ...(failures[0].reproduce ? [`Reproduce: ${failures[0].reproduce}`] : []),
  ]
  return `${failures.length} × ${kind}: ${headline.slice(0, LONGEST_HEADLINE)}\n${indent(details.filter(Boolean).join('\n'))}`
}

function describeGrid({ title, columns, rows }: Grid): string {
  const table = [
    ['', ...columns],
    ...rows.map(({ label, cells }) => [label, ...cells.map(({ lines }) => lines.join('; '))]),
  ]
  return `${title}:\n${indentedTable(table)}`
}

/** The commonest reasons. A test with none was skipped as written, or by a filter. */
function describeSkips(report: Report): string[] {
  const givenUp = findGivenUp(report)
  const reasons = report.tests.flatMap((test) =>
    test.state === 'skip' && test.note && !givenUp.has(test)
      ? firstLine(test.note).slice(0, LONGEST_HEADLINE)
      : [],
  )
  const groups = groupBy(reasons, String).sort((left, right) => right.length - left.length)
  const rest = groups.slice(CAUSES_SHOWN)
  return [
    ...groups
      .slice(0, CAUSES_SHOWN)
      .map((group) => `${plural(group.length, 'test')} ${describeWhySkipped(group[0])}`),
    ...(rest.length > 0
      ? [`${plural(rest.flat().length, 'test')} skipped for ${plural(rest.length, 'other reason')}`]
      : []),
  ]
}

function describeFlakes({ tests }: Report): string[] {
  const flaky = tests.filter(({ state, errors }) => state === 'pass' && errors.length > 0)
  const rest = flaky.length - TESTS_SHOWN
  const names = [
    ...flaky.slice(0, TESTS_SHOWN).map(titleOf),
    ...(rest > 0 ? [`and ${rest} more`] : []),
  ]
  return flaky.length > 0
    ? [`${plural(flaky.length, 'test')} passed only on a retry:\n${indent(names.join('\n'))}`]
    : []
}

/** The backend and its versions, then warnings, then the failures grouped by cause. */
export function summarize(report: Report, extraLines: string[] = []): string {
  const causes = groupByCause(failuresIn(report))
  const failures = causes.reduce((total, group) => total + group.failures.length, 0)
  const hidden = causes.length - CAUSES_SHOWN
  const entries = [
    ...describeWorlds(report.worlds),
    ...describePrograms(report),
    ...describeWorkers(report),
    ...describeRaces(report),
    ...report.warnings.map((warning) => `Warning: ${warning}`),
    ...describeFlakes(report),
    ...describeSkips(report),
    ...describeDeselected(report),
    ...describeNotRun(report),
    ...drawGrids(report).map(describeGrid),
    ...describeCases(report),
    ...(failures > 0
      ? [
          `${plural(failures, 'failure')}, with ${plural(causes.length, 'cause')}:\n${indent(causes.slice(0, CAUSES_SHOWN).map(describeCause).join('\n'))}`,
        ]
      : []),
    ...(hidden > 0 ? [`The report has the other ${plural(hidden, 'cause')}.`] : []),
    ...suggestModes(report),
    ...(STATUS_NOTES[report.status] ? [STATUS_NOTES[report.status]] : []),
    ...(report.unfinished ?? []).flatMap((each) =>
      each.snapshot ? describeSnapshot(each, 'had been running', each.snapshot) : [],
    ),
    ...extraLines,
  ]
  return printable(entries.map((entry) => `[nccl] ${entry}`).join('\n'))
}
