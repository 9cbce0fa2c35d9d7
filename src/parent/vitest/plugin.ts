import type { Plugin } from 'vitest/config'
import type { TestProject, Vitest } from 'vitest/node'
import { type Declaration, guessOutputDir, ProjectSetup } from '../../shared/options/project.ts'
import type { NcclOptions } from '../../shared/options/types.ts'
import { holdForkServers } from '../pytest/fork-servers.ts'
import { noteGivenTimeout } from '../pytest/plan.ts'
import { isPytestFile, PythonFiles } from '../pytest/python-files.ts'
import { lookAhead } from './hosts.ts'
import { RunOutcome } from './run-outcome.ts'
import { RunReporter } from './run-reporter.ts'
import { RunState } from './run-state.ts'
import { defineTags } from './tags.ts'
import { NcclWorker, POOL_NAME } from './worker.ts'

const PLUGIN_NAME = 'vitest-pool-nccl'

/** A project that extends the root config has the root's plugin too, and its own comes last. */
function declarationIn({ vite }: Vitest | TestProject): Declaration | undefined {
  const plugin = vite.config.plugins.findLast(({ name }) => name === PLUGIN_NAME)
  return (plugin?.api as { declaration: Declaration } | undefined)?.declaration
}

export function hasPlugin(project: TestProject): boolean {
  return declarationIn(project) !== undefined
}

/** How the project is set up, if it runs in this pool. */
export function setupOf({ config }: TestProject): ProjectSetup | undefined {
  return (config.poolRunner as { setup?: ProjectSetup } | undefined)?.setup
}

function configure(project: TestProject, vitest: Vitest, own: Declaration): void {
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
  lookAhead(setup.settings, project.config.env)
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

function loadPython(projects: TestProject[], id: string): string | undefined {
  const project = projects.find((each) => each.matchesTestGlob(id)) ?? projects[0]
  return project && PythonFiles.of(project.vitest).load(project, id)
}

export function pluginFor(own: Declaration): Plugin {
  /** Several projects may share one plugin. */
  const projects = new Set<TestProject>()
  return {
    name: PLUGIN_NAME,
    config: { order: 'pre', handler: noteGivenTimeout },
    load: {
      order: 'pre',
      handler: (id) => (isPytestFile(id) ? loadPython([...projects], id) : undefined),
    },
    api: { declaration: own },
    configureVitest({ project, vitest }) {
      if (declarationIn(project) !== own) return
      projects.add(project)
      try {
        configure(project, vitest, own)
      } catch (error) {
        noteConfigError(vitest, error)
        throw error
      }
    },
  }
}

/** Registers the pool, which `--pool=nccl` or `test.pool: 'nccl'` then selects, and its report. */
export function nccl(options?: NcclOptions): Plugin {
  return pluginFor({ options })
}
