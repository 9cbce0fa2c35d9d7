import { resolve } from 'node:path'
import { describeSnapshot } from '../../engine/report/snapshot-text.ts'
import { askStatus, findRunFolders, type RunStatus } from '../../engine/report/status.ts'
import { UsageError } from '../../shared/options/command.ts'
import { readVariables } from '../../shared/options/resolve.ts'
import { printable } from '../../shared/text.ts'
import type { Command } from './command.ts'

function describe({ folder, pid, running }: RunStatus): string {
  const tests = running.map((each) => describeSnapshot(each, 'has been running', each.snapshot))
  const idle = 'No test is running at this moment. It may be starting, or waiting for GPUs.'
  return [`The run in ${folder} (pid ${pid}):`, ...(tests.length > 0 ? tests : [idle])].join('\n\n')
}

export const status: Command = {
  summary: 'Show where every rank of a running job stands',
  help: `Usage: vitest-nccl status [folder] [--json]

Shows each test that is running and for how long, who waits for whom, and each rank's pid, node, call
and stack. It does not disturb the run. The folder is the project's, or its outputDir, and by default
the current one. Only the user who started a run can ask it, on the machine where they did so.
The exit status is 1 if no run answered.

  --json  Print the same as JSON`,
  options: { json: { type: 'boolean' } },
  takesFiles: true,
  async run({ positionals: [given, ...extra], values }) {
    if (extra.length > 0) throw new UsageError('status takes one folder.')
    const folder = given ?? readVariables(process.env).outputDir ?? '.'
    const answers = await Promise.all(findRunFolders(folder).map(askStatus))
    const runs = answers.filter((each) => typeof each === 'object')
    const refusals = answers.filter((each) => typeof each === 'string')
    if (runs.length + refusals.length === 0)
      refusals.push(
        `No run is going in ${resolve(folder)}. Pass the folder in which it was started, or its outputDir.`,
      )
    if (refusals.length > 0) console.error(printable(refusals.join('\n')))
    if (values.json) console.log(JSON.stringify({ runs }, undefined, 2))
    else if (runs.length > 0) console.log(printable(runs.map(describe).join('\n\n')))
    return runs.length > 0 ? 0 : 1
  },
}
