import pTimeout from 'p-timeout'
import { findTraceback, TRACEBACK_START } from '../../shared/parsers/python.ts'
import { summarizeRas } from '../../shared/parsers/ras.ts'
import { queryRas } from '../../shared/probes/ras.ts'
import { print } from '../../shared/process/lines.ts'
import { type Stream } from '../../shared/process/process-tree.ts'
import { clearTimeout, setTimeout } from '../../shared/process/real-timers.ts'
import { programEnvironment } from '../../shared/programs/environment.ts'
import { ProbeFolder } from '../../shared/programs/probe-folder.ts'
import { ProbedProcess } from '../../shared/programs/probed-process.ts'
import type { RankConfig } from '../../shared/protocol/messages/lifecycle.ts'
import type {
  Ending,
  LaunchGrant,
  ProgramReport,
  RunningProgram,
} from '../../shared/protocol/programs.ts'
import type { LaunchSettings } from './request.ts'
import { fillJunit } from './request.ts'

/** Of each stream, for the result. The ranks' own output has its own limit. */
const OUTPUT_KEPT = 16 << 20
/** After SIGINT, for a test framework to write its cases. */
const WRITE_TIMEOUT_MS = 1500

// Tests may fake it.
const now = performance.now.bind(performance)

/** A user's program as one rank runs it, under a reaper that ends all its descendants with it. */
export class ProgramProcess {
  readonly probeFolder: ProbeFolder
  readonly output = { stdout: '', stderr: '' }
  readonly report: Promise<ProgramReport>

  readonly #rank: number
  readonly #request: LaunchSettings
  readonly #grant: LaunchGrant
  readonly #process: ProbedProcess
  readonly #startedAt = now()
  #failedAtMs: number | undefined
  #state: 'running' | 'stopped' | 'ended' = 'running'

  constructor(
    config: RankConfig,
    request: LaunchSettings,
    grant: LaunchGrant,
    inherited: NodeJS.ProcessEnv,
  ) {
    const probeFolder = new ProbeFolder(grant.folder)
    const fill = (word: string): string => fillJunit(word, request, probeFolder.junitFile)
    const own = Object.entries(request.env).map(
      ([name, value]) => [name, value && fill(value)] as const,
    )
    this.probeFolder = probeFolder
    this.#rank = config.rank
    this.#request = request
    this.#grant = grant
    this.#process = new ProbedProcess(
      {
        reaper: config.reaperPath,
        command: [...request.wrap, ...request.command.map(fill)],
        env: programEnvironment(inherited, request.per, grant, Object.fromEntries(own)),
        hasTerminal: false,
        cwd: request.cwd,
        folder: probeFolder,
        libraryProbe: config.libraryProbePath,
        library: grant.library,
        subsystems: ['INIT', 'COLL'],
      },
      { onMessage: () => {}, onLines: (stream, text) => this.#take(stream, text) },
    )
    this.report = this.#process.ended.then((ending) => this.#describe(ending))
  }

  /** Its stacks and what NCCL's RAS says, if it is still running. */
  async examine(): Promise<RunningProgram | undefined> {
    if (this.#state !== 'running') return undefined
    // From here on, whatever becomes of it is the pool's doing.
    this.#state = 'stopped'
    const { family } = this.#process
    this.probeFolder.lookAt(family)
    const { rasPort } = this.#grant
    const [stacks, ras] = await Promise.all([
      this.probeFolder.dumpStacks(family),
      rasPort && this.probeFolder.logs.length > 0 ? queryRas(rasPort) : undefined,
    ])
    return { rank: this.#rank, stacks, ras: ras ? summarizeRas(ras) : undefined }
  }

  async stop(): Promise<void> {
    const [program] = this.#request.hasCases ? this.#process.family : []
    if (program) {
      try {
        process.kill(program, 'SIGINT')
      } catch {
        // It has just ended.
      }
      const customTimers = { setTimeout, clearTimeout } as Pick<
        typeof globalThis,
        'setTimeout' | 'clearTimeout'
      >
      await pTimeout(this.#process.ended, {
        milliseconds: WRITE_TIMEOUT_MS,
        message: false,
        customTimers,
      })
    }
    this.#process.tree.kill()
    await this.report
  }

  #take(stream: Stream, text: string): void {
    // A peer that only lost its connection may exit sooner than the program that raised.
    if (stream === 'stderr' && text.includes(TRACEBACK_START))
      this.#failedAtMs = now() - this.#startedAt
    const all = this.output[stream] + text
    this.output[stream] = all.length > 2 * OUTPUT_KEPT ? all.slice(-OUTPUT_KEPT) : all
    print(stream, text)
  }

  #describe(ending: Ending): ProgramReport {
    const wasStopped = this.#state === 'stopped'
    this.#state = 'ended'

    for (const stream of ['stdout', 'stderr'] as const)
      this.output[stream] = this.output[stream].slice(-OUTPUT_KEPT)
    return {
      rank: this.#rank,
      ending,
      wasStopped,
      failedAtMs: this.#failedAtMs ?? now() - this.#startedAt,
      traceback: findTraceback(this.output.stderr),
      lastOutput: this.#process.tree.lastOutput,
      ...this.probeFolder.readFacts(this.#grant.library),
      cases: this.#request.hasCases ? this.probeFolder.readCases() : [],
    }
  }
}
