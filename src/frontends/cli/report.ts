import { join } from 'node:path'
import { countTests } from '../../engine/report/digest.ts'
import { appendJobSummary } from '../../engine/report/job-summary.ts'
import { mergeReports } from '../../engine/report/merge.ts'
import { readReport } from '../../engine/report/read.ts'
import { writeReport } from '../../engine/report/store.ts'
import { summarize } from '../../engine/report/terminal.ts'
import { resolveSettings } from '../../shared/options/resolve.ts'
import { DEFAULT_OUTPUT_DIR } from '../../shared/options/types.ts'
import type { Command } from './command.ts'

export const report: Command = {
  summary: 'Draw a stored report again, or merge the reports of several shards',
  help: `Usage: vitest-nccl report [report.json | folder]... [--out folder] [--json]

Prints the summary of the reports, merged. With none given it reads the latest run's.
The exit status is 0 whatever the tests' verdicts were.

  --out folder  Write the merged report.json, report.html and any cases.junit.xml there
  --json        Print the merged report, and not its summary`,
  options: { out: { type: 'string' }, json: { type: 'boolean' } },
  takesFiles: true,
  async run({ positionals, values: { out, json } }) {
    const latest = (): string =>
      resolveSettings({}, process.env, process.cwd()).outputDir ?? DEFAULT_OUTPUT_DIR
    const merged = mergeReports((positionals.length > 0 ? positionals : [latest()]).map(readReport))
    if (typeof out === 'string') writeReport(merged, [out])
    const page =
      typeof out === 'string'
        ? `Report: ${join(out, 'report.html')}`
        : 'Add --out <folder> to draw the page.'
    console.log(
      json
        ? JSON.stringify(merged)
        : summarize(merged, [`Tests: ${countTests(merged)}`, page, ...appendJobSummary(merged)]),
    )
    return 0
  },
}
