import type { PytestConfig } from '../../shared/protocol/messages/pytest.ts'
import type { Collection, PytestCase } from '../../shared/protocol/pytest.ts'
import type { PythonError } from '../../shared/protocol/python.ts'
import { toError } from '../../shared/pytest/errors.ts'
import { groupBy } from '../../shared/ranks.ts'
import { Rank } from '../rank.ts'
import type { VitestModules } from '../vitest/modules.ts'
import { CaseRun } from './case-run.ts'
import { fileTimeout, readCase } from './case-settings.ts'
import { PytestSession } from './session.ts'

// Collects a pytest file, and defines a Vitest test for each of its cases.

const CASE_STEP = { label: 'the test', isTestBody: true }
const TEARDOWN_STEP = { label: 'the teardown of fixtures', hook: 'afterAll' } as const

interface OpenFile {
  rank: Rank
  vitest: VitestModules
  session: PytestSession
  timeoutMs: number
}

type NumberedCase = PytestCase & { index: number }

function defineCase({ rank, vitest, session, timeoutMs }: OpenFile, each: NumberedCase): void {
  const settings = readCase(each, timeoutMs)
  vitest.test(each.name, { timeout: 0 }, async ({ skip }) => {
    if (!settings.checksCalls) rank.parent.tell('uncheckedCase')
    const run = new CaseRun(rank, session, CASE_STEP, settings.timeoutMs)
    const { hasPassed, skipReason } = await run.run(() => session.ask('run', each.index))
    if (run.hasFailed) return
    if (skipReason !== undefined) skip(skipReason)
    if (!hasPassed)
      throw new Error(
        'pytest did not run the body of the case. Is --setup-only or --setup-plan set?',
      )
  })
  // Given as options, tags would have to be in the config, and the line would be this file's.
  const task = vitest.TestRunner.getCurrentSuite().tasks.at(-1)
  Object.assign(task ?? {}, {
    tags: settings.tags,
    location: each.line ? { line: each.line, column: 1 } : undefined,
  })
}

async function tearDown(
  { rank, session, timeoutMs }: OpenFile,
  depth: number | null,
): Promise<void> {
  const run = new CaseRun(rank, session, TEARDOWN_STEP, timeoutMs)
  await run.run(async () => {
    const result = await session.ask('tearDown', depth)
    if (depth !== null) return result
    const status = await session.close()
    if (status !== 0 && !run.hasFailed)
      run.failed({
        name: 'Error',
        message: `pytest ended with status ${status}, set by a plugin or a conftest.py.`,
        frames: [],
        related: [],
      })
    return { ...result, usesCuda: false, isGone: true }
  })
}

/** A class's cases need not be next to each other, and then its suite is opened again. */
function defineCases(file: OpenFile, cases: NumberedCase[], depth: number): void {
  for (let start = 0; start < cases.length; ) {
    const first = cases[start] as NumberedCase
    const name = first.suites[depth]
    let end = start + 1
    if (name === undefined) defineCase(file, first)
    else {
      while (cases[end]?.suites[depth] === name) end++
      const members = cases.slice(start, end)
      file.vitest.describe(name, () => {
        defineCases(file, members, depth + 1)
        file.vitest.afterAll(() => tearDown(file, depth), 0)
      })
    }
    start = end
  }
}

async function startSession(rank: Rank): Promise<[PytestSession, Collection, PytestConfig]> {
  const { parent, progress } = rank
  progress.enter({ label: 'the wait for its GPUs', limit: 'none' })
  // A module may ask CUDA as it is imported, so the GPUs come first.
  const grant = await parent.ask('needPytest')
  const { backend, config } = grant
  progress.enter({ label: 'the import of the file', limit: 'start' })
  const errors: PythonError[] = []
  const session = new PytestSession(rank.config, parent, grant, {
    failed: (error) => errors.push(error),
    startingWorld: () => {},
  })
  rank.pytest = session
  const { file, args, per } = config
  const collection = await session.collect({
    file,
    args,
    backend,
    per,
    worldSize: rank.config.worldSize,
    debugger: rank.config.debugger,
  })
  const [error] = errors
  if (error) {
    parent.tell('pythonFailed', error)
    throw toError(error)
  }
  if (collection.exitStatus !== undefined)
    throw new Error(
      `pytest ended with status ${collection.exitStatus} before it ran any case. Check its arguments.`,
    )
  return [session, collection, config]
}

/**
 * Parameters that come from a set are in another order on each rank, since each has its own hash
 * seed. Cases that the ranks do not share are left for the comparison of collections to report.
 */
async function inAgreedOrder(
  { parent, progress }: Rank,
  cases: PytestCase[],
): Promise<NumberedCase[]> {
  const idOf = ({ suites, name }: PytestCase): string => JSON.stringify([...suites, name])
  const order = await parent.ask('orderCases', cases.map(idOf))
  progress.enter({ label: 'the definition of its cases', limit: 'start' })
  const unplaced = new Map(
    groupBy(
      cases.map((each, index) => ({ ...each, index })),
      idOf,
    ).map((alike) => [idOf(alike[0]), alike]),
  )
  const placed = order.flatMap((id) => unplaced.get(id)?.shift() ?? [])
  return [...placed, ...[...unplaced.values()].flat()]
}

export async function definePytestFile(rank: Rank, vitest: VitestModules): Promise<void> {
  if (!rank.config.pytest)
    throw new Error('A Python file can be a test file, but cannot be imported by one.')
  const [session, collection, config] = await startSession(rank)
  const { cases, deselected, skipReason } = collection
  const file = { rank, vitest, session, timeoutMs: fileTimeout(config, collection) }
  defineCases(file, await inAgreedOrder(rank, cases), 0)
  // Vitest fails a file that has no test.
  const note = skipReason ?? (deselected > 0 ? 'every case was deselected' : undefined)
  if (cases.length === 0 && note) vitest.test('(the whole file)', ({ skip }) => skip(note))
  vitest.afterAll(() => tearDown(file, null), 0)
}
