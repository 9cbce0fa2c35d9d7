import { titleOf } from '../../engine/report/digest.ts'
import { readReport } from '../../engine/report/read.ts'
import { readFlag, UsageError } from '../../shared/options/command.ts'
import { indent, plural, printable } from '../../shared/text.ts'
import { type Command, textOf } from './command.ts'
import { findBatches } from './rerun/batches.ts'
import { readChoices, readLocation, RERUN_HELP, RERUN_OPTIONS } from './rerun/flags.ts'
import { describeDifferences, replicate } from './rerun/replica.ts'
import { findRecurrence, type Recurrence, rerun } from './rerun/rerun.ts'
import { surveyThisMachine } from './rerun/this-machine.ts'

const CHOICES = {
  backend: 'backend',
  library: 'library',
  sharing: 'sharing',
  'world-size': 'worldSize',
  seed: 'seed',
} as const

function describeRecurrences(results: { title: string; recurrence: Recurrence }[]): string {
  const others = results.flatMap(({ title, recurrence }) =>
    recurrence === 'fail'
      ? []
      : `${title}: ${recurrence === 'pass' ? 'it passed' : recurrence.unclear}`,
  )
  const heading = `Reproduced ${results.length - others.length} of ${plural(results.length, 'failure')}.`
  return printable([heading, ...others.map(indent)].join('\n'))
}

export const repro: Command = {
  summary: "Run a report's failures again in this checkout",
  help: `Usage: vitest-nccl repro report.json [options]

Says how this machine differs from the report's, then runs the failures with the report's project,
lane, world size, backend, sharing, library, variables and seeds. Without --trust, nothing in the report
is executed. The exit status is 0 only if they all pass now.

${RERUN_HELP}
  --debug-rank n   As the option debugRank. VITEST_NCCL_WRAP can name a debugger for it
  --library path   These four beat the report, as do their variables
  --world-size n
  --sharing mode
  --seed s`,
  options: {
    ...RERUN_OPTIONS,
    ...Object.fromEntries(
      ['debug-rank', ...Object.keys(CHOICES)].map((flag) => [flag, { type: 'string' }]),
    ),
  },
  takesFiles: true,
  async run({ positionals: [path, ...extra], values }) {
    if (!path || extra.length > 0) throw new UsageError('repro takes one report.')
    const chosen = readChoices(values, CHOICES)
    const debugRank = textOf(values['debug-rank'])
    const env = debugRank
      ? { VITEST_NCCL_DEBUG_RANK: `${readFlag('debug-rank', 'debugRank', debugRank)}` }
      : {}
    const permissions = { isTrusted: values.trust === true, libraries: [] }
    const report = readReport(path)
    const batches = findBatches(report, textOf(values.test), readLocation(values))
    if (batches.length === 0) {
      console.log(`The report has no failures. Its status is '${report.status}'.`)
      return 0
    }

    const results: { title: string; recurrence: Recurrence }[] = []
    let hasFailed = false
    let said = ''
    for (const [index, batch] of batches.entries()) {
      const here = await surveyThisMachine(batch.world)
      const replica = await replicate(report, batch.world, here, permissions, chosen)
      if (describeDifferences(replica) !== said) console.log(describeDifferences(replica))
      said = describeDifferences(replica)
      const result = await rerun({
        ...batch,
        env,
        projectRoot: here.projectRoot,
        overrides: replica.overrides,
        folder: `repro-${index + 1}`,
        runsWholeFiles: values['whole-files'] === true,
        hasTerminal: true,
      })
      hasFailed ||= result.status !== 0
      for (const failure of batch.failures)
        results.push({ title: titleOf(failure), recurrence: findRecurrence(failure, result) })
    }
    console.log(describeRecurrences(results))
    return hasFailed || results.some(({ recurrence }) => recurrence !== 'pass') ? 1 : 0
  },
}
