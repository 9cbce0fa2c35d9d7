import { join } from 'node:path'
import type { BackendType, WorldFacts } from '../../shared/protocol/facts.ts'
import type { PytestFindings } from '../../shared/protocol/messages/pytest.ts'
import type { LaunchGrant, ProgramLibrary } from '../../shared/protocol/programs.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'
import { groupBy } from '../../shared/ranks.ts'
import { messageOf } from '../../shared/text.ts'
import { findForcedLibrary, findStrayLibraries, planLaunch } from '../programs/launch-plan.ts'
import { WatchedGroups } from '../watching/watched-groups.ts'
import { RankProcesses } from '../world/rank-processes.ts'
import { RanksLostError, setupFault } from '../world/ranks-lost.ts'
import type { WorldPlan } from '../world/world-plan.ts'

export interface PytestWorldServices {
  plan: WorldPlan
  processes: RankProcesses
  facts: WorldFacts
  takeGpus(): Promise<void>
  /** For a world that only lists tests, and has no folder for logs. */
  sharedDir(): string
  onFindings(findings: PytestFindings, folder: string): void
}

/** What the parent keeps for the ranks of a pytest file, from their start to their end. */
export class PytestWorld {
  readonly groups: WatchedGroups

  readonly #services: PytestWorldServices
  readonly #loaded = new Map<number, NonNullable<PytestFindings['loaded']>>()
  #started: Promise<LaunchGrant[]> | undefined
  #grants: LaunchGrant[] = []
  #forced: ProgramLibrary | undefined

  constructor(services: PytestWorldServices) {
    this.#services = services
    this.groups = new WatchedGroups(services.plan.size)
  }

  /** Rejects if the ranks are lost. */
  async grant(rank: number): Promise<LaunchGrant & { backend: BackendType }> {
    this.#started ??= this.#start()
    return { ...((await this.#started)[rank] as LaunchGrant), backend: this.#services.plan.backend }
  }

  learn(rank: number, findings: PytestFindings): void {
    const { facts, plan } = this.#services
    const { versions, options, loaded } = findings
    const pytest = facts.pytest
    if (!pytest) return
    if (versions)
      Object.assign(pytest, {
        python: versions.path,
        pythonVersion: versions.version,
        version: versions.pytestVersion ?? '',
      })
    for (const flag of options?.ignored ?? []) this.#warn(describeIgnored(flag))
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

  /** What no test may pass with. It also brings the warnings up to date. */
  check(): Fault[] {
    const { unwatchedReason } = this.groups
    if (unwatchedReason)
      this.#warn(
        `Calls in ${this.#services.plan.purpose} were not watched, because ${unwatchedReason}.`,
      )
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

  #warn(warning: string): void {
    const { warnings } = this.#services.facts
    if (!warnings.includes(warning)) warnings.push(warning)
  }

  async #start(): Promise<LaunchGrant[]> {
    const { plan, processes } = this.#services
    try {
      this.#forced = await findForcedLibrary(plan, { usesOwnLibrary: false })
      await this.#services.takeGpus()
      const folder = join(plan.logFolder ?? this.#services.sharedDir(), 'pytest')
      this.#grants = await planLaunch(plan, folder, 'rank', this.#forced?.path)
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
