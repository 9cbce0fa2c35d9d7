import type { Reporter, Vitest } from 'vitest/node'

const COMMANDS = ['run', 'watch', 'dev', 'related', 'bench', 'list']

/** A reporter that does nothing. Whoever loads a config to read it, and not to run it, passes this. */
export const CONFIG_READER: Reporter & { onlyLoadsConfig: true } = { onlyLoadsConfig: true }

/** Vitest tells a plugin nothing of its command. */
export function isListCommand(): boolean {
  return process.argv.slice(2).find((word) => COMMANDS.includes(word)) === 'list'
}

/** Then no test was meant to run, and a failure says nothing of the last run's report. */
export function isOnlyLoadingConfig({ config }: Vitest): boolean {
  return (
    isListCommand() ||
    Boolean(config.listTags || config.clearCache) ||
    config.reporters.some((reporter) => 'onlyLoadsConfig' in reporter)
  )
}

/** This is Vitest's own process, and no `--project` will drop a project that holds an error. */
export function canFailInProject(): boolean {
  const { VITEST, VITEST_WORKER_ID } = process.env
  const isFiltered = process.argv.some((word) => /^(--project|-p)(=|$)/.test(word))
  return VITEST !== undefined && VITEST_WORKER_ID === undefined && !isFiltered
}
