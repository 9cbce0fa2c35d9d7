import { readdirSync } from 'node:fs'
import { relative } from 'node:path'
import { UsageError } from '../../../shared/options/command.ts'
import type { Settings } from '../../../shared/options/types.ts'
import { messageOf, suggest } from '../../../shared/text.ts'
import { setupOf } from '../../vitest/declaration.ts'
import { withVitest } from '../checkout.ts'
import type { Finding } from './finding.ts'

const CHECK = 'Config'

export interface ConfigReading {
  /** With the lane and the variables applied. */
  settings?: Settings
  findings: Finding[]
}

/** The options that a run in this folder would have. Of several projects, the first counts. */
export async function readConfig(config?: string, project?: string): Promise<ConfigReading> {
  const hasConfig = readdirSync('.').some((name) => /^vite(st)?\.config\.[cm]?[jt]s$/.test(name))
  const isChosen = config !== undefined || project !== undefined
  if (!hasConfig && !isChosen) return { findings: [] }
  const choice = { root: undefined, config, lane: process.env.VITEST_NCCL_LANE, forcesPool: true }
  try {
    return await withVitest(choice, (vitest) => {
      const ours = vitest.projects.filter(setupOf)
      const names = ours.map(({ name }) => name)
      const chosen = ours.find(({ name }) => name === (project ?? name))
      if (!chosen && isChosen)
        throw new UsageError(
          `The config has no project ${project ? `'${project}' ` : ''}with the nccl() plugin. ${names.length > 0 ? suggest(project ?? '', names) : ''}`,
        )
      const setup = chosen && setupOf(chosen)
      if (!chosen || !setup) return { findings: [] }
      const source = [
        relative('.', vitest.vite.config.configFile ?? ''),
        ...(chosen.name ? [`project ${chosen.name}`] : []),
        ...(setup.lane ? [`lane ${setup.lane}`] : []),
      ].join(', ')
      const text = `${source}${ours.length > 1 && !project ? '. --project names another' : ''}`
      return { settings: setup.settings, findings: [{ check: CHECK, state: 'info', text }] }
    })
  } catch (error) {
    if (isChosen) throw error
    const text = `${messageOf(error)}\nThe checks below use only the flags and the variables.`
    return { findings: [{ check: CHECK, state: 'warning', text }] }
  }
}
