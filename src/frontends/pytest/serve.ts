// The engine's part in one run of the user's pytest, from its request to its exit status.

import { rmSync, statSync } from 'node:fs'
import { dirname, relative } from 'node:path'
import type { Duplex } from 'node:stream'
import { describeStop } from '../../drivers/pytest/attempt.ts'
import { verdictOf } from '../../engine/verdicts/verdict.ts'
import { learnSecrets } from '../../shared/known-secrets.ts'
import {
  type CommandLine,
  readCommandLine,
  type TypedOptions,
} from '../../shared/options/command.ts'
import { isRerun } from '../../shared/options/overrides.ts'
import type { FrontRequest } from '../../shared/protocol/pytest-front.ts'
import { EXIT, type Stop } from '../../shared/protocol/pytest.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'
import { messageOf } from '../../shared/text.ts'
import { CommandRun } from '../command-run.ts'
import { Interruptions } from '../interruptions.ts'
import { announce } from '../process.ts'
import { Front } from './front.ts'
import { PytestRun } from './pytest-run.ts'

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const

export interface Served {
  /** The test files that pytest came to, and the project's modules that they imported. */
  files: string[]
  imported: string[]
  isInterrupted: boolean
}

function readLine({ flags, ini, iniFile, xdist }: FrontRequest): CommandLine {
  const label = (texts: Record<string, string>, name: (key: string) => string): TypedOptions =>
    Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, [name(key), text]]))
  const count = xdist.count?.replace(/^0$/, '1').replace('logical', 'auto')
  const place = iniFile ? ` in ${relative('.', iniFile)}` : ''
  return readCommandLine(
    { workers: ['-n', count], ...label(flags, (key) => `--nccl-${key}`) },
    label(ini, (key) => `nccl_${key}${place}`),
    iniFile ? dirname(iniFile) : '.',
  )
}

function wholeCommand({ command, flags, args }: FrontRequest): string[] {
  const own = Object.entries(flags).map(
    ([name, text]) => `--nccl-${name}${text === 'true' ? '' : `=${text}`}`,
  )
  return [...command, ...own, ...args]
}

/** A status other than 0 must have its reason in the report. */
function explainStatus(status: number, stop: Stop | undefined): Fault {
  const message =
    status === EXIT.noTests
      ? 'No case passed: pytest found none, or all were skipped, xfailed or deselected.'
      : stop?.status === status
        ? `pytest ended with status ${status}, because ${describeStop(stop)}.`
        : `pytest ended with status ${status}, set by a plugin or a conftest.py. Its own output has the reason.`
  const isEmpty = status === EXIT.noTests
  return {
    kind: isEmpty ? 'requirement' : 'error',
    ranks: [],
    error: { name: isEmpty ? 'RequirementError' : 'Error', message },
  }
}

async function report(
  run: CommandRun,
  { exit }: PytestRun,
  status: number,
  isInterrupted: boolean,
): Promise<number> {
  const { record } = run.stored
  if (status !== EXIT.ok && !isInterrupted && !record.hasFailure)
    run.fail(verdictOf(explainStatus(status, exit.stop)))
  if (status === EXIT.ok && record.hasFailure)
    record.warnings.push(
      'The exit status is 0 in spite of the failures, since a plugin or a conftest.py has set it so.',
    )
  const isWritten = await run.finish(
    isInterrupted ? 'interrupted' : record.hasFailure ? 'failed' : 'passed',
  )
  return isWritten ? status : status || EXIT.failed
}

/** `ownWords` are those of `vitest-nccl pytest`, if that has started pytest. */
export async function servePytest(
  socket: Duplex,
  ownWords?: string[],
  only?: Set<string>,
): Promise<Served | undefined> {
  const front = new Front(socket)
  const request = await front.request
  if (!request) return undefined
  const { isListing, junitFile, args } = request
  let run: CommandRun
  let pytest: PytestRun
  try {
    const line = readLine(request)
    learnSecrets({}, args)
    run = new CommandRun(line, ownWords ?? wholeCommand(request))
    pytest = new PytestRun(front, request, run, line, {
      pytestCommand: ownWords ? undefined : request.command,
      only,
    })
    if (!isListing) run.stored.open(announce)
  } catch (error) {
    front.print('stderr', `ERROR: ${messageOf(error)}\n`)
    front.close(EXIT.usageError)
    return undefined
  }
  // An earlier run's file must not pass for this one's.
  if (
    junitFile &&
    !isListing &&
    !isRerun() &&
    statSync(junitFile, { throwIfNoEntry: false })?.isFile()
  )
    rmSync(junitFile)

  let isOver = false
  let isInterrupted = false
  const interrupt = (): void => {
    isInterrupted ||= !isOver
    if (!isOver) void pytest.interrupt()
  }
  const interruptions = new Interruptions(SIGNALS, {
    onFirst: interrupt,
    onSecond: () => {
      front.close(EXIT.interrupted)
      if (isListing) process.exit(EXIT.interrupted)
      run.abandon(EXIT.interrupted)
    },
  })
  front.onInterrupt = () => interruptions.note('pytest', 'SIGINT')
  void front.hasLeft.then(interrupt)
  const end = await pytest.run()
  isOver = true
  await run.leaveCluster()
  front.tell('ended', end)
  const own = await front.finished
  isInterrupted ||= own === undefined
  const status = pytest.exit.settle(own ?? EXIT.interrupted)
  front.close(
    isListing
      ? status
      : await report(run, pytest, status, isInterrupted && own !== EXIT.internalError),
  )
  interruptions.close()
  return { files: pytest.plans.files, imported: [...pytest.imported], isInterrupted }
}
