// Runs this package's own Vitest, with a config that exists only in memory.

import { join, resolve } from 'node:path'
import type { TestUserConfig } from 'vitest/node'
import type { CommandLine } from '../../../shared/options/command.ts'
import { overridesLayer, readOverrides } from '../../../shared/options/overrides.ts'
import { readVariables, stackLayers } from '../../../shared/options/resolve.ts'
import { DEFAULT_OUTPUT_DIR, type Settings } from '../../../shared/options/types.ts'
import { pluginFor } from '../../vitest/plugin.ts'

const OPTIONS = { backend: 'auto' } as const

/** What a command gets with these flags, from its defaults and the variables. */
export function commandSettings(flags: Partial<Settings>): Settings {
  return stackLayers([
    OPTIONS,
    readVariables(process.env),
    flags,
    overridesLayer(readOverrides(process.env)),
  ])
}

export function outputDirOf({ outputDir }: Settings): string {
  return outputDir ?? resolve(DEFAULT_OUTPUT_DIR)
}

export function escapeGlob(path: string): string {
  return path.replace(/[()[\]{}*?!+@|\\]/g, '\\$&')
}

/** Resolves to the exit status. */
export async function runVitest(command: CommandLine, config: TestUserConfig): Promise<number> {
  const { startVitest } = await import('vitest/node')
  const ignored = ['**/site-packages/**', `**/${DEFAULT_OUTPUT_DIR}/**`]
  const vitest = await startVitest(
    'test',
    [],
    { config: false, root: process.cwd(), pool: 'nccl', exclude: [], cache: false, ...config },
    {
      plugins: [pluginFor({ options: OPTIONS, command })],
      // Vite must neither read the folder's own configs nor write into it.
      cacheDir: join(outputDirOf(commandSettings(command.flags)), 'vite'),
      envDir: false,
      publicDir: false,
      css: { postcss: {} },
      server: { watch: config.watch ? { ignored } : null },
    },
  )
  if (!config.watch) await vitest.exit()
  return Number(process.exitCode ?? 0)
}
