import type { TestProject } from 'vitest/node'

/** Adds those that the config lacks. */
export function defineTags(
  config: Pick<TestProject['config'], 'tags'>,
  names: string[],
  description: string,
): void {
  const missing = [...new Set(names)].filter(
    (each) => !config.tags?.some(({ name }) => name === each),
  )
  config.tags = [...(config.tags ?? []), ...missing.map((name) => ({ name, description }))]
}
