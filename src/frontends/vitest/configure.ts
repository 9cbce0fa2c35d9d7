// What the plugin does to a project. It brings in the whole pool.

import type { TestProject, Vitest } from 'vitest/node'
import { holdForkServers } from '../../drivers/pytest/fork-servers.ts'
import { type Declaration, guessOutputDir, ProjectSetup } from '../../shared/options/project.ts'
import { declarationIn, POOL_NAME } from './declaration.ts'
import { isPytestFile, PythonFiles } from './pytest/python-files.ts'
import { RunOutcome } from './run-outcome.ts'
import { RunReporter } from './run-reporter.ts'
import { RunState } from './run-state.ts'
import { defineTags } from './tags.ts'
import { NcclWorker } from './worker.ts'

export { noteGivenTimeout } from './pytest/timeout.ts'

function setUp(project: TestProject, vitest: Vitest, own: Declaration): void {
  const all = [vitest, ...vitest.projects].flatMap((each) => declarationIn(each) ?? [])
  for (const { error } of all) if (error) throw error
  const setup = new ProjectSetup({
    own,
    shared: declarationIn(vitest),
    all,
    root: project.config.root,
    env: process.env,
  })
  defineTags(project.config, setup.lanes.names, 'A lane of the nccl pool')
  PythonFiles.of(vitest).register(project)
  // The shards may have chosen the pool on their command lines.
  if (vitest.config.mergeReports) {
    RunReporter.register(vitest)
    RunState.of(vitest).suggestOutputDir(setup.settings.outputDir)
  }
  if (project.config.pool !== POOL_NAME) return
  const runner: typeof project.config.poolRunner = {
    name: POOL_NAME,
    createPoolWorker: (worker) => new NcclWorker(worker, setup),
  }
  project.config.poolRunner = Object.assign(runner, { setup })
  RunReporter.register(vitest)
  RunState.of(vitest).addProject(setup)
  vitest.onClose(holdForkServers())
  vitest.onClose(() => RunState.of(vitest).sessions.endRun())
}

/** Vitest will exit without calling a reporter, and the last run's report must not stay. */
function noteConfigError(vitest: Vitest, error: unknown): void {
  const state = RunState.of(vitest)
  for (const project of vitest.projects.filter(({ config }) => config.pool === POOL_NAME)) {
    state.usesPool = true
    state.suggestOutputDir(
      guessOutputDir(declarationIn(project)?.options, project.config.root, process.env),
    )
  }
  if (state.usesPool) RunOutcome.of(vitest).printed.add(error)
}

export function configure(project: TestProject, vitest: Vitest, own: Declaration): void {
  try {
    setUp(project, vitest, own)
  } catch (error) {
    noteConfigError(vitest, error)
    throw error
  }
}

export function loadPython(projects: TestProject[], id: string): string | undefined {
  if (!isPytestFile(id)) return undefined
  const project = projects.find((each) => each.matchesTestGlob(id)) ?? projects[0]
  return project && PythonFiles.of(project.vitest).load(project, id)
}
