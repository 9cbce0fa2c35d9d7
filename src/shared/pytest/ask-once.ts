import { tmpdir } from 'node:os'
import type { Binaries } from '../addon/binaries.ts'
import { isUserFrame, placeOf } from '../parsers/python.ts'
import type { ProcessEvents } from '../process/process-tree.ts'
import { TemporaryFolder } from '../process/temporary-folder.ts'
import { ProbeFolder } from '../programs/probe-folder.ts'
import { examinePython } from '../programs/stack-dumps.ts'
import type { FollowedEvent, HookLostEvent } from '../protocol/process-events.ts'
import type { ProgramReport } from '../protocol/programs.ts'
import type { PytestOptions, PythonMethods, PythonVersions } from '../protocol/pytest.ts'
import type { PythonError } from '../protocol/python.ts'
import { indent } from '../text.ts'
import { summarizeException } from './errors.ts'
import { describeUnrunnable, findObstacle } from './interpreter.ts'
import { PythonProcess } from './python-process.ts'

export interface PythonSetting {
  binaries: Binaries
  python: string
  cwd: string
  env: NodeJS.ProcessEnv
  timeoutMs: number
  library?: string | undefined
  /** Otherwise what it prints is dropped, unless it dies. */
  onLines?: ProcessEvents['onLines']
}

export interface PythonAnswer<Value> {
  value: Value
  versions: PythonVersions
  options: PytestOptions | undefined
  loaded: Pick<ProgramReport, 'library' | 'torch'>
  lostHooks: HookLostEvent[]
}

/** Has a disposable Python answer one request. Rejects with the cause if it cannot. */
export async function askOnce<Name extends 'discover' | 'reportCoverage' | 'describeTorch'>(
  { binaries, python, cwd, env, timeoutMs, library, onLines = () => {} }: PythonSetting,
  method: Name,
  ...parameters: Parameters<PythonMethods[Name]>
): Promise<PythonAnswer<ReturnType<PythonMethods[Name]>>> {
  const temporary = new TemporaryFolder('vitest-nccl-python-')
  const folder = new ProbeFolder(temporary.under(tmpdir()))
  const errors: PythonError[] = []
  const heard: FollowedEvent[] = []
  let answer:
    | Omit<PythonAnswer<ReturnType<PythonMethods[Name]>>, 'loaded' | 'options' | 'lostHooks'>
    | undefined
  let options: PytestOptions | undefined
  let obstacle: string | undefined
  const ask = async (versions: PythonVersions): Promise<void> => {
    obstacle = findObstacle(versions)
    if (!obstacle) answer = { versions, value: await running.link.ask(method, ...parameters) }
    // What it prints last is still to come. Otherwise an exit is not worth waiting for.
    if (obstacle || method !== 'reportCoverage') running.tree.kill()
  }
  const ignore = (): void => {}
  const running: PythonProcess = new PythonProcess(
    {
      binaries,
      watchesCalls: false,
      python: [python],
      env: { PYTHONUNBUFFERED: '1', ...env },
      cwd,
      folder,
      library,
      hasTerminal: false,
    },
    {
      started: (versions) => void ask(versions),
      configured: (taken) => void (options = taken),
      failed: (error) => void errors.push(error),
      partEnded: async () => {},
      watched: ignore,
      unforked: ignore,
      startingWorld: ignore,
      imported: ignore,
    },
    { onLines, onEvents: (events) => void heard.push(...events) },
  )
  const giveUp = async (): Promise<void> => {
    const { python: stacks } = await examinePython(folder, running.rootPid)
    const frame = stacks?.main.find(isUserFrame)
    obstacle = `${python} gave no answer in ${timeoutMs}ms${frame ? `, and was at ${placeOf(frame)}` : ''}. If it is only slow, raise VITEST_NCCL_START_TIMEOUT.`
    running.tree.kill()
  }
  const timer = setTimeout(() => void giveUp(), timeoutMs)
  const ending = await running.ended
  clearTimeout(timer)
  const loaded = folder.readFacts(library)
  temporary.remove()
  if (ending.how === 'unrunnable') throw new Error(describeUnrunnable(ending.reason))
  if (errors.length > 0) throw new Error(errors.map(summarizeException).join('\n'))
  const lostHooks = heard.filter((event) => event.type === 'hookLost')
  if (answer) return { ...answer, options, loaded, lostHooks }
  if (ending.how === 'unreadable')
    throw new Error(`${python} sent a message that the pool cannot read: ${ending.reason}`)
  const how = ending.how === 'signal' ? `was killed by ${ending.signal}` : 'ended with no answer'
  throw new Error(obstacle ?? `${python} ${how}:\n${indent(running.tree.lastOutput.join('\n'))}`)
}
