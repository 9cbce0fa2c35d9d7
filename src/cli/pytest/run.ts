// Runs pytest files in this package's own Vitest, with a config that exists only in memory.

import { join, relative, resolve } from 'node:path'
import { parseArgs } from 'node:util'
import type { TestSpecification } from 'vitest/node'
import { settingAlone } from '../../parent/pytest/plan.ts'
import { isPytestFile } from '../../parent/pytest/python-files.ts'
import { StoredRun } from '../../parent/report/stored-run.ts'
import { pluginFor } from '../../parent/vitest/plugin.ts'
import { reportThrown } from '../../parent/vitest/printed-errors.ts'
import { runFailure } from '../../parent/vitest/run-state.ts'
import type { PytestCommand } from '../../shared/options/command.ts'
import { isRerun, overridesLayer, readOverrides } from '../../shared/options/overrides.ts'
import { readVariables, stackLayers } from '../../shared/options/resolve.ts'
import type { Settings } from '../../shared/options/types.ts'
import { DEFAULT_OUTPUT_DIR } from '../../shared/options/types.ts'
import type { Discovery } from '../../shared/protocol/pytest.ts'
import { askOnce } from '../../shared/pytest/ask-once.ts'
import { messageOf, printable } from '../../shared/text.ts'
import { ownVitestVersion } from '../checkout.ts'
import { textOf } from '../command.ts'

export interface PytestRun {
  /** pytest's. */
  args: string[]
  flags: Partial<Settings>
  timeoutSeconds: number | undefined
  retry: number
  watch: boolean
}

const OPTIONS = { backend: 'auto' } as const

/** What the command gets with these flags, from its defaults and the variables. */
export function commandSettings(flags: Partial<Settings>): Settings {
  return stackLayers([
    OPTIONS,
    readVariables(process.env),
    flags,
    overridesLayer(readOverrides(process.env)),
  ])
}

function escapeGlob(path: string): string {
  return path.replace(/[()[\]{}*?!+@|\\]/g, '\\$&')
}

/** A failure that comes before Vitest must replace the last run's report all the same. */
function failEarly(settings: Settings, error: unknown, junitFile: string | undefined): number {
  const run = new StoredRun(settings.outputDir ?? resolve(DEFAULT_OUTPUT_DIR), ownVitestVersion())
  if (junitFile) run.pytestOutputs.addJunit(junitFile)
  run.record.errors.push(
    runFailure({ cause: { kind: 'setup', ranks: [] }, errors: [reportThrown(messageOf(error))] }),
  )
  console.error(printable(`${messageOf(error)}\n[nccl] ${run.finish('failed').outcome}`))
  return 1
}

/** For when pytest has not got as far as reading its options. */
function guessJunitFile(args: string[]): string | undefined {
  const options = { junitxml: { type: 'string' }, 'junit-xml': { type: 'string' } } as const
  const { values } = parseArgs({ args, options, strict: false })
  const path = textOf(values.junitxml ?? values['junit-xml'])
  return path && resolve(path)
}

async function runFiles(
  run: PytestRun,
  command: PytestCommand,
  settings: Settings,
  { files, verbosity, captures }: Discovery,
): Promise<number> {
  const { BaseSequencer, startVitest } = await import('vitest/node')
  class PytestOrder extends BaseSequencer {
    override async sort(specifications: TestSpecification[]): Promise<TestSpecification[]> {
      return specifications.toSorted(
        (left, right) => files.indexOf(left.moduleId) - files.indexOf(right.moduleId),
      )
    }
  }
  const root = process.cwd()
  const vitest = await startVitest(
    'test',
    [],
    {
      config: false,
      root,
      pool: 'nccl',
      watch: run.watch,
      include: files.map((file) => escapeGlob(relative(root, file))),
      exclude: [],
      // Suites use fixed ports.
      fileParallelism: false,
      sequence: { sequencer: PytestOrder },
      retry: run.retry,
      cache: false,
      silent: captures && 'passed-only',
      ...(verbosity !== 0 && { reporters: [verbosity > 0 ? 'verbose' : 'dot'] }),
      server: { deps: { inline: [/\.py$/] } },
    },
    {
      plugins: [pluginFor({ options: OPTIONS, command })],
      // Vite must neither read the folder's own configs nor write into it.
      cacheDir: join(settings.outputDir ?? resolve(DEFAULT_OUTPUT_DIR), 'vite'),
      envDir: false,
      publicDir: false,
      css: { postcss: {} },
      server: {
        watch: run.watch
          ? { ignored: ['**/site-packages/**', `**/${DEFAULT_OUTPUT_DIR}/**`] }
          : null,
      },
    },
  )
  if (!run.watch) await vitest.exit()
  return Number(process.exitCode ?? 0)
}

export async function runPytest(run: PytestRun): Promise<number> {
  const settings = commandSettings(run.flags)
  const args = [...run.args, ...(settings.pytest.args ?? [])]
  let junitFile = isRerun() ? undefined : guessJunitFile(args)
  let found: Discovery
  try {
    const { value, options } = await askOnce(
      await settingAlone(settings, process.cwd()),
      'discover',
      { args },
    )
    found = value
    junitFile = isRerun() ? undefined : (options?.junitFile ?? undefined)
    if (found.files.length === 0)
      throw new Error('pytest found no case to run. Check the paths, and any -k or -m.')
    const others = found.files.filter((file) => !isPytestFile(file))
    if (others.length > 0)
      throw new Error(
        `Only .py files can run here, and pytest also collects ${others.join(', ')}. Leave them out with --ignore.`,
      )
  } catch (error) {
    return failEarly(settings, error, junitFile)
  }
  if (found.nodeIds) {
    console.log(printable(found.nodeIds.join('\n')))
    return 0
  }
  const { targets } = found
  const pytest = { ...run.flags.pytest, args: args.filter((_, index) => !targets.includes(index)) }
  const command = {
    flags: { ...run.flags, pytest },
    targets: args.filter((_, index) => targets.includes(index)),
    timeoutSeconds: run.timeoutSeconds,
    junitFile,
  }
  return runFiles(run, command, settings, found)
}
