// Messages between the engine and a follower: a task in a worker thread that runs one pytest or
// one program, and reads the events and logs that it writes.

import type { Binaries } from '../../addon/binaries.ts'
import type { Per } from '../../options/types.ts'
import type { FollowedEvent, ReadPosition } from '../process-events.ts'
import type {
  Crash,
  DebuggerPlace,
  Ending,
  LaunchGrant,
  LaunchRequest,
  ProgramReport,
} from '../programs.ts'
import type { RankProgramMethods } from './programs.ts'

export interface PythonStart {
  binaries: Binaries
  /** The interpreter, with its flags and any words that wrap it. */
  python: string[]
  cwd: string
  env: NodeJS.ProcessEnv
  grant: LaunchGrant
  per: Per
  debugger: DebuggerPlace
  /** The address of the server from which it is to be forked. */
  forkServer: string | undefined
  /** It has a place in an MPI world. */
  usesMpi: boolean
  /** Its logs and coverage data go to the grant's folder once it has ended. */
  keepsLogs: boolean
}

export interface ProgramStart extends Pick<LaunchRequest, 'command' | 'env' | 'per' | 'hasCases'> {
  binaries: Binaries
  rank: number
  wrap: string[]
  cwd: string
  /** The rank's variables, on top of which come the grant's and then `env`. */
  inherited: NodeJS.ProcessEnv
  grant: LaunchGrant
  debugger: DebuggerPlace
  /** Someone reads its output as it comes. Otherwise the result has all of it, in its order. */
  isStreamed: boolean
}

export interface PythonEnd {
  ending: Ending
  crash: Crash | undefined
}

export interface LoadedFacts extends Pick<ProgramReport, 'library' | 'transports' | 'torch'> {
  hasUsedNccl: boolean
}

export interface FollowerMethods extends RankProgramMethods {
  startPython(start: PythonStart): void
  toPython(message: unknown): void
  runProgram(start: ProgramStart): Promise<ProgramReport>
  dropLongLogs(): void
}

export interface FollowerEvents {
  /** With these events, the engine has all that lie before `position`. */
  watched(events: FollowedEvent[], position?: ReadPosition): void
  /** It comes after all the events that Python wrote before it. */
  fromPython(message: unknown): void
  /** It comes again whenever it may have changed. */
  loaded(facts: LoadedFacts): void
  /** A bad end is told at once, while the process may still be letting go of its GPU. */
  pythonEnded(end: PythonEnd): void
}
