import { join } from 'node:path'
import type { Stuck } from '../../engine/judge/stuck.ts'
import { givenVariables } from '../../engine/placement/environment.ts'
import type { ProgramGpus } from '../../engine/placement/gpu-numbers.ts'
import { keepFindings } from '../../engine/watching/findings.ts'
import { findForcedLibrary, planLaunch } from '../../engine/world/launch-plan.ts'
import type { WorldPlan } from '../../engine/world/world-plan.ts'
import { learnSecrets } from '../../shared/known-secrets.ts'
import type { WorldFacts } from '../../shared/protocol/facts.ts'
import type { Clearance, OrRefusal } from '../../shared/protocol/messages/backend.ts'
import type { FollowedEvent } from '../../shared/protocol/process-events.ts'
import type {
  GivenVariables,
  LaunchOutcome,
  LaunchRequest,
  ProgramRecord,
  ProgramReport,
} from '../../shared/protocol/programs.ts'
import { allowForDelays, type Schedule } from '../../shared/protocol/schedule.ts'
import { messageOf } from '../../shared/text.ts'
import { LaunchRun, type Print, type ProgramRanks } from './launch-run.ts'

export interface LaunchServices {
  facts: WorldFacts
  print: Print
  takeGpus(): Promise<ProgramGpus[]>
  onEnded(record: ProgramRecord): void
}

/** The variables of NCCL, CUDA and PyTorch that `env` gives the ranks' programs differently. */
function findDiffering(requests: LaunchRequest[]): GivenVariables {
  const running = requests.filter(({ per }) => per === 'rank')
  const given = givenVariables(
    running.map(({ env }) =>
      Object.fromEntries(Object.entries(env).filter(([, value]) => value !== undefined)),
    ),
    [],
  )
  return Object.fromEntries(Object.entries(given).filter(([, value]) => Array.isArray(value)))
}

/** A world's launches, one after another. */
export class Launches {
  /** The delays of the attempt to which the next launch belongs. */
  schedule: Schedule | undefined

  readonly #processes: ProgramRanks
  readonly #plan: WorldPlan
  readonly #services: LaunchServices
  #count = 0
  #run: LaunchRun | undefined
  #outcome: Promise<LaunchOutcome> | undefined

  constructor(processes: ProgramRanks, plan: WorldPlan, services: LaunchServices) {
    this.#processes = processes
    this.#plan = plan
    this.#services = services
  }

  /** Every rank has called `launch`. Rejects if the ranks are lost. */
  async grant(requests: LaunchRequest[]): Promise<OrRefusal<Clearance>[]> {
    const longest = (field: 'timeoutMs' | 'graceMs'): number =>
      Math.max(...requests.map((each) => each[field]))
    const request = {
      ...(requests[0] as LaunchRequest),
      timeoutMs: longest('timeoutMs'),
      graceMs: longest('graceMs'),
    }
    for (const { env, command } of requests) learnSecrets(env, command)
    try {
      const forced = await findForcedLibrary(this.#plan, request)
      const gpus = await this.#services.takeGpus()
      const folder = join(this.#plan.logFolder ?? '', `launch-${++this.#count}`)
      const { facts, print } = this.#services
      const grants = await planLaunch(
        this.#plan,
        facts,
        { folder, gpus, library: forced?.path },
        request,
        this.schedule,
      )
      const hasVirtualGpus = grants.some((grant) => grant.hasVirtualGpus)
      this.#run = new LaunchRun(
        this.#processes,
        this.#plan,
        {
          ...request,
          timeoutMs: allowForDelays(request.timeoutMs, this.schedule),
          forced,
          hasVirtualGpus,
          gpus: facts.gpus,
          variables: findDiffering(requests),
        },
        print,
      )
      this.#outcome = this.#run.outcome.then(({ judgement, ...outcome }) => {
        this.#run = undefined
        keepFindings(facts, judgement, this.#plan.seed)
        this.#services.onEnded(outcome.record)
        return outcome
      })
      this.#outcome.catch(() => {})
      return grants.map((launch) => ({ launch }))
    } catch (error) {
      return this.#processes.refuse(messageOf(error))
    }
  }

  ended(rank: number, report: ProgramReport | undefined): Promise<LaunchOutcome> {
    this.#run?.ended(rank, report)
    return this.#outcome ?? Promise.reject(new Error('No program was launched.'))
  }

  onEvents(rank: number, events: FollowedEvent[]): void {
    this.#run?.onEvents(rank, events)
  }

  /** Nothing, between launches. */
  locate(isToBeStopped: boolean): Promise<Stuck> | undefined {
    return this.#run?.locate(isToBeStopped)
  }

  cancel(): void {
    this.#run?.cancel()
  }
}
