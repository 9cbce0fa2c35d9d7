import type { Stuck } from '../../engine/judge/stuck.ts'
import type { WorldLease } from '../../engine/placement/world-lease.ts'
import { mergeOutcomes } from '../../engine/verdicts/verdict.ts'
import { describeForPrograms, leaseGpus } from '../../engine/world/gpus.ts'
import { plainShape } from '../../engine/world/launch-plan.ts'
import { addLiveWorld, type LiveWorld, type Running } from '../../engine/world/live-worlds.ts'
import { RankProcesses } from '../../engine/world/rank-processes.ts'
import { describeOverdue, RanksLostError } from '../../engine/world/ranks-lost.ts'
import { plannedFacts, type StartedRank, type WorldPlan } from '../../engine/world/world-plan.ts'
import { reportUnrunnable } from '../../shared/programs/program-process.ts'
import type { WorldFacts } from '../../shared/protocol/facts.ts'
import type { Clearance } from '../../shared/protocol/messages/backend.ts'
import type { FollowerEvents, FollowerMethods } from '../../shared/protocol/messages/following.ts'
import type { LaunchGrant, LaunchOutcome, LaunchRequest } from '../../shared/protocol/programs.ts'
import type { Schedule } from '../../shared/protocol/schedule.ts'
import type { Fault, Outcome, Verdict } from '../../shared/protocol/verdicts.ts'
import { range } from '../../shared/ranks.ts'
import type { Print } from './launch-run.ts'
import { Launches } from './launches.ts'

export interface ProgramToRun
  extends Pick<LaunchRequest, 'command' | 'per' | 'timeoutMs' | 'graceMs'> {
  /** What the report calls it. */
  name: string
  print: Print
  schedule: Schedule | undefined
}

/** One run of a program that no test has launched, with a follower in the place of each rank. */
export class ProgramWorld implements LiveWorld {
  readonly facts: WorldFacts
  readonly plan: WorldPlan
  readonly running: Running

  readonly #leaveList = addLiveWorld(this)
  readonly #program: ProgramToRun
  readonly #processes: RankProcesses<FollowerMethods>
  readonly #launches: Launches

  constructor(plan: WorldPlan, lease: WorldLease, program: ProgramToRun, restarts: number) {
    this.plan = plan
    this.running = { file: plan.purpose, name: program.name, startTime: Date.now() }
    this.#program = program
    this.facts = plannedFacts(plan, restarts)
    this.#processes = new RankProcesses(plan, {
      specFor: () => 'follower',
      handlersFor: (rank): Pick<FollowerEvents, 'watched'> => ({
        watched: (events) => this.#launches.onEvents(rank, events),
      }),
      onLines: program.print,
      onAboutToBeLost: () => this.#processes.markLost(),
      onOverdue: (ranks, label, timeoutMs) => {
        const error = { name: 'TimeoutError', message: describeOverdue(label, timeoutMs, plan) }
        this.#processes.markLost(new RanksLostError([{ kind: 'timeout', ranks, error }]))
      },
    })
    this.#launches = new Launches(this.#processes, plan, {
      facts: this.facts,
      print: program.print,
      takeGpus: () =>
        describeForPrograms(leaseGpus(this.#processes, plan, lease), plan, this.facts),
      onEnded: () => {},
    })
    this.#launches.schedule = program.schedule
  }

  /** Resolves when all its processes are gone. */
  async run(): Promise<Verdict> {
    const startTime = Date.now()
    const outcome = await this.#launch().catch((error: unknown) => {
      if (!(error instanceof RanksLostError)) throw error
    })
    const faults = await this.kill()
    const { record, failure } = outcome ?? {}
    if (failure) {
      const { kind, culprits: ranks, message, origin } = failure
      faults.push({ kind, ranks, origin, error: { name: 'ProgramError', message } })
    }
    const durationMs = Date.now() - startTime
    const state = outcome && !failure ? 'pass' : 'blocked'
    const outcomes = new Map(
      range(this.plan.size).map((rank) => [
        rank,
        { state, errors: [], durationMs } satisfies Outcome,
      ]),
    )
    return {
      ...mergeOutcomes({ worldSize: this.plan.size, outcomes, faults }),
      forbidsRetry: !outcome,
      programs: record ? [record] : [],
      trace: { world: this.facts, calls: [], groups: [] },
    }
  }

  /** Rejects until the program has been started. */
  locate(isToBeStopped: boolean): Promise<Stuck> {
    return (
      this.#launches.locate(isToBeStopped) ?? Promise.reject(new Error('No program is running.'))
    )
  }

  kill(): Promise<Fault[]> {
    this.#leaveList()
    return this.#processes.killAndExplain(async (rank, ending) => ({
      rank,
      ending,
      subject: "The program's follower",
      crash: undefined,
      calls: [],
      lastOutput: [],
    }))
  }

  async #launch(): Promise<LaunchOutcome | undefined> {
    const { command, per, timeoutMs, graceMs } = this.#program
    const processes = this.#processes
    const request: LaunchRequest = {
      ...plainShape(per),
      command,
      env: {},
      timeoutMs,
      graceMs,
      usesOwnLibrary: false,
      hasCases: false,
    }
    const grants = await this.#launches.grant([request])
    const runAs = async (
      { host, env: inherited, ...own }: StartedRank,
      rank: number,
    ): Promise<LaunchOutcome> => {
      const link = processes.link(rank)
      const grant = (grants[rank] as Clearance).launch as LaunchGrant
      const start = {
        ...request,
        ...own,
        binaries: host.binaries,
        rank,
        cwd: process.cwd(),
        inherited,
        grant,
        isStreamed: true,
      }
      const report = await link
        .ask('runProgram', start)
        .catch((error: unknown) => reportUnrunnable(rank, error))
      const outcome = await this.#launches.ended(rank, report)
      if (!outcome.failure) await link.ask('dropLongLogs')
      return outcome
    }
    return (await processes.guard(Promise.all(this.plan.started.map(runAs))))[0]
  }
}
