import { tmpdir } from 'node:os'
import { userEnvironment } from '../../engine/placement/environment.ts'
import { ensureBinaries } from '../../shared/addon/ensure.ts'
import { defaultStartTimeout } from '../../shared/options/resolve.ts'
import type { Settings } from '../../shared/options/types.ts'
import { isUserFrame, placeOf } from '../../shared/parsers/python.ts'
import type { ProcessEvents } from '../../shared/process/process-tree.ts'
import { TemporaryFolder } from '../../shared/process/temporary-folder.ts'
import { ProbeFolder } from '../../shared/programs/probe-folder.ts'
import { ProbedProcess } from '../../shared/programs/probed-process.ts'
import { examinePython } from '../../shared/programs/stack-dumps.ts'
import { Link } from '../../shared/protocol/link.ts'
import type { FollowedEvent, HookLostEvent } from '../../shared/protocol/process-events.ts'
import type { ProgramReport } from '../../shared/protocol/programs.ts'
import type { PythonEvents, PythonMethods, PythonVersions } from '../../shared/protocol/pytest.ts'
import type { PythonError } from '../../shared/protocol/python.ts'
import { summarizeException } from '../../shared/pytest/errors.ts'
import {
  describeUnrunnable,
  findObstacle,
  findPython,
  RUN_PYTEST,
} from '../../shared/pytest/interpreter.ts'
import { indent } from '../../shared/text.ts'

export interface PythonAnswer<Value> {
  value: Value
  versions: PythonVersions
  loaded: Pick<ProgramReport, 'library' | 'torch'>
  lostHooks: HookLostEvent[]
}

export interface AloneSetting {
  settings: Settings
  cwd: string
  library?: string | undefined
  /** Otherwise what it prints is dropped, unless it dies. */
  onLines?: ProcessEvents['onLines']
}

/** Has a disposable Python answer one request, outside any world. Rejects with the cause if it cannot. */
export async function askOnce<Name extends 'reportCoverage' | 'describeTorch'>(
  { settings, cwd, library, onLines = () => {} }: AloneSetting,
  method: Name,
  ...parameters: Parameters<PythonMethods[Name]>
): Promise<PythonAnswer<ReturnType<PythonMethods[Name]>>> {
  const binaries = await ensureBinaries((message) => console.error(message))
  const python = findPython(settings.python, cwd, process.env)
  const timeoutMs = settings.startTimeout ?? defaultStartTimeout(1)
  const temporary = new TemporaryFolder('vitest-nccl-python-')
  const folder = new ProbeFolder(temporary.under(tmpdir()))
  const errors: PythonError[] = []
  const heard: FollowedEvent[] = []
  let answer: { versions: PythonVersions; value: ReturnType<PythonMethods[Name]> } | undefined
  let obstacle: string | undefined
  const ask = async (versions: PythonVersions): Promise<void> => {
    obstacle = findObstacle(versions)
    if (!obstacle) answer = { versions, value: await link.ask(method, ...parameters) }
    // What it prints last is still to come. Otherwise an exit is not worth waiting for.
    if (obstacle || method !== 'reportCoverage') running.tree.kill()
  }
  const link = new Link<Pick<PythonEvents, 'started' | 'failed'>, PythonMethods>(
    (message) => running.tree.send(message),
    { started: (versions) => void ask(versions), failed: ({ error }) => errors.push(error) },
  )
  const running: ProbedProcess = new ProbedProcess(
    {
      binaries,
      watchesCalls: false,
      command: [python, RUN_PYTEST],
      speaksJson: true,
      env: { PYTHONUNBUFFERED: '1', ...userEnvironment(process.env, settings, 0) },
      cwd,
      folder,
      library,
      hasTerminal: false,
    },
    {
      onMessage: (message) => link.receive(message),
      onLines,
      onEvents: (events) => void heard.push(...events),
    },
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
  if (answer) return { ...answer, loaded, lostHooks }
  if (ending.how === 'unreadable')
    throw new Error(`${python} sent a message that the pool cannot read: ${ending.reason}`)
  const how = ending.how === 'signal' ? `was killed by ${ending.signal}` : 'ended with no answer'
  throw new Error(obstacle ?? `${python} ${how}:\n${indent(running.tree.lastOutput.join('\n'))}`)
}
