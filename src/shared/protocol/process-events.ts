// What the probes report of the processes in a user's program.

import type { HookName, LostCheck } from './lost-checks.ts'
import type { Crash, Ending } from './programs.ts'
import type { OutsideWait, PythonError, PythonStacks } from './python.ts'
import type { HookEvent, LeavingEvent, WatchEvent } from './watched-calls.ts'

/** `records` are those of Python's logging, in pytest's process. */
export const OUTPUT_KINDS = ['stdout', 'stderr', 'records'] as const
export type OutputKind = (typeof OUTPUT_KINDS)[number]

/** A case's subtests come first, then the rest of its body, and last its teardown. */
export type CasePart = 'subtest' | 'body'

export interface ProcessIdentity {
  /** What multiprocessing calls it, or else its program. */
  name: string
  /** The pool started it. */
  isRoot: boolean
  isFromMultiprocessing: boolean
  /** The rank that its launcher gave it. `batch` is the same for those launched together. */
  launched: { rank: number; batch: string } | undefined
  /** The PYTHONHASHSEED of a Python that has one. */
  hashSeed?: number | undefined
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

/** A name that one of the Python probe's hooks needs is gone, or the hook has raised. */
export interface HookLostEvent {
  type: 'hookLost'
  hook: HookName
  /** Both are clauses: what no longer happens, and why. */
  loses: string
  reason: string
  /** Otherwise only time or tidiness is lost. */
  isCheck: boolean
}

/** It has started MPI. */
export interface MpiEvent {
  type: 'mpi'
  /** Its MPI_COMM_WORLD has no other member. */
  isAlone: boolean
  /** The user's own code uses MPI, and not only a library that looks for it. */
  isAskedFor: boolean
}

/** A Python process writes these, and they reach the parent as they are. */
type PythonEvent =
  | HookEvent
  | HarnessEvent
  | HookLostEvent
  | MpiEvent
  /** `isFinal`: the process will now exit. Otherwise it is a worker, and only its task is over. */
  | { type: 'failed'; error: PythonError; isFinal: boolean }
  /** A worker that outlives the case has finished its part in it. */
  | { type: 'done'; isSkipped: boolean }
  /** Its parent has looked at an `exitcode` other than 0. */
  | { type: 'statusRead' }
  /** NCCL's and PyTorch's for NCCL, as it joined a world. A wrapper or the program may have set them. */
  | { type: 'variables'; variables: Record<string, string> }
  /** A schedule has held it up at this point. */
  | { type: 'delayed'; point: string }
  /** While the pool looks for races, an attempt has used a CUDA stream for the first time. */
  | { type: 'streamUsed'; number: number }
  /** A fork has imported a module that its server could have. */
  | { type: 'slowImport'; module: string; durationMs: number }

export interface StartedLine {
  type: 'started'
  parent: number
  name: string
  /** The values of Open MPI's, MPICH's and torchrun's variables for the rank. */
  ranks: string[]
  /** Differs from one run of torchrun to the next. */
  job: string
  /** A Python interpreter is starting. That is never so for a fork. */
  isNewPython: boolean
}

/** multiprocessing has started it. `index` is that of `torch.multiprocessing.spawn`. */
export interface NamedLine {
  type: 'named'
  parent: number
  name: string
  index: number | null
}

/** Rank 0 has begun to import PyTorch, so another process can get ready to hold its store. */
export interface StoreLine {
  type: 'mayNeedStore'
  python: string
  path: string[]
}

/** All that the Python probe writes. */
export type ProbeLine =
  | PythonEvent
  | NamedLine
  | StoreLine
  /** The Python probe has started in it. */
  | { type: 'probed'; hashSeed: number | null }
  /** The first line of a program that came from a fork server. */
  | { type: 'forked'; reaper: number }
  /** It is the pool's own process among the program's. */
  | { type: 'helper' }
  /** `logBytes` is how long its NCCL log then was. */
  | { type: 'partEnded'; part: CasePart; logBytes: number }
  /** A rank has answered the request whose id is `after`, and begins the next case. Its output has these lengths. */
  | { type: 'startedEarly'; after: number; stdout: number; stderr: number; records: number }

/** A record in the probes' file of events. */
export type EventLine = { pid: number } & (
  | ProbeLine
  | StartedLine
  /** `status` is as `waitpid` gives it. */
  | { type: 'reaped'; status: number }
  /** `address` is that of the communicator, as NCCL's log has it. */
  | { type: 'entered'; reason: LeavingEvent['reason']; address: string }
  | { type: 'splitEnded' }
)

/** What is known of a program as a whole. These events name no process. */
export type ProgramEvent =
  /** `stopsWatching`: no call can be matched from now on. With `'log'`, only those in NCCL's log. */
  | { type: 'checkLost'; check: LostCheck; stopsWatching?: 'all' | 'log' }
  /** One of its processes wrote what is not in the protocol. */
  | { type: 'unreadable'; reason: string }
  | { type: 'partEnded'; part: CasePart }
  /** Later events belong to the case that follows the request whose id is `after`. */
  | { type: 'startedEarly'; after: number }

/** How many bytes have been read of a program's events, and of its first process's NCCL log. */
export interface ReadPosition {
  eventBytes: number
  logBytes: number
}

/** A process's first is its identity, which comes again if more becomes known. So does its end. */
export type ProcessEvent = { pid: number } & (
  | PythonEvent
  | WatchEvent
  | ({ type: 'identity' } & ProcessIdentity)
  | { type: 'ended'; ending: Ending | undefined; crash: Crash | undefined }
  | { type: 'output'; stream: OutputKind; text: string }
)

export type FollowedEvent = ProcessEvent | ProgramEvent

const LINE_TYPES: Record<EventLine['type'], true> = {
  group: true,
  call: true,
  stage: true,
  making: true,
  made: true,
  used: true,
  reconfigured: true,
  raised: true,
  timedWait: true,
  deviceIdle: true,
  touched: true,
  nonFinite: true,
  replicas: true,
  variables: true,
  delayed: true,
  streamUsed: true,
  harness: true,
  hookLost: true,
  mpi: true,
  failed: true,
  done: true,
  statusRead: true,
  slowImport: true,
  named: true,
  mayNeedStore: true,
  probed: true,
  forked: true,
  helper: true,
  partEnded: true,
  startedEarly: true,
  started: true,
  reaped: true,
  entered: true,
  splitEnded: true,
}

/** Throws unless this is of a kind that the protocol has. Tests check its fields against the schema. */
export function checkLine(value: unknown): EventLine {
  const { type, pid } = Object(value) as Partial<EventLine>
  if (!Object.hasOwn(LINE_TYPES, String(type)))
    throw new TypeError(`there is no event of the type ${JSON.stringify(type)}`)
  if (!Number.isInteger(pid)) throw new TypeError(`the event ${type} names no process`)
  return value as EventLine
}

const ABOUT_PROCESSES: Record<Exclude<ProcessEvent['type'], WatchEvent['type']>, true> = {
  identity: true,
  ended: true,
  output: true,
  harness: true,
  hookLost: true,
  mpi: true,
  failed: true,
  done: true,
  statusRead: true,
  slowImport: true,
  delayed: true,
  streamUsed: true,
  variables: true,
}

export function isWatchEvent(event: ProcessEvent): event is WatchEvent & { pid: number } {
  return !Object.hasOwn(ABOUT_PROCESSES, event.type)
}

/** A process that was still running when the parent had it examined. */
export interface ExaminedProcess {
  pid: number
  name: string
  python: PythonStacks | undefined
  /** Of each thread, the main one first, if it uses NCCL and is no Python. */
  native: string[][]
  wait?: OutsideWait | null
  /** The function of MPI's that a Python's main thread is in. */
  mpiCall?: string
  /** Those that are being handled in an except or finally block. */
  exceptions: PythonError[]
  state: 'asleep' | 'stopped' | 'running'
}

export interface Examination {
  processes: ExaminedProcess[]
  ras: string[] | undefined
}

export interface ExamineOptions {
  /** It allows what would disturb a program that is to go on. */
  isToBeStopped: boolean
  /** The answer is wanted within two seconds. Unless the program is to be stopped, it must notice nothing. */
  isHurried?: boolean
}
