import { setMaxListeners } from 'node:events'
import pTimeout from 'p-timeout'
import type { Binaries } from '../../shared/addon/binaries.ts'
import type { ProcessEvents, ProcessSpec, RankProcess } from '../../shared/process/process-tree.ts'
import type { Link } from '../../shared/protocol/link.ts'
import type { Ending } from '../../shared/protocol/programs.ts'
import type { Host } from '../placement/host.ts'
import type { AgentMethods, Hello, ParentMethodsForAgent, ProcessResult } from './protocol.ts'

/** These variables describe the machine that has them, and must not travel from the parent's. */
const OF_ONE_MACHINE =
  /^(HOSTNAME|TMPDIR|DISPLAY|(CUDA|NVIDIA)_VISIBLE_DEVICES|SLURMD_\w+|SSH_\w+|XDG_RUNTIME_DIR)$/
/** These variables would make a rank, or a program that it launches, take itself for the launcher's own task. */
const OF_THE_AGENT =
  /^(OMPI_(?!ALLOW_)|PMIX?_|SLURM_(PROCID|LOCALID|NTASKS|NPROCS|GTIDS|TASK_PID|STEP))/

export interface Spawned {
  events: ProcessEvents
  settle: (result: ProcessResult) => void
}

/** A node that an agent serves. */
export class RemoteHost implements Host {
  readonly isRemote = true
  readonly hostname: string
  readonly address: string
  readonly interfaceName: string
  readonly binaries: Binaries
  readonly patienceMs: number
  readonly hello: Hello
  readonly processes = new Map<number, Spawned>()
  name: string

  readonly #link: Link<ParentMethodsForAgent, AgentMethods>
  /** The parent's variables as the launcher got them. */
  readonly #launchedWith: NodeJS.ProcessEnv
  readonly #lost = new AbortController()
  #ending: Ending | undefined
  #nextId = 0

  constructor(
    hello: Hello,
    link: Link<ParentMethodsForAgent, AgentMethods>,
    launchedWith: NodeJS.ProcessEnv,
    linkTimeoutMs: number,
  ) {
    this.hello = hello
    this.name = hello.alias ?? hello.hostname
    this.hostname = hello.hostname
    this.address = hello.address
    this.interfaceName = hello.interfaceName
    this.binaries = hello.binaries
    this.patienceMs = 2 * linkTimeoutMs
    this.#link = link
    this.#launchedWith = launchedWith
    setMaxListeners(0, this.#lost.signal)
  }

  /** The parent's variables, then what the launcher gave the node, then what Vitest and its config add. */
  inherit(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
    const entries = [
      ...Object.entries(env).filter(([name]) => !OF_ONE_MACHINE.test(name)),
      ...Object.entries(this.hello.env),
      ...Object.entries(env).filter(([name, value]) => this.#launchedWith[name] !== value),
    ]
    return Object.fromEntries(entries.filter(([name]) => !OF_THE_AGENT.test(name)))
  }

  readonly ask: Host['ask'] = (name, ...parameters) =>
    this.#guard(this.#link.ask(name, ...(parameters as never))) as never

  spawn(spec: ProcessSpec | 'follower', events: ProcessEvents): RankProcess {
    const id = this.#nextId++
    const result = { lastOutput: [] as string[], crashTrace: '' }
    const ended = new Promise<Ending>((resolve) => {
      const settle = ({ ending, ...rest }: ProcessResult): void => {
        this.processes.delete(id)
        Object.assign(result, rest)
        resolve(ending)
      }
      if (this.#ending) resolve(this.#ending)
      else this.processes.set(id, { events, settle })
    })
    this.#link.tell('spawn', id, spec)
    return Object.assign(result, {
      ended,
      send: (message: unknown) => this.#link.tell('send', id, message),
      // A loss reaches the caller through `ended`.
      drainOutput: () =>
        this.#guard(this.#link.ask('drainOutput', id)).catch(() => ended.then(() => {})),
      kill: () => this.#link.tell('kill', id),
      abandon: () => void this.processes.delete(id),
    })
  }

  /** Ends every process and request here, whichever node was lost. */
  markLost(reason: string, isOwn: boolean): void {
    const ending: Ending = { how: 'lost', reason, wasOnThatNode: isOwn }
    this.#ending = ending
    for (const { settle } of this.processes.values())
      settle({ ending, lastOutput: [], crashTrace: '' })
    // The ranks' loss must be known first, so that it is what the verdict gives.
    setImmediate(() => this.#lost.abort(new Error(reason)))
  }

  #guard<T>(work: Promise<T>): Promise<T> {
    return pTimeout(work, { milliseconds: Infinity, signal: this.#lost.signal })
  }
}
