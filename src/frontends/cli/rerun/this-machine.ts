import { existsSync } from 'node:fs'
import { relative, resolve } from 'node:path'
import { givenVariables, userEnvironment } from '../../../engine/placement/environment.ts'
import { type Circumstances, ofGpus, ofRuns } from '../../../engine/report/circumstances.ts'
import type { ReportedWorld } from '../../../engine/report/types.ts'
import { ensureBinaries } from '../../../shared/addon/ensure.ts'
import { commandSettings } from '../../../shared/options/command.ts'
import { defaultStartTimeout } from '../../../shared/options/resolve.ts'
import { MAX_WORLD_SIZE, type Settings } from '../../../shared/options/types.ts'
import { packageVersion } from '../../../shared/package.ts'
import { findCommit } from '../../../shared/machine/commit.ts'
import { findCopies } from '../../../shared/machine/library.ts'
import { runQuery } from '../../../shared/machine/run-query.ts'
import type { LibraryFacts } from '../../../shared/protocol/facts.ts'
import type { GivenVariables } from '../../../shared/protocol/programs.ts'
import { findPython } from '../../../shared/pytest/interpreter.ts'
import { range } from '../../../shared/ranks.ts'
import { messageOf, suggest } from '../../../shared/text.ts'
import { setupOf } from '../../vitest/declaration.ts'
import { withVitest } from '../checkout.ts'

/** What a project of this checkout would get if it ran now, with nothing taken from the report. */
export interface ThisMachine {
  circumstances: Circumstances
  variables: GivenVariables
  /** From the current folder. */
  projectRoot: string
  /** The interpreter for pytest files. */
  python: string
  /** The library that it would load, and then every other copy in sight. */
  libraries: LibraryFacts[]
  /** Loads a library in a disposable process. Resolves to the reason if that fails. */
  inspect(library: string): Promise<LibraryFacts | string>
}

interface Checkout {
  settings: Settings
  inherited: NodeJS.ProcessEnv
  projectRoot: string
  vitestVersion: string
}

async function readCheckout({ project: name, setup }: ReportedWorld): Promise<Checkout> {
  if (setup.command)
    return {
      settings: commandSettings(),
      inherited: process.env,
      projectRoot: '',
      vitestVersion: '',
    }
  const choice = {
    root: setup.root || undefined,
    config: setup.config ?? undefined,
    lane: setup.lane ?? undefined,
  }
  return withVitest({ ...choice, forcesPool: true }, (vitest) => {
    const project = vitest.projects.find((each) => each.name === name)
    const found = project && setupOf(project)
    if (!found) {
      const names = vitest.projects.filter(setupOf).map((each) => each.name)
      const cure =
        names.length > 0
          ? suggest(name, names)
          : 'Run this where that run was started, or pass --root or --config.'
      throw new Error(
        `This checkout has no project ${name ? `'${name}' ` : ''}with the nccl() plugin. ${cure}`,
      )
    }
    return {
      settings: found.settings,
      inherited: { ...process.env, ...(project.config.env as NodeJS.ProcessEnv) },
      projectRoot: relative(process.cwd(), project.config.root),
      vitestVersion: vitest.version,
    }
  })
}

export async function surveyThisMachine(world: ReportedWorld): Promise<ThisMachine> {
  const { size, setup, backend } = world
  const { settings, inherited, projectRoot, vitestVersion } = await readCheckout(world)
  const ranks = range(Math.min(Math.max(size, 1), MAX_WORLD_SIZE))
  const users = ranks.map((rank) => userEnvironment(inherited, settings, rank))
  const { addon: addonPath } = await ensureBinaries((message) => console.error(message))
  const setting = {
    env: users[0] ?? {},
    timeoutMs: settings.startTimeout ?? defaultStartTimeout(1),
  }
  const inspect = (library: string | undefined): Promise<LibraryFacts | string> =>
    runQuery('inspectLibrary', { addonPath, library }, setting).catch(messageOf)

  const usesGpus = backend !== 'host' || setup.library !== null
  const paths = [
    settings.library,
    ...findCopies(settings.library, setting.env).filter((path) => existsSync(path)),
  ]
  const [commit, gpus, libraries] = await Promise.all([
    findCommit(projectRoot || '.'),
    usesGpus ? runQuery('describeGpus', { addonPath }, setting).catch(() => []) : [],
    Promise.all((usesGpus ? paths : []).map(inspect)),
  ])
  const software = {
    commit,
    vitestVersion,
    poolVersion: packageVersion(),
    nodeVersion: process.versions.node,
  }
  return {
    circumstances: new Map([...ofRuns([software]), ...ofGpus(gpus)]),
    variables: givenVariables(
      users,
      ranks.map((rank) => [...Object.keys(settings.env(rank)), ...Object.keys(setup.variables)]),
    ),
    projectRoot,
    python: findPython(settings.python, resolve(projectRoot), process.env),
    libraries: libraries.filter((library) => typeof library !== 'string'),
    inspect,
  }
}
