import { constants } from 'node:os'
import pTimeout from 'p-timeout'
import { learnSecrets, maskText } from '../../shared/known-secrets.ts'
import { findTraceback } from '../../shared/parsers/python.ts'
import { handles, signalProcess } from '../../shared/probes/processes.ts'
import { print } from '../../shared/process/lines.ts'
import type { Stream } from '../../shared/process/process-tree.ts'
import { clearTimeout, setTimeout } from '../../shared/process/real-timers.ts'
import { programEnvironment } from '../../shared/programs/environment.ts'
import { ProbeFolder } from '../../shared/programs/probe-folder.ts'
import { ProbedProcess } from '../../shared/programs/probed-process.ts'
import type { RankConfig } from '../../shared/protocol/messages/lifecycle.ts'
import type { Examination, FollowedEvent } from '../../shared/protocol/process-events.ts'
import type { Ending, LaunchGrant, ProgramReport } from '../../shared/protocol/programs.ts'
import { fillJunit, type LaunchSettings } from './request.ts'
import { StoreHolder } from './store-holder.ts'

/** Of each stream, for the result. The ranks' own output has its own limit. */
const OUTPUT_KEPT = 16 << 20
/** After a signal, for a test framework to write its cases, or a program to clean up. */
const STOP_TIMEOUT_MS = 1500
const PROGRESS_EVERY_MS = 1000

/** A user's program as one rank runs it, under a reaper that ends all its descendants with it. */
export class ProgramProcess {
  readonly probeFolder: ProbeFolder
  readonly output = { stdout: '', stderr: '' }
  readonly report: Promise<ProgramReport>
  /** It outlasts the program. */
  readonly storeHolder: StoreHolder | undefined
  readonly #config: RankConfig
  readonly #request: LaunchSettings
  readonly #grant: LaunchGrant
  readonly #process: ProbedProcess
  readonly #separatesOutput: boolean
  #state: 'running' | 'stopped' | 'ended' = 'running'

  constructor(
    config: RankConfig,
    request: LaunchSettings,
    grant: LaunchGrant,
    inherited: NodeJS.ProcessEnv,
    onEvents: (events: FollowedEvent[]) => void,
  ) {
    const probeFolder = new ProbeFolder(grant.folder)
    const fill = (word: string): string => fillJunit(word, request, probeFolder.junitFile)
    const own = Object.entries(request.env).map(
      ([name, value]) => [name, value && fill(value)] as const,
    )
    learnSecrets(request.env, request.command)
    this.probeFolder = probeFolder
    this.#config = config
    this.#request = request
    this.#grant = grant
    this.#separatesOutput = request.isStreamed && request.per === 'node' && !config.debugger
    const env = programEnvironment(inherited, grant, {
      ...(config.debugger === 'elsewhere' && { PYTHONBREAKPOINT: '0' }),
      ...Object.fromEntries(own),
    })
    const holder =
      grant.sharesStore && config.rank === 0
        ? new StoreHolder(config.binaries.reaper, probeFolder, env)
        : undefined
    this.storeHolder = holder
    this.#process = new ProbedProcess(
      {
        ...grant,
        binaries: config.binaries,
        command: [...request.wrap, ...request.command.map(fill)],
        env,
        hasTerminal: false,
        sharesTerminal: config.debugger === 'here',
        cwd: request.cwd,
        folder: probeFolder,
        separatesOutput: this.#separatesOutput,
      },
      {
        onMessage: () => {},
        onLines: (stream, text) => this.#take(stream, text),
        onEvents,
        onMayNeedStore: holder && ((line) => holder.start(line)),
      },
    )
    if (request.isStreamed) this.#keepShowingProgress()
    this.report = this.#process.ended.then((ending) => this.#describe(ending))
  }

  async examine(options: { isToBeStopped: boolean }): Promise<Examination | undefined> {
    if (this.#state !== 'running') return undefined
    // From here on, whatever becomes of it is the pool's doing.
    if (options.isToBeStopped) this.#state = 'stopped'
    return this.#process.examine(options)
  }

  /** As torchrun does, it first sends SIGTERM, which is of use only to a process that handles it. */
  async stop(): Promise<void> {
    const { SIGINT, SIGTERM } = constants.signals
    const { family } = this.#process
    const warned = this.#request.hasCases
      ? family.slice(0, 1)
      : family.filter((pid) => handles(pid, SIGTERM) === true)
    for (const pid of warned) signalProcess(pid, this.#request.hasCases ? SIGINT : SIGTERM)
    const customTimers = { setTimeout, clearTimeout } as Pick<
      typeof globalThis,
      'setTimeout' | 'clearTimeout'
    >
    if (warned.length > 0)
      await pTimeout(this.#process.ended, {
        milliseconds: STOP_TIMEOUT_MS,
        message: false,
        customTimers,
      })
    this.#process.tree.kill()
    await this.report
  }

  #keepShowingProgress(): void {
    this.#process.tree.flushProgress()
    if (this.#state === 'running')
      setTimeout(() => this.#keepShowingProgress(), PROGRESS_EVERY_MS).unref()
  }

  #take(stream: Stream, text: string): void {
    const all = this.output[stream] + text
    this.output[stream] = all.length > 2 * OUTPUT_KEPT ? all.slice(-OUTPUT_KEPT) : all
    if (this.#separatesOutput) this.#process.tellOutput(stream, text)
    else if (this.#config.debugger !== 'here') print(stream, text)
  }

  #describe(ending: Ending): ProgramReport {
    const wasStopped = this.#state === 'stopped'
    this.#state = 'ended'
    for (const stream of ['stdout', 'stderr'] as const)
      this.output[stream] = this.output[stream].slice(-OUTPUT_KEPT)
    return {
      rank: this.#config.rank,
      ending,
      wasStopped,
      crash: this.#process.findCrash({ mayBeWrapped: this.#request.per === 'rank' }),
      traceback: findTraceback(maskText(this.output.stderr)),
      lastOutput: this.#process.tree.lastOutput,
      ...this.probeFolder.readFacts(this.#grant.library),
      cases: this.#request.hasCases ? this.probeFolder.readCases() : [],
    }
  }
}
