// What the probes report of the processes in a user's program.

import type { Crash, Ending } from './programs.ts'
import type { PythonError, PythonStacks } from './python.ts'
import type { LeavingEvent, WatchEvent } from './watched-calls.ts'

export interface ProcessIdentity {
  /** What multiprocessing calls it, or else its program. */
  name: string
  /** The pool started it. */
  isRoot: boolean
  isFromMultiprocessing: boolean
  /** The rank that its launcher gave it. `batch` is the same for those launched together. */
  launched: { rank: number; batch: string } | undefined
}

/** What one of PyTorch's two classes of multi-process tests expects of these processes. */
export interface HarnessEvent {
  type: 'harness'
  children: number[]
  /** A signal counts as its negative. With `null`, any will do. */
  statuses: number[] | null
  /** The reason, for each status that means a skip. */
  skips: Record<string, string>
}

/** A process writes these itself, and they reach the parent as they are. */
type OwnEvent =
  | WatchEvent
  | HarnessEvent
  /** `isFinal`: the process will now exit. Otherwise it is a worker, and only its task is over. */
  | { type: 'failed'; error: PythonError; isFinal: boolean }
  /** A worker that outlives the case has finished its part in it. */
  | { type: 'done'; isSkipped: boolean }
  /** Its parent has looked at an `exitcode` other than 0. */
  | { type: 'statusRead' }

export interface StartedLine {
  type: 'started'
  parent: number
  name: string
  /** The values of Open MPI's, MPICH's and torchrun's variables for the rank. */
  ranks: string[]
  /** Differs from one run of torchrun to the next. */
  job: string
}

/** multiprocessing has started it. `index` is that of `torch.multiprocessing.spawn`. */
export interface NamedLine {
  type: 'named'
  parent: number
  name: string
  index: number | null
}

/** A line of the probes' file of events. `status` is as `waitpid` gives it. */
export type EventLine = { pid: number } & (
  | OwnEvent
  | StartedLine
  | NamedLine
  | { type: 'reaped'; status: number }
  /** The first line of a program that came from a fork server. */
  | { type: 'forked'; reaper: number; helper: number | null }
  /** `address` is that of the communicator, as NCCL's log has it. */
  | { type: 'entered'; reason: LeavingEvent['reason']; address: string }
)

/** A process's first is its identity, which comes again if more becomes known. So does its end. */
export type ProcessEvent = { pid: number } & (
  | OwnEvent
  | ({ type: 'identity' } & ProcessIdentity)
  | { type: 'ended'; ending: Ending | undefined; crash: Crash | undefined }
  | { type: 'output'; stream: 'stdout' | 'stderr'; text: string }
)

const ABOUT_PROCESSES = new Set([
  'identity',
  'ended',
  'output',
  'harness',
  'failed',
  'done',
  'statusRead',
])

export function isWatchEvent(event: ProcessEvent): event is WatchEvent & { pid: number } {
  return !ABOUT_PROCESSES.has(event.type)
}

/** A process that was still running when the parent had it examined. */
export interface ExaminedProcess {
  pid: number
  name: string
  python: PythonStacks | undefined
  /** Of each thread, the main one first, if it uses NCCL and is no Python. */
  native: string[][]
  /** Those that are being handled in an except or finally block. */
  exceptions: PythonError[]
  state: 'asleep' | 'stopped' | 'running'
}

export interface Examination {
  processes: ExaminedProcess[]
  ras: string[] | undefined
}
