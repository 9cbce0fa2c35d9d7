import { parseCrashTrace } from '../../shared/parsers/crash-trace.ts'
import { Tail } from '../../shared/process/lines.ts'
import { signalName } from '../../shared/process/process-tree.ts'
import type {
  HarnessEvent,
  MpiEvent,
  ProcessEvent,
  ProcessIdentity,
} from '../../shared/protocol/process-events.ts'
import type { Ending } from '../../shared/protocol/programs.ts'
import type { PythonError } from '../../shared/protocol/python.ts'
import type { CrashFacts } from '../verdicts/deaths.ts'

/** What is known of one process in a user's program. */
export interface WatchedProcess extends ProcessIdentity {
  /** The number of the program that the pool started above this process. */
  owner: number
  pid: number
  /** Events are numbered as they come. These are the numbers of its first and of its end. */
  appearedAt: number
  endedAt?: number
  /** Nothing, if it is gone and nobody has said how. */
  ending?: Ending | undefined
  crash?: CrashFacts | undefined
  /** The exception that ended it, or its task. */
  exception?: PythonError | undefined
  wasStatusRead: boolean
  /** The process was part of an earlier case's failure, or ended in that case, and says nothing of this one. */
  isPast?: boolean
  harness?: HarnessEvent | undefined
  mpi?: MpiEvent | undefined
  /** NCCL's, as it last joined a world. */
  variables?: Record<string, string>
  tail: Tail
}

/** The processes of a pytest file's ranks, or of one launch. */
export class ProcessTable {
  readonly #processes = new Map<string, WatchedProcess>()
  #eventCount = 0

  /** In the order in which they appeared. */
  get all(): WatchedProcess[] {
    return [...this.#processes.values()]
  }

  find(owner: number, pid: number): WatchedProcess | undefined {
    return this.#processes.get(`${owner} ${pid}`)
  }

  /** A harness reaps its children, and so reports their ends again, only as it starts the next. */
  beginCase(): void {
    for (const process of this.#processes.values()) {
      process.isPast ||= process.endedAt !== undefined
      process.harness = undefined
    }
  }

  /** Returns the process that the event is about. */
  add(owner: number, event: ProcessEvent): WatchedProcess | undefined {
    this.#eventCount++
    if (event.type === 'identity') return this.#identify(owner, event)
    const process = this.find(owner, event.pid)
    if (!process) return undefined
    if (event.type === 'failed') process.exception = event.error
    else if (event.type === 'variables') process.variables = event.variables
    else if (event.type === 'mpi') process.mpi = event
    else if (event.type === 'statusRead') process.wasStatusRead = true
    else if (event.type === 'output') process.tail.add(event.text)
    else if (event.type === 'ended') this.#end(process, event)
    else if (event.type === 'harness')
      for (const pid of event.children)
        Object.assign(this.find(owner, pid) ?? {}, { harness: event })
    return process
  }

  #identify(owner: number, identity: ProcessIdentity & { pid: number }): WatchedProcess {
    const known = this.find(owner, identity.pid)
    const process =
      known && known.endedAt === undefined
        ? Object.assign(known, identity)
        : {
            ...identity,
            owner,
            appearedAt: this.#eventCount,
            wasStatusRead: false,
            tail: new Tail(),
          }
    this.#processes.set(`${owner} ${identity.pid}`, process)
    return process
  }

  #end(
    process: WatchedProcess,
    { crash, ...event }: Extract<ProcessEvent, { type: 'ended' }>,
  ): void {
    const signal = crash && parseCrashTrace(crash.trace)?.signal
    const ending =
      event.ending ??
      (signal ? ({ how: 'signal', signal: signalName(signal) } as const) : undefined)
    process.endedAt ??= this.#eventCount
    process.ending = ending
  }
}

export function hasEndedBadly({ ending }: Pick<WatchedProcess, 'ending'>): boolean {
  return ending !== undefined && !(ending.how === 'exit' && ending.status === 0)
}

const FAULT_SIGNALS = ['SIGSEGV', 'SIGBUS', 'SIGILL', 'SIGFPE', 'SIGABRT', 'SIGTRAP']

export function isCrash(ending: Ending | undefined): boolean {
  return ending?.how === 'signal' && FAULT_SIGNALS.includes(ending.signal)
}

/** Programs, and PyTorch's watchdog, answer an error of NCCL's with an exit or an abort. */
export function mayFollowFromPeer(ending: Ending | undefined): boolean {
  return ending?.how === 'exit' || (ending?.how === 'signal' && ending.signal === 'SIGABRT')
}

/** Most likely its parent stopped it, as launchers do once another rank has failed. */
export function wasStopped({ ending }: Pick<WatchedProcess, 'ending'>): boolean {
  return ending?.how === 'signal' && !isCrash(ending) && !ending.isOutOfMemory
}
