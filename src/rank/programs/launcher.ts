import { print } from '../../shared/process/lines.ts'
import type { ProgramProcess } from '../../shared/programs/program-process.ts'
import { NO_COMMUNICATOR, type SentCall } from '../../shared/protocol/calls.ts'
import { errorFromRefusal, ProgramError } from '../../shared/protocol/errors.ts'
import type { RankConfig } from '../../shared/protocol/messages/lifecycle.ts'
import type { ParentLink } from '../../shared/protocol/messages/methods.ts'
import type { Examination, ExamineOptions } from '../../shared/protocol/process-events.ts'
import type { LaunchGrant, ProgramReport } from '../../shared/protocol/programs.ts'
import { show } from '../../shared/text.ts'
import type { Activity } from '../comm/activity.ts'
import type { CallSite } from '../comm/call-site.ts'
import { checkRequest, type LaunchSettings } from './request.ts'
import { resultOf } from './result.ts'
import type { LaunchResult } from './types.ts'

/** What launching needs of its rank. None of it takes a communicator or a CUDA context. */
export interface LauncherServices {
  config: RankConfig
  parent: ParentLink
  activity: Activity
  /** Returns a function that starts the test's clock again. */
  stopClock(): () => void
  /** The rank's variables, without those that send its own NCCL log to the pool. */
  environment(): NodeJS.ProcessEnv
}

/** This rank's part in `launch`. The parent has the deadlines, and says when the program must stop. */
export class Launcher {
  readonly #services: LauncherServices
  #program: ProgramProcess | undefined

  constructor(services: LauncherServices) {
    this.#services = services
  }

  launch(command: unknown, options: unknown): Promise<LaunchResult> {
    const { activity, config } = this.#services
    return activity.perform((site) => {
      const request = checkRequest(command, options, config.rank)
      const call = this.#describe(request, site)
      return activity.enqueue(async () => {
        const restartClock = this.#services.stopClock()
        try {
          return await this.#run(request, call)
        } finally {
          await this.#program?.storeHolder?.stop()
          this.#program = undefined
          restartClock()
        }
      })
    })
  }

  async examine(options: ExamineOptions): Promise<Examination | undefined> {
    return this.#program?.examine(options)
  }

  async stop(): Promise<void> {
    await this.#program?.stop()
  }

  /** The commands may differ from rank to rank. What the parent acts on may not. */
  #describe(
    { per, hasCases: junit, usesOwnLibrary, checkCalls, virtualGpus }: LaunchSettings,
    { site }: CallSite,
  ): SentCall {
    const { activity } = this.#services
    const shared = {
      ...(per !== 'rank' && { per }),
      ...(junit && { junit }),
      ...(checkCalls !== undefined && { checkCalls }),
      ...(virtualGpus !== undefined && { virtualGpus }),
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

  async #run(request: LaunchSettings, call: SentCall): Promise<LaunchResult> {
    const { parent, config } = this.#services
    // Few tests launch, and it brings a parser of XML along.
    const copies = await import('../../shared/programs/program-process.ts')
    const { cwd: _cwd, wrap: _wrap, rejects, ...shared } = request
    const decision = await parent.ask('clear', call, shared)
    if ('refusal' in decision) throw errorFromRefusal(decision.refusal)
    const grant = decision.launch as LaunchGrant

    const runProgram = async (): Promise<ProgramReport> => {
      this.#program = new copies.ProgramProcess(
        {
          ...config,
          ...request,
          grant,
          inherited: this.#services.environment(),
          isStreamed: false,
        },
        { onEvents: (events) => parent.tell('watched', events), onLines: print },
      )
      return this.#program.report
    }
    const report =
      grant.runningRank === config.rank
        ? await runProgram().catch((error: unknown) => copies.reportUnrunnable(config.rank, error))
        : undefined
    const { record, failure } = await parent.ask('programEnded', report)
    const output = this.#program?.output ?? { stdout: '', stderr: '' }
    if (!failure) this.#program?.probeFolder.dropLongLogs()
    else if (rejects || failure.isFatal) throw new ProgramError(failure, record, output)
    return resultOf(record, grant.runningRank, { ...output, library: report?.library })
  }
}
