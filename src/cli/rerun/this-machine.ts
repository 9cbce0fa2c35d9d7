import { existsSync } from 'node:fs'
import { relative } from 'node:path'
import { givenVariables, userEnvironment } from '../../parent/placement/environment.ts'
import { type Circumstances, ofGpus, ofRuns } from '../../parent/report/circumstances.ts'
import type { ReportedWorld } from '../../parent/report/types.ts'
import { setupOf } from '../../parent/vitest/plugin.ts'
import { ensureBinaries } from '../../shared/addon/ensure.ts'
import { defaultStartTimeout } from '../../shared/options/resolve.ts'
import { MAX_WORLD_SIZE } from '../../shared/options/types.ts'
import { packageVersion } from '../../shared/package.ts'
import { findCommit } from '../../shared/probes/commit.ts'
import { findCopies } from '../../shared/probes/library.ts'
import { runProbe } from '../../shared/probes/run-probe.ts'
import type { GivenVariables, LibraryFacts } from '../../shared/protocol/facts.ts'
import { range } from '../../shared/ranks.ts'
import { messageOf, suggest } from '../../shared/text.ts'
import { withVitest } from '../checkout.ts'

/** What a project of this checkout would get if it ran now, with nothing taken from the report. */
export interface ThisMachine {
  circumstances: Circumstances
  variables: GivenVariables
  /** From the current folder. */
  projectRoot: string
  /** The library that it would load, and then every other copy in sight. */
  libraries: LibraryFacts[]
  /** Loads a library in a disposable process. Resolves to the reason if that fails. */
  inspect(library: string): Promise<LibraryFacts | string>
}

export async function surveyThisMachine({
  project: name,
  size,
  setup,
  backend,
}: ReportedWorld): Promise<ThisMachine> {
  const choice = {
    root: setup.root || undefined,
    config: setup.config ?? undefined,
    lane: setup.lane ?? undefined,
  }
  const { settings, inherited, projectRoot, vitestVersion } = await withVitest(
    { ...choice, forcesPool: true },
    (vitest) => {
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
    },
  )
  const ranks = range(Math.min(Math.max(size, 1), MAX_WORLD_SIZE))
  const users = ranks.map((rank) => userEnvironment(inherited, settings, rank))
  const { addon: addonPath } = await ensureBinaries((message) => console.error(message))
  const probe = { env: users[0] ?? {}, timeoutMs: settings.startTimeout ?? defaultStartTimeout(1) }
  const inspect = (library: string | undefined): Promise<LibraryFacts | string> =>
    runProbe('inspectLibrary', { addonPath, library }, probe).catch(messageOf)

  const usesGpus = backend !== 'host' || setup.library !== null
  const paths = [
    settings.library,
    ...findCopies(settings.library, probe.env).filter((path) => existsSync(path)),
  ]
  const [commit, gpus, libraries] = await Promise.all([
    findCommit(projectRoot || '.'),
    usesGpus ? runProbe('describeGpus', addonPath, probe).catch(() => []) : [],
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
      ranks.map((rank) => Object.keys(settings.env(rank))),
    ),
    projectRoot,
    libraries: libraries.filter((library) => typeof library !== 'string'),
    inspect,
  }
}
