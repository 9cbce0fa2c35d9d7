import type { Activity } from '../comm/activity.ts'
import type { CallSite } from '../comm/call-site.ts'
import type { ParentLink } from '../comm/context.ts'
import { NO_COMMUNICATOR, type SentCall } from '../../shared/protocol/calls.ts'
import { errorFromRefusal, ProgramError } from '../../shared/protocol/errors.ts'
import type { RankBrief } from '../../shared/protocol/messages.ts'
import type {
  CopyReport,
  CopyScene,
  LaunchGrant,
  LoggedCalls,
} from '../../shared/protocol/programs.ts'
import { messageOf, show } from '../../shared/text.ts'
import type { Copy } from './program-process.ts'
import { checkRequest, type LaunchRequest } from './request.ts'
import { resultOf } from './result.ts'
import type { LaunchResult } from './types.ts'

/** What launching needs of its rank. None of it takes a communicator or a CUDA context. */
export interface LauncherHost {
  brief: RankBrief
  parent: ParentLink
  activity: Activity
  /** Returns a function that starts the test's clock again. */
  stopClock(): () => void
  /** The rank's variables, without those that send its own NCCL log to the pool. */
  environment(): NodeJS.ProcessEnv
}

function unrunnable(rank: number, error: unknown): CopyReport {
  const nothing = { traceback: [], lastOutput: [], transports: [], groups: [], cases: [] }
  const ending = { how: 'unrunnable', reason: messageOf(error) } as const
  return {
    rank,
    ending,
    wasStopped: false,
    failedAtMs: 0,
    library: undefined,
    torch: undefined,
    ...nothing,
  }
}

/** This rank's part in `launch`. The parent keeps the time, and says when a copy must stop. */
export class Launcher {
  readonly #host: LauncherHost
  #copy: Copy | undefined

  constructor(host: LauncherHost) {
    this.#host = host
  }

  launch(command: unknown, options: unknown): Promise<LaunchResult> {
    const { activity, brief } = this.#host
    return activity.perform((site) => {
      const request = checkRequest(command, options, brief.rank)
      const call = this.#describe(request, site)
      return activity.enqueue(async () => {
        const restartClock = this.#host.stopClock()
        try {
          return await this.#run(request, call)
        } finally {
          this.#copy = undefined
          restartClock()
        }
      })
    })
  }

  async examine(): Promise<CopyScene | undefined> {
    return this.#copy?.examine()
  }

  async stop(): Promise<void> {
    await this.#copy?.stop()
  }

  readCalls(): LoggedCalls[] {
    return (this.#copy?.evidence.readCalls() ?? []).map((calls) => ({
      rank: this.#host.brief.rank,
      ...calls,
    }))
  }

  /** The commands may differ from rank to rank. What the parent acts on may not. */
  #describe({ per, hasCases: junit, usesOwnLibrary }: LaunchRequest, { site }: CallSite): SentCall {
    const { activity } = this.#host
    const shared = {
      ...(per !== 'rank' && { per }),
      ...(junit && { junit }),
      ...(usesOwnLibrary && { library: 'own' }),
    }
    const group = { communicator: NO_COMMUNICATOR, name: 'world' }
    return {
      kind: 'launch',
      options: Object.keys(shared).length > 0 ? show(shared) : '',
      group,
      phase: activity.phase,
      site,
    }
  }

  async #run(request: LaunchRequest, call: SentCall): Promise<LaunchResult> {
    const { parent, brief } = this.#host
    // Few tests launch, and it brings a parser of XML along.
    const copies = await import('./program-process.ts')
    const { command, per, timeoutMs, graceMs, usesOwnLibrary, hasCases, rejects } = request
    const ruling = await parent.ask('clear', call, {
      command,
      per,
      timeoutMs,
      graceMs,
      usesOwnLibrary,
      hasCases,
    })
    if ('refusal' in ruling) throw errorFromRefusal(ruling.refusal)
    const grant = ruling.launch as LaunchGrant

    const runCopy = async (): Promise<CopyReport> => {
      this.#copy = new copies.Copy(brief, request, grant, this.#host.environment())
      return this.#copy.report
    }
    const report =
      grant.copy === brief.rank
        ? await runCopy().catch((error: unknown) => unrunnable(brief.rank, error))
        : undefined
    const { record, failure } = await parent.ask('programEnded', report)
    const output = this.#copy?.output ?? { stdout: '', stderr: '' }
    if (!failure) this.#copy?.evidence.dropLongLogs()
    else if (rejects || failure.isFatal) throw new ProgramError(failure, record, output)
    return resultOf(record, grant.copy, { ...output, library: report?.library })
  }
}
