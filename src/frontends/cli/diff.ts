import { type Diff, diffReports, type VerdictChange } from '../../engine/report/diff.ts'
import { titleOf } from '../../engine/report/digest.ts'
import { readReport } from '../../engine/report/read.ts'
import { UsageError } from '../../shared/options/command.ts'
import { indent, indentedTable, plural, printable } from '../../shared/text.ts'
import type { Command } from './command.ts'

const TESTS_SHOWN = 50

function describeTest(change: VerdictChange): string {
  const title = titleOf(change).replaceAll('\n', ' ') || 'the run'
  return `${change.good} → ${change.bad}  ${title}${change.error ? `\n    ${change.error}` : ''}`
}

function describeCauses(causes: Diff['causes']): string[] {
  const failures = causes.reduce((total, { count }) => total + count, 0)
  const lines = causes
    .slice(0, TESTS_SHOWN)
    .map(({ count, kind, headline }) => `${count} × ${kind}: ${headline}`)
  // A lone failure's error is already in the list of verdicts.
  return failures > 1
    ? [
        `${failures} new failures, with ${plural(causes.length, 'cause')}:\n${indent(lines.join('\n'))}`,
      ]
    : []
}

function describe({ tests, causes, changes }: Diff): string {
  const rest = tests.length - TESTS_SHOWN
  const verdicts = [
    ...tests.slice(0, TESTS_SHOWN).map(describeTest),
    ...(rest > 0 ? [`and ${rest} more, which --json lists`] : []),
  ]
  const facts = indentedTable(changes.map(({ fact, good, bad }) => [fact, `${good} → ${bad}`]))
  return [
    tests.length > 0
      ? `${plural(tests.length, 'verdict')} changed:\n${indent(verdicts.join('\n'))}`
      : 'No verdict changed.',
    ...describeCauses(causes),
    changes.length > 0
      ? `What else changed:\n${facts}`
      : 'Nothing else that the reports record has changed.',
  ].join('\n')
}

export const diff: Command = {
  summary: 'Show the verdicts that changed between two reports, and what else did',
  help: `Usage: vitest-nccl diff good.json bad.json [--json]

Lists the tests whose verdict changed, the causes of the new failures, and the changes in library,
driver, GPU, transports, capabilities, backend types, variables and commit.
The exit status is 0 whatever it finds.

  --json  Print { tests, causes, changes }`,
  options: { json: { type: 'boolean' } },
  takesFiles: true,
  async run({ positionals: [good, bad, ...extra], values }) {
    if (!good || !bad || extra.length > 0) throw new UsageError('diff takes two reports.')
    const found = diffReports(readReport(good), readReport(bad))
    console.log(values.json ? JSON.stringify(found, undefined, 2) : printable(describe(found)))
    return 0
  },
}
