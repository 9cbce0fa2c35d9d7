import { titleOf } from '../../engine/report/digest.ts'
import { readReport } from '../../engine/report/read.ts'
import type { Report } from '../../engine/report/types.ts'
import { readFlag, UsageError } from '../../shared/options/command.ts'
import { groupBy } from '../../shared/ranks.ts'
import { indent, plural, printable } from '../../shared/text.ts'
import { type Command, textOf } from './command.ts'
import { type FailedTask, findBatches } from './rerun/batches.ts'
import { readChoices, readLocation, RERUN_HELP, RERUN_OPTIONS } from './rerun/flags.ts'
import { describeDifferences, replicate } from './rerun/replica.ts'
import { findRecurrence, type Recurrence, type Rerun, rerun } from './rerun/rerun.ts'
import { surveyThisMachine } from './rerun/this-machine.ts'

const CHOICES = {
  backend: 'backend',
  library: 'library',
  sharing: 'sharing',
  'world-size': 'worldSize',
  seed: 'seed',
} as const

interface Result {
  title: string
  recurrence: Recurrence
  /** It failed only after this many tests, which had come before it. */
  after?: number
}

function describeRecurrences(results: Result[]): string {
  const notes = results.flatMap(({ title, recurrence, after }) => {
    if (recurrence !== 'fail')
      return `${title}: ${recurrence === 'pass' ? 'it passed' : recurrence.unclear}`
    return after
      ? `${title}: it passed alone, and failed after the ${plural(after, 'test')} that came before it. bisect names the one that matters`
      : []
  })
  const count = results.filter(({ recurrence }) => recurrence === 'fail').length
  const heading = `Reproduced ${count} of ${plural(results.length, 'failure')}.`
  return printable([heading, ...notes.map(indent)].join('\n'))
}

function describeNoFailures({ status, unfinished = [] }: Report): string {
  const titles = unfinished.map(titleOf).filter(Boolean)
  const rest =
    titles.length > 0 ? ['These had no verdict when the run ended, so run them yourself:'] : []
  const heading = `The report has no failures. Its status is '${status}'.`
  return printable([heading, ...rest, ...titles.map(indent)].join('\n'))
}

/** Runs the failures that have passed alone after the tests that came before them, once for each set of processes. */
async function tryAfterEarlier(request: Rerun, results: Map<FailedTask, Result>): Promise<void> {
  const passed = request.failures
    .filter((failure) => results.get(failure)?.recurrence === 'pass')
    .map((failure) => ({ failure, earlier: failure.listEarlier() }))
    .filter(({ earlier }) => earlier.length > 0)
    .sort((left, right) => right.earlier.length - left.earlier.length)
  for (const alike of groupBy(passed, ({ earlier }) => JSON.stringify(earlier[0]))) {
    const [{ failure: last, earlier }] = alike
    console.log(
      printable(
        `${titleOf(last)} passed alone. It runs again after the ${plural(earlier.length, 'test')} that came before it.`,
      ),
    )
    const result = await rerun({
      ...request,
      failures: [last],
      earlier,
      folder: `${request.folder}-in-order`,
    })
    for (const { failure, earlier: own } of alike)
      if (findRecurrence(failure, result) === 'fail')
        results.set(failure, { title: titleOf(failure), recurrence: 'fail', after: own.length })
  }
}

export const repro: Command = {
  summary: "Run a report's failures again in this checkout",
  help: `Usage: vitest-nccl repro report.json [options]

Says how this machine differs from the report's, then runs the failures with the report's project,
lane, world size, backend, sharing, library, variables and seeds. A failure that passes alone
runs again after the tests that came before it. Without --trust, nothing in the report is executed.
The exit status is 0 only if they all pass now.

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
      console.log(describeNoFailures(report))
      return report.status === 'passed' ? 0 : 1
    }

    const results = new Map<FailedTask, Result>()
    let hasFailed = false
    let said = ''
    for (const [index, batch] of batches.entries()) {
      const here = await surveyThisMachine(batch.world)
      const replica = await replicate(report, batch.world, here, permissions, chosen)
      if (describeDifferences(replica) !== said) console.log(describeDifferences(replica))
      said = describeDifferences(replica)
      const request = {
        ...batch,
        env,
        projectRoot: here.projectRoot,
        overrides: replica.overrides,
        folder: `repro-${index + 1}`,
        runsWholeFiles: values['whole-files'] === true,
        hasTerminal: true,
      }
      const result = await rerun(request)
      hasFailed ||= result.status !== 0
      for (const failure of batch.failures)
        results.set(failure, {
          title: titleOf(failure),
          recurrence: findRecurrence(failure, result),
        })
      await tryAfterEarlier(request, results)
    }
    console.log(describeRecurrences([...results.values()]))
    return hasFailed || [...results.values()].some(({ recurrence }) => recurrence !== 'pass')
      ? 1
      : 0
  },
}
