import { resolve } from 'node:path'
import { readReport } from '../../engine/report/read.ts'
import type { Report } from '../../engine/report/types.ts'
import { checkWhole } from '../../shared/checks.ts'
import { UsageError } from '../../shared/options/command.ts'
import type { Overrides } from '../../shared/options/overrides.ts'
import { readWord } from '../../shared/options/typed-text.ts'
import { groupBy } from '../../shared/ranks.ts'
import { blameFactors, type Investigation } from './bisect/blame.ts'
import { type BisectResult, type Conclusion, describeFindings } from './bisect/conclusion.ts'
import { findFactors } from './bisect/factors.ts'
import { blameEarlierTests } from './bisect/order.ts'
import { findGoodWorld } from './bisect/partner.ts'
import { findCures } from './bisect/switches.ts'
import { Flakiness, Trials } from './bisect/trials.ts'
import { type Command, textOf } from './command.ts'
import type { Permissions } from './rerun/admission.ts'
import { type Batch, findBatches } from './rerun/batches.ts'
import { readChoices, readLocation, RERUN_HELP, RERUN_OPTIONS } from './rerun/flags.ts'
import { describeDifferences, replicate } from './rerun/replica.ts'
import { surveyThisMachine } from './rerun/this-machine.ts'

const DEFAULT_RUNS = 3
const MOST_RUNS = 100

interface BisectOptions {
  good: Report | undefined
  bad: Report
  permissions: Permissions
  chosen: Overrides['options']
  runs: number
  runsWholeFiles: boolean
}

const NEVER_PASSED: Conclusion = {
  outcome: 'unexplained',
  reason: 'It did not pass in the good report, so there is nothing to compare it with.',
  unmoved: [],
}

function catchFlakiness(error: unknown): Conclusion {
  if (error instanceof Flakiness) return { outcome: 'flaky', reason: error.message }
  throw error
}

async function* investigate(
  { world, failures }: Batch,
  options: BisectOptions,
): AsyncGenerator<BisectResult> {
  const { good, bad, permissions, chosen, runs, runsWholeFiles } = options
  const here = await surveyThisMachine(world)
  const replica = await replicate(bad, world, here, permissions, chosen)
  console.error(describeDifferences(replica))

  const partnered = failures.map((failure) => ({
    failure,
    goodWorld: good && findGoodWorld(good, failure, world),
  }))
  for (const group of groupBy(partnered, ({ goodWorld }) => goodWorld)) {
    const [{ goodWorld }] = group
    const request = {
      world,
      failures: group.map(({ failure }) => failure),
      projectRoot: here.projectRoot,
    }
    const trials = new Trials({ ...request, folder: 'bisect', runsWholeFiles, hasTerminal: false })
    const found =
      good &&
      goodWorld &&
      (await findFactors(
        { report: good, world: goodWorld },
        { report: bad, world },
        here,
        permissions,
        chosen,
      ))
    const conclude = async (investigation: Investigation): Promise<Conclusion> => {
      const conclusion = !good
        ? await findCures(investigation)
        : found
          ? await blameFactors(investigation, found.factors, found.unmoved)
          : NEVER_PASSED
      const mayDependOnOrder = conclusion.outcome === 'not reproduced'
      return (mayDependOnOrder && (await blameEarlierTests(investigation))) || conclusion
    }
    for (const { failure } of group) {
      const { project, file, name } = failure
      const conclusion = await conclude({ failure, trials, base: replica.overrides, runs }).catch(
        catchFlakiness,
      )
      yield { project, file, name, ...conclusion }
    }
  }
}

export const bisect: Command = {
  summary: 'Find what turned a green run red, or which switch of NCCL cures a failure',
  help: `Usage: vitest-nccl bisect [good.json] bad.json [options]

With two reports, it runs the failures again while it moves the library, variables, world size,
backend, sharing, checkCalls and named axes from the good run's values to the bad run's, and names
the smallest set that turns green to red. With one, it tries NCCL's switches and names those that
cure the failure. For a failure that passes alone, it names the earlier test that matters.
The exit status is 0 if every failure got such an answer.

${RERUN_HELP}
  --library path   A copy here of a release that a report loaded. It can be given several times
  --runs n         How often a verdict must repeat to be believed (${DEFAULT_RUNS})
  --json           Print the findings as JSON. Progress always goes to standard error`,
  options: {
    ...RERUN_OPTIONS,
    library: { type: 'string', multiple: true },
    runs: { type: 'string' },
    json: { type: 'boolean' },
  },
  takesFiles: true,
  async run({ positionals, values }) {
    const [bad, good, ...extra] = positionals.toReversed()
    if (!bad || extra.length > 0) throw new UsageError('bisect takes one report or two.')
    const libraries = [values.library ?? []].flat().map((path) => resolve(String(path)))
    const options: BisectOptions = {
      good: good === undefined ? undefined : readReport(good),
      bad: readReport(bad),
      permissions: { isTrusted: values.trust === true, libraries },
      chosen: readChoices(values, { backend: 'backend' }),
      runs: checkWhole('--runs', readWord(textOf(values.runs) ?? `${DEFAULT_RUNS}`), 1, MOST_RUNS),
      runsWholeFiles: values['whole-files'] === true,
    }
    const batches = findBatches(options.bad, textOf(values.test), readLocation(values))
    if (batches.length === 0)
      throw new Error(
        `${bad} has no failures. The bad report goes last: bisect good.json bad.json.`,
      )

    const findings: BisectResult[] = []
    for (const batch of batches)
      for await (const finding of investigate(batch, options)) findings.push(finding)
    console.log(
      values.json ? JSON.stringify({ findings }, undefined, 2) : describeFindings(findings),
    )
    return findings.every(({ outcome }) => ['blamed', 'cured', 'ordered'].includes(outcome)) ? 0 : 1
  },
}
