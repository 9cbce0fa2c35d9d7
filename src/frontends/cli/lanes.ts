import { readFileSync } from 'node:fs'
import { relative } from 'node:path'
import type { TestModule, Vitest } from 'vitest/node'
import { titleOf } from '../../engine/report/digest.ts'
import { syntaxOf } from '../../shared/options/comments.ts'
import { readWorldSizeComment } from '../../shared/options/file-comment.ts'
import type { Settings, WorldSize } from '../../shared/options/types.ts'
import { indent, plural, printable } from '../../shared/text.ts'
import { hasPlugin, setupOf } from '../vitest/declaration.ts'
import { type ConfigChoice, withVitest } from './checkout.ts'
import { type Command, textOf } from './command.ts'

interface ListedFile {
  tests: string[]
  size: WorldSize
  settings: Settings
}

/** What a machine must have for a lane. Each field can be used in a workflow. */
interface LaneEntry {
  lane: string
  strict: boolean
  tests: number
  worldSizes: WorldSize[]
  backends: string[]
  /** The fewest with which every file can run. */
  gpus: number
  /** The most that any of its clusters has. One that Slurm sizes counts as 1. */
  nodes: number
  libraries: string[]
}

function listFile(module: TestModule): ListedFile[] {
  const { project, moduleId } = module
  const file = relative(project.config.root, moduleId)
  const [error] = module.errors()
  if (error) throw new Error(`${file} could not be collected: ${error.message}`)
  const setup = setupOf(project)
  const tests = [...module.children.allTests()]
    .filter((test) => test.result().state !== 'skipped')
    .map(({ fullName }) => titleOf({ project: project.name, file, name: fullName }))
  if (!setup || tests.length === 0) return []
  const { size } = setup.planFile(
    readWorldSizeComment(readFileSync(moduleId, 'utf8'), syntaxOf(moduleId)),
  )
  return [{ tests, size, settings: setup.settings }]
}

function gpusFor({ size, settings: { backend, sharing } }: ListedFile): number {
  // With none, 'auto' would pass on the host backend and test no NCCL.
  if (backend === 'host') return 0
  return sharing === 'never' && size !== 'gpus' ? size : 1
}

async function listLane(
  vitest: Vitest,
  lane: string,
): Promise<{ entry: LaneEntry; titles: string[] }> {
  const specifications = (await vitest.globTestSpecifications()).filter(({ project }) =>
    setupOf(project),
  )
  const { testModules, unhandledErrors } = await vitest.collectTests(specifications)
  if (unhandledErrors.length > 0) throw unhandledErrors[0]
  const files = testModules.flatMap(listFile)
  const titles = files
    .toSorted((left, right) => `${left.tests[0]}`.localeCompare(`${right.tests[0]}`))
    .flatMap(({ tests }) => tests)
  const distinct = <T>(values: T[]): T[] =>
    [...new Set(values)].sort((left, right) =>
      String(left).localeCompare(String(right), 'en', { numeric: true }),
    )
  const entry = {
    lane,
    strict: vitest.projects.some((project) => setupOf(project)?.isStrict),
    tests: titles.length,
    worldSizes: distinct(files.map(({ size }) => size)),
    backends: distinct(files.map(({ settings }) => settings.backend)),
    gpus: Math.max(0, ...files.map(gpusFor)),
    nodes: Math.max(
      1,
      ...files.map(({ settings: { cluster } }) =>
        typeof cluster === 'object' ? cluster.count : 1,
      ),
    ),
    libraries: distinct(files.flatMap(({ settings }) => settings.library ?? [])),
  }
  return { entry, titles }
}

function describeLane(
  { lane, strict, worldSizes, backends, gpus, nodes, libraries }: LaneEntry,
  titles: string[],
): string {
  const needs = [
    gpus > 0 ? plural(gpus, 'GPU') : 'no GPU',
    ...(nodes > 1 ? [`${nodes} nodes`] : []),
    `backend ${backends.join(', ')}`,
    `world size ${worldSizes.join(', ')}`,
    ...libraries.map((library) => `library ${library}`),
  ]
  const heading = `${lane}${strict ? ' (strict)' : ''}: ${plural(titles.length, 'test')}`
  return titles.length > 0
    ? `${heading}. Needs ${needs.join('; ')}\n${indent(titles.join('\n'))}`
    : heading
}

/** A config that names the pool in no project is one that is run with `--pool=nccl`. */
async function findLanes(choice: ConfigChoice): Promise<{ names: string[]; forcesPool: boolean }> {
  const found = await withVitest(choice, ({ projects }) => ({
    hasPlugin: projects.some(hasPlugin),
    setup: projects.map(setupOf).find(Boolean),
  }))
  if (found.setup) return { names: found.setup.lanes.names, forcesPool: choice.forcesPool }
  if (found.hasPlugin && !choice.forcesPool) return findLanes({ ...choice, forcesPool: true })
  throw new Error(
    'No project of this Vitest config has the nccl() plugin. Pass --config or --root.',
  )
}

export const lanes: Command = {
  summary: "List each lane's tests and what it needs, or print a CI matrix",
  help: `Usage: vitest-nccl lanes [--json] [--config file] [--root folder]

Collects the tests of each lane, which takes no GPU. A lane's needs come from its options and its
files' comments. What a test asks for with requires() is known only when it runs.

  --json         Print { "include": [...] } on one line, for strategy.matrix in GitHub Actions
  --config file  As for Vitest
  --root folder`,
  options: { json: { type: 'boolean' }, config: { type: 'string' }, root: { type: 'string' } },
  async run({ values }) {
    const choice = { root: textOf(values.root), config: textOf(values.config), lane: undefined }
    const { names, forcesPool } = await findLanes({ ...choice, forcesPool: false })
    if (names.length === 0)
      throw new Error(
        "This config has no lanes. Add them as in nccl({ lanes: { pr: {}, nightly: { includes: ['pr'] } } }).",
      )
    const include: LaneEntry[] = []
    for (const lane of names) {
      const { entry, titles } = await withVitest({ ...choice, lane, forcesPool }, (vitest) =>
        listLane(vitest, lane),
      )
      include.push(entry)
      if (!values.json) console.log(printable(describeLane(entry, titles)))
    }
    if (values.json) console.log(JSON.stringify({ include }))
    return 0
  },
}
