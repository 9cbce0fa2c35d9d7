import { join } from 'node:path'
import { withinAwake } from '../../engine/awake-time.ts'
import { withLimitExplained } from '../../engine/judge/limits.ts'
import type { ProgramGpus } from '../../engine/placement/gpu-numbers.ts'
import type { RoundOutcomes } from '../../engine/verdicts/verdict.ts'
import { keepFindings, warn } from '../../engine/watching/findings.ts'
import { type WatchedSetting, WatchedState } from '../../engine/watching/state.ts'
import type { Watch, WatchServices } from '../../engine/watching/watch.ts'
import { WatchedChildren } from '../../engine/watching/watched-children.ts'
import { WatchedRanks } from '../../engine/watching/watched-ranks.ts'
import type { CallLog } from '../../engine/world/call-log.ts'
import {
  findForcedLibrary,
  findStrayLibraries,
  planLaunch,
  pytestShape,
} from '../../engine/world/launch-plan.ts'
import { RankProcesses } from '../../engine/world/rank-processes.ts'
import { RanksLostError, setupFault } from '../../engine/world/ranks-lost.ts'
import type { WorldPlan } from '../../engine/world/world-plan.ts'
import type { WorldFacts } from '../../shared/protocol/facts.ts'
import type {
  PytestConfig,
  PytestFindings,
  PytestGrant,
} from '../../shared/protocol/messages/pytest.ts'
import type { LaunchGrant, ProgramLibrary } from '../../shared/protocol/programs.ts'
import type { Fault, Verdict } from '../../shared/protocol/verdicts.ts'
import { groupBy } from '../../shared/ranks.ts'
import { messageOf } from '../../shared/text.ts'
import { findForkServer, prepareForkServers } from './fork-servers.ts'

/** For a rank to get its Python's stacks, and what NCCL's RAS says. */
const EXAMINE_TIMEOUT_MS = 10_000

export interface PytestWorldServices {
  print: WatchServices['print']
  plan: WorldPlan
  processes: RankProcesses
  facts: WorldFacts
  takeGpus(): Promise<ProgramGpus[]>
  /** For a world that only lists tests, and has no folder for logs. */
  sharedDir(): string
  onFindings(findings: PytestFindings, folder: string): void
}

/** What the parent keeps for the ranks of a pytest file, from their start to their end. */
export class PytestWorld {
  readonly #setting: WatchedSetting
  readonly #watchServices: WatchServices

  readonly #services: PytestWorldServices
  readonly #loaded = new Map<number, NonNullable<PytestFindings['loaded']>>()
  readonly #counted = new WeakSet<Watch>()
  #started: Promise<LaunchGrant[]> | undefined
  #grants: LaunchGrant[] = []
  #forced: ProgramLibrary | undefined
  /** That of the latest round. */
  #state: WatchedState | undefined

  constructor(services: PytestWorldServices) {
    this.#services = services
    const { plan, processes, print } = services
    prepareForkServers(plan).catch(() => {})
    const { per = 'node', root = '', graceMs = 0 } = plan.pytest ?? {}
    this.#setting = { per, size: plan.size, isPytest: true, root, graceMs }
    this.#watchServices = {
      ranks: processes.ranks,
      isDebugging: plan.isDebugging,
      hostOf: (rank) => plan.slots[rank]?.host,
      print,
      examine: (rank, isToBeStopped) =>
        withinAwake(
          EXAMINE_TIMEOUT_MS,
          processes.guard(processes.link(rank).ask('examineProgram', { isToBeStopped })),
        ),
      isOver: () => processes.lostError !== undefined || processes.isDoomed,
      stop: () => processes.markLost(),
    }
  }

  watchRound(log: CallLog): Watch {
    const { processes } = this.#services
    const state = new WatchedState(this.#setting, this.#state, log)
    this.#state = state
    if (!state.ownRanks) return new WatchedChildren(this.#watchServices, state)
    const watch = new WatchedRanks(this.#watchServices, state)
    watch.onOutOfStep = () => {
      for (const rank of processes.ranks) processes.link(rank).tell('skipDeviceCheck')
    }
    return watch
  }

  judge(watch: Watch, round: RoundOutcomes): Verdict {
    const { plan, facts } = this.#services
    const { evidence, slowImports } = watch.state
    const strays = evidence?.used.size ? this.#findStrayLibraries() : []
    const judgement = watch.judge({ ...round, faults: [...round.faults, ...strays] })
    const { verdict } = judgement
    keepFindings(facts, judgement, plan.seed)
    // A round may be judged twice.
    if (!this.#counted.has(watch))
      for (const [module, durationMs] of slowImports) facts.slowImports.push({ module, durationMs })
    this.#counted.add(watch)
    return withLimitExplained(verdict, {
      gpus: facts.gpus,
      hasVirtualGpus: Boolean(facts.virtualGpus),
    })
  }

  /** Rejects if the ranks are lost. */
  async grant(rank: number): Promise<PytestGrant> {
    const { plan, processes } = this.#services
    this.#started ??= this.#start()
    const grant = (await this.#started)[rank] as LaunchGrant
    const source = await processes.guard(findForkServer(plan, grant, rank))
    if (source && 'reason' in source) this.#noteUnforked(source.reason)
    return {
      ...grant,
      config: plan.pytest as PytestConfig,
      backend: plan.backend,
      forkServer: source && 'address' in source ? source.address : undefined,
    }
  }

  learn(rank: number, findings: PytestFindings): void {
    const { facts, plan } = this.#services
    const { versions, options, loaded, unforked } = findings
    const pytest = facts.pytest
    if (!pytest) return
    if (versions)
      Object.assign(pytest, {
        python: versions.path,
        pythonVersion: versions.version,
        version: versions.pytestVersion ?? '',
        isForked: versions.isForked && pytest.isForked !== false,
      })
    if (unforked) this.#noteUnforked(unforked)
    for (const flag of options?.ignored ?? []) warn(facts, describeIgnored(flag))
    if (loaded) {
      const all = [...this.#loaded.set(rank, loaded).values()]
      pytest.torch = all.find(({ torch }) => torch)?.torch ?? null
      pytest.libraries = groupBy(
        all.flatMap(({ library }) => library ?? []),
        ({ path }) => path,
      ).map(([first]) => first)
      pytest.transports = [...new Set(all.flatMap(({ transports }) => transports))].sort()
      pytest.hasUsedNccl = plan.backend === 'nccl' && all.some(({ hasUsedNccl }) => hasUsedNccl)
    }
    this.#services.onFindings(findings, this.#grants[rank]?.folder ?? '')
  }

  #findStrayLibraries(): Fault[] {
    const reports = Array.from(this.#loaded, ([rank, { library }]) => ({ rank, library }))
    return findStrayLibraries(reports, this.#forced).map(({ ranks, text }) => ({
      kind: 'backend',
      ranks,
      error: {
        name: 'NcclError',
        message: `Python ${text}.\nUse a PyTorch that loads libnccl.so.2 by that name, or leave the option out.`,
      },
    }))
  }

  #noteUnforked(reason: string): void {
    warn(
      this.#services.facts,
      `Python was started afresh and not forked, which takes longer, because ${reason}. With fork: false it is not tried.`,
    )
  }

  async #start(): Promise<LaunchGrant[]> {
    const { plan, processes } = this.#services
    try {
      this.#forced = await findForcedLibrary(plan, { usesOwnLibrary: false })
      const gpus = await this.#services.takeGpus()
      const folder = join(plan.logFolder ?? this.#services.sharedDir(), 'pytest')
      const taken = { folder, gpus, library: this.#forced?.path }
      this.#grants = await planLaunch(plan, this.#services.facts, taken, pytestShape(plan))
      return this.#grants
    } catch (error) {
      processes.markLost(new RanksLostError([setupFault(messageOf(error))], { isFinal: true }))
      throw error
    }
  }
}

const INSTEAD = new Map([
  ['-n', 'The pool starts the processes.'],
  ['--reruns', 'Use --retry, which tries a case again on all ranks.'],
  ['--pdb', 'Set debugRank, or VITEST_NCCL_DEBUG_RANK, to give a rank the terminal.'],
  ['--forked', 'The pool replaces ranks that crash.'],
])

function describeIgnored(flag: string): string {
  return `pytest's ${flag} is ignored. ${INSTEAD.get(flag) ?? 'vitest-nccl repro runs the failures of a report again.'}`
}
