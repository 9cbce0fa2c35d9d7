// How to tell that a project has the plugin, and runs in the pool.

import type { TestProject, Vitest } from 'vitest/node'
import type { Declaration, ProjectSetup } from '../../shared/options/project.ts'

export const POOL_NAME = 'nccl'
export const PLUGIN_NAME = 'vitest-pool-nccl'

/** A project that extends the root config has the root's plugin too, and its own comes last. */
export function declarationIn({ vite }: Vitest | TestProject): Declaration | undefined {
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
