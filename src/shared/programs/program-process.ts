import { constants } from 'node:os'
import pTimeout from 'p-timeout'
import { learnSecrets, maskText } from '../known-secrets.ts'
import { findTraceback } from '../parsers/python.ts'
import { handles, signalProcess } from '../machine/processes.ts'
import type { ProcessEvents, Stream } from '../process/process-tree.ts'
import { clearTimeout, setTimeout } from '../process/real-timers.ts'
import { programEnvironment } from '../programs/environment.ts'
import { ProbeFolder } from '../programs/probe-folder.ts'
import { ProbedProcess } from '../programs/probed-process.ts'
import type { ProgramStart } from '../protocol/messages/following.ts'
import type { Examination, ExamineOptions } from '../protocol/process-events.ts'
import { type Ending, JUNIT_PLACEHOLDER, type ProgramReport } from '../protocol/programs.ts'
import { messageOf } from '../text.ts'
import type { ProbedEvents } from './probed-process.ts'
import { StoreHolder } from './store-holder.ts'

/** Of each stream, for the result. The ranks' own output has its own limit. */
const OUTPUT_KEPT = 16 << 20
/** After a signal, for a test framework to write its cases, or a program to clean up. */
const STOP_TIMEOUT_MS = 1500
const PROGRESS_EVERY_MS = 1000

type LastWords = Pick<ProgramReport, 'traceback' | 'lastOutput'>

export function reportUnrunnable(rank: number, error: unknown): ProgramReport {
  return {
    rank,
    ending: { how: 'unrunnable', reason: messageOf(error) },
    wasStopped: false,
    crash: undefined,
    library: undefined,
    torch: undefined,
    traceback: [],
    lastOutput: [],
    transports: [],
    groups: [],
    cases: [],
  }
}

/** A user's program as one rank runs it, under a reaper that ends all its descendants with it. */
export class ProgramProcess {
  readonly probeFolder: ProbeFolder
  readonly output = { stdout: '', stderr: '' }
  readonly report: Promise<ProgramReport>
  /** It outlasts the program. */
  readonly storeHolder: StoreHolder | undefined
  readonly #start: ProgramStart
  readonly #print: ProcessEvents['onLines']
  readonly #process: ProbedProcess
  readonly #separatesOutput: boolean
  /** Those from before it was stopped, since it may then raise for want of its peers. */
  #lastWords: LastWords | undefined
  #state: 'running' | 'stopped' | 'ended' = 'running'

  constructor(
    start: ProgramStart,
    { onEvents, onLines }: Pick<ProbedEvents, 'onEvents' | 'onLines'>,
  ) {
    const { grant, binaries, hasCases } = start
    const probeFolder = new ProbeFolder(grant.folder)
    const fill = (word: string): string =>
      hasCases ? word.replaceAll(JUNIT_PLACEHOLDER, () => probeFolder.junitFile) : word
    const own = Object.entries(start.env).map(
      ([name, value]) => [name, value && fill(value)] as const,
    )
    learnSecrets({ ...start.inherited, ...start.env }, start.command)
    this.probeFolder = probeFolder
    this.#start = start
    this.#print = onLines
    this.#separatesOutput = start.isStreamed && start.per === 'node' && !start.debugger
    const env = programEnvironment(start.inherited, grant, {
      ...(start.debugger === 'elsewhere' && { PYTHONBREAKPOINT: '0' }),
      ...Object.fromEntries(own),
    })
    const holder =
      grant.sharesStore && start.rank === 0
        ? new StoreHolder(binaries.reaper, probeFolder, env)
        : undefined
    this.storeHolder = holder
    this.#process = new ProbedProcess(
      {
        ...grant,
        binaries,
        command: [...start.wrap, ...start.command.map(fill)],
        env,
        hasTerminal: false,
        sharesTerminal: start.debugger === 'here',
        cwd: start.cwd,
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
    if (start.isStreamed) this.#keepShowingProgress()
    this.report = this.#process.ended.then((ending) => this.#describe(ending))
  }

  async examine(options: ExamineOptions): Promise<Examination | undefined> {
    if (this.#state !== 'running') return undefined
    // From here on, whatever becomes of it is the pool's doing.
    if (options.isToBeStopped) {
      this.#state = 'stopped'
      await this.#process.tree.drainOutput()
      this.#lastWords = this.#readLastWords()
    }
    return this.#process.examine(options)
  }

  /** As torchrun does, it first sends SIGTERM, which is of use only to a process that handles it. */
  async stop(): Promise<void> {
    const { SIGINT, SIGTERM } = constants.signals
    const { family } = this.#process
    const warned = this.#start.hasCases
      ? family.slice(0, 1)
      : family.filter((pid) => handles(pid, SIGTERM) === true)
    for (const pid of warned) signalProcess(pid, this.#start.hasCases ? SIGINT : SIGTERM)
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

  /** Resolves when it and the holder of its store are gone. */
  async kill(): Promise<void> {
    this.#process.tree.kill()
    await Promise.all([this.report, this.storeHolder?.stop()])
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
    else if (this.#start.debugger !== 'here') this.#print(stream, text)
  }

  #readLastWords(): LastWords {
    const traceback = findTraceback(maskText(this.output.stderr))
    return { traceback, lastOutput: this.#process.tree.lastOutput }
  }

  #describe(ending: Ending): ProgramReport {
    const wasStopped = this.#state === 'stopped'
    this.#state = 'ended'
    for (const stream of ['stdout', 'stderr'] as const)
      this.output[stream] = this.output[stream].slice(-OUTPUT_KEPT)
    return {
      rank: this.#start.rank,
      ending,
      wasStopped,
      crash: this.#process.findCrash({ mayBeWrapped: this.#start.per === 'rank' }),
      ...(this.#lastWords ?? this.#readLastWords()),
      ...this.probeFolder.readFacts(this.#start.grant.library),
      cases: this.#start.hasCases ? this.probeFolder.readCases() : [],
    }
  }
}
