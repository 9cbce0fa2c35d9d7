// Has pytest find the files, and then runs each as a pytest file.

import { existsSync } from 'node:fs'
import { join, relative, resolve } from 'node:path'
import { parseArgs } from 'node:util'
import type { TestSpecification } from 'vitest/node'
import { holdForkServers } from '../../../drivers/pytest/fork-servers.ts'
import { lookAheadToFile, settingAlone } from '../../../drivers/pytest/plan.ts'
import { maskText } from '../../../shared/known-secrets.ts'
import type { CommandLine } from '../../../shared/options/command.ts'
import { isRerun } from '../../../shared/options/overrides.ts'
import type { Settings } from '../../../shared/options/types.ts'
import type { Discovery } from '../../../shared/protocol/pytest.ts'
import { askOnce } from '../../../shared/pytest/ask-once.ts'
import { printable } from '../../../shared/text.ts'
import { isPytestFile } from '../../vitest/pytest/python-files.ts'
import { textOf } from '../command.ts'
import { commandSettings, escapeGlob, runVitest } from './own-vitest.ts'

export interface PytestRun {
  /** pytest's. */
  args: string[]
  command: CommandLine
  retry: number
  watch: boolean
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
  command: CommandLine,
  { files, verbosity, captures }: Discovery,
): Promise<number> {
  const { BaseSequencer } = await import('vitest/node')
  class PytestOrder extends BaseSequencer {
    override async sort(specifications: TestSpecification[]): Promise<TestSpecification[]> {
      return specifications.toSorted(
        (left, right) => files.indexOf(left.moduleId) - files.indexOf(right.moduleId),
      )
    }
  }
  return runVitest(command, {
    watch: run.watch,
    include: files.map((file) => escapeGlob(relative(process.cwd(), file))),
    // Suites use fixed ports.
    fileParallelism: false,
    sequence: { sequencer: PytestOrder },
    retry: run.retry,
    silent: captures && 'passed-only',
    ...(verbosity !== 0 && { reporters: [verbosity > 0 ? 'verbose' : 'dot'] }),
    server: { deps: { inline: [/\.py$/] } },
  })
}

/** It is only a guess, and the run itself reports what is wrong with a file. */
function lookAhead(settings: Settings, targets: string[]): void {
  const file = [...targets, '.']
    .flatMap((target) => [target.replace(/::.*/s, ''), join(target, 'conftest.py')])
    .find((path) => isPytestFile(path) && existsSync(path))
  if (file) lookAheadToFile(settings, resolve(file)).catch(() => {})
}

export async function runPytest(run: PytestRun): Promise<number> {
  const release = holdForkServers()
  try {
    return await findAndRun(run)
  } finally {
    await release()
  }
}

async function findAndRun(run: PytestRun): Promise<number> {
  const { flags, per } = run.command
  const settings = commandSettings({ ...flags, pytest: { per } })
  const args = [...run.args, ...(settings.pytest.args ?? [])]
  let junitFile = isRerun() ? undefined : guessJunitFile(args)
  let found: Discovery
  lookAhead(settings, args)
  try {
    const setting = await settingAlone(settings, process.cwd())
    const [{ value, options }] = await Promise.all([
      askOnce(setting, 'discover', { args, per }),
      // It loads while pytest looks.
      import('vitest/node'),
    ])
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
    // Loaded only now, since it brings most of the pool and would delay Python's start.
    const { failEarly } = await import('./early-failure.ts')
    return failEarly(settings, error, junitFile)
  }
  if (found.nodeIds) {
    console.log(printable(maskText(found.nodeIds.join('\n'))))
    return 0
  }
  const { targets, files } = found
  lookAhead(settings, files)
  const pytest = { per, args: args.filter((_, index) => !targets.includes(index)) }
  const command = {
    ...run.command,
    flags: { ...flags, pytest },
    targets: args.filter((_, index) => targets.includes(index)),
    junitFile,
  }
  return runFiles(run, command, found)
}
