import { writeSync } from 'node:fs'
import pTimeout from 'p-timeout'
import { findTraceback, TRACEBACK_START } from '../../shared/parsers/python.ts'
import { summarizeRas } from '../../shared/parsers/ras.ts'
import { descendantsOf } from '../../shared/probes/processes.ts'
import { queryRas } from '../../shared/probes/ras.ts'
import { FORWARD_EVERY_MS, NcclLogTap } from '../../shared/process/nccl-log-tap.ts'
import { ProcessTree, type Stream } from '../../shared/process/process-tree.ts'
import type { RankConfig } from '../../shared/protocol/messages/lifecycle.ts'
import type {
  Ending,
  LaunchGrant,
  ProgramReport,
  RunningProgram,
} from '../../shared/protocol/programs.ts'
import { clearTimeout, setTimeout } from '../comm/real-timers.ts'
import { fillJunit, makePreloadable, probeVariables, programEnvironment } from './environment.ts'
import { ProbeFolder } from './probe-folder.ts'
import type { LaunchSettings } from './request.ts'

/** Of each stream, for the result. The ranks' own output has its own limit. */
const OUTPUT_KEPT = 16 << 20
/** After SIGINT, for a test framework to write its cases. */
const WRITE_TIMEOUT_MS = 1500

// Tests may fake these.
const now = performance.now.bind(performance)
const write = writeSync

/** As if the rank had printed it, so that the parent labels and bounds it. */
function print(stream: Stream, text: string): void {
  const bytes = Buffer.from(text)
  for (let done = 0; done < bytes.length; ) done += write(stream === 'stdout' ? 1 : 2, bytes, done)
}

/** A user's program as one rank runs it, under a reaper that ends all its descendants with it. */
export class ProgramProcess {
  readonly probeFolder: ProbeFolder
  readonly output = { stdout: '', stderr: '' }
  readonly report: Promise<ProgramReport>

  readonly #rank: number
  readonly #request: LaunchSettings
  readonly #grant: LaunchGrant
  readonly #process: ProcessTree
  readonly #tap: NcclLogTap
  readonly #startedAt = now()
  #timer: NodeJS.Timeout | undefined
  #failedAtMs: number | undefined
  #state: 'running' | 'stopped' | 'ended' = 'running'

  constructor(
    config: RankConfig,
    request: LaunchSettings,
    grant: LaunchGrant,
    inherited: NodeJS.ProcessEnv,
  ) {
    const probeFolder = new ProbeFolder(grant.folder)
    const env = programEnvironment(inherited, request, grant, probeFolder.junitFile)
    const preload = makePreloadable([
      ...(grant.library ? [grant.library] : []),
      config.libraryProbePath,
    ])
    this.probeFolder = probeFolder
    this.#rank = config.rank
    this.#request = request
    this.#grant = grant
    this.#tap = new NcclLogTap(env, (text) => this.#take('stdout', text))
    this.#process = new ProcessTree(
      {
        reaper: config.reaperPath,
        command: [
          ...request.wrap,
          ...request.command.map((word) => fillJunit(word, request, probeFolder.junitFile)),
        ],
        env: {
          ...env,
          ...probeVariables(env, probeFolder.folder),
          ...this.#tap.variables(probeFolder.logPattern, ['INIT', 'COLL']),
          LD_PRELOAD: undefined,
        },
        hasTerminal: false,
        program: {
          cwd: request.cwd,
          preload: [...(env.LD_PRELOAD ? [env.LD_PRELOAD] : []), ...preload.paths],
        },
      },
      { onMessage: () => {}, onLines: (stream, text) => this.#take(stream, text) },
    )
    this.#watchLogs()
    this.report = this.#process.ended.then((ending) => {
      preload.remove()
      return this.#describe(ending)
    })
  }

  /** Its stacks and what NCCL's RAS says, if it is still running. */
  async examine(): Promise<RunningProgram | undefined> {
    if (this.#state !== 'running') return undefined
    // From here on, whatever becomes of it is the pool's doing.
    this.#state = 'stopped'
    const family = this.#family()
    this.probeFolder.lookAt(family)
    const { rasPort } = this.#grant
    const [stacks, ras] = await Promise.all([
      this.probeFolder.dumpStacks(family),
      rasPort && this.probeFolder.logs.length > 0 ? queryRas(rasPort) : undefined,
    ])
    return { rank: this.#rank, stacks, ras: ras ? summarizeRas(ras) : undefined }
  }

  async stop(): Promise<void> {
    const [program] = this.#request.hasCases ? this.#family() : []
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
    this.#process.kill()
    await this.report
  }

  #family(): number[] {
    const { reaperPid } = this.#process
    return reaperPid && this.#state !== 'ended' ? descendantsOf(reaperPid) : []
  }

  #take(stream: Stream, text: string): void {
    // A peer that only lost its connection may exit sooner than the program that raised.
    if (stream === 'stderr' && text.includes(TRACEBACK_START))
      this.#failedAtMs = now() - this.#startedAt
    const all = this.output[stream] + text
    this.output[stream] = all.length > 2 * OUTPUT_KEPT ? all.slice(-OUTPUT_KEPT) : all
    print(stream, text)
  }

  #followLogs(): void {
    for (const { path } of this.probeFolder.logs) this.#tap.follow(path)
    this.#tap.forward()
  }

  #watchLogs(): void {
    this.#timer = setTimeout(() => {
      this.probeFolder.lookAtLoggers()
      this.#followLogs()
      this.#watchLogs()
    }, FORWARD_EVERY_MS)
  }

  #describe(ending: Ending): ProgramReport {
    const wasStopped = this.#state === 'stopped'
    this.#state = 'ended'
    clearTimeout(this.#timer)
    this.#followLogs()
    this.#tap.close()
    for (const stream of ['stdout', 'stderr'] as const)
      this.output[stream] = this.output[stream].slice(-OUTPUT_KEPT)
    return {
      rank: this.#rank,
      ending,
      wasStopped,
      failedAtMs: this.#failedAtMs ?? now() - this.#startedAt,
      traceback: findTraceback(this.output.stderr),
      lastOutput: this.#process.lastOutput,
      ...this.probeFolder.readFacts(this.#grant.library),
      cases: this.#request.hasCases ? this.probeFolder.readCases() : [],
    }
  }
}
