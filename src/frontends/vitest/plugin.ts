import type { Plugin } from 'vitest/config'
import type { TestProject } from 'vitest/node'
import type { Declaration } from '../../shared/options/project.ts'
import type { NcclOptions } from '../../shared/options/types.ts'
import { declarationIn, PLUGIN_NAME } from './declaration.ts'
import { lookAhead } from './look-ahead.ts'
import type * as Pool from './configure.ts'

/** Loaded in the first hook, so that the driver is being asked for its GPUs meanwhile. */
let pool: typeof Pool

export function pluginFor(own: Declaration): Plugin {
  /** Several projects may share one plugin. */
  const projects = new Set<TestProject>()
  return {
    name: PLUGIN_NAME,
    config: {
      order: 'pre',
      async handler(config) {
        lookAhead(own.options, config)
        pool = await import('./configure.ts')
        return pool.noteGivenTimeout(config)
      },
    },
    load: { order: 'pre', handler: (id) => pool.loadPython([...projects], id) },
    api: { declaration: own },
    configureVitest({ project, vitest }) {
      if (declarationIn(project) !== own) return
      projects.add(project)
      pool.configure(project, vitest, own)
    },
  }
}

/** Registers the pool, which `--pool=nccl` or `test.pool: 'nccl'` then selects, and its report. */
export function nccl(options?: NcclOptions): Plugin {
  return pluginFor({ options })
}
