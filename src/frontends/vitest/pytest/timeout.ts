import type { ViteUserConfig } from 'vitest/config'
import type { TestProject } from 'vitest/node'

const VITEST_TIMEOUT_MS = 5000

/** A part of Vite's config, for the plugin to add before Vitest 5 has filled in its defaults. */
export function noteGivenTimeout({ test }: ViteUserConfig): object {
  return { ncclHasTestTimeout: test?.testTimeout !== undefined }
}

/** Vitest's default suits no test that imports PyTorch, so only a value that the user gave counts. */
export function chosenTimeout({ config, vite }: TestProject): number | undefined {
  const isGiven =
    config.testTimeout !== VITEST_TIMEOUT_MS ||
    Reflect.get(vite.config, 'ncclHasTestTimeout') === true ||
    process.argv.some((word) => /^--test-?timeout\b/i.test(word))
  return isGiven ? config.testTimeout : undefined
}
