// What a pytest world learns of its Pythons, for the report.

import type { Judgement } from '../../engine/judge/judge.ts'
import { givenVariables } from '../../engine/placement/environment.ts'
import { keepFindings, warn } from '../../engine/watching/findings.ts'
import type { WatchedState } from '../../engine/watching/state.ts'
import { findStrayLibraries } from '../../engine/world/launch-plan.ts'
import { plannedFacts, type WorldPlan } from '../../engine/world/world-plan.ts'
import type { Per } from '../../shared/options/types.ts'
import type { WorldFacts } from '../../shared/protocol/facts.ts'
import type { LoadedFacts } from '../../shared/protocol/messages/following.ts'
import type { ProgramLibrary } from '../../shared/protocol/programs.ts'
import type { PytestOptions, PythonVersions } from '../../shared/protocol/pytest.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'
import { groupBy } from '../../shared/ranks.ts'

/** These variables change what pytest does, and Python or pytest itself reads them. */
const STEERING_VARIABLES = [
  'PYTEST_ADDOPTS',
  'PYTEST_DISABLE_PLUGIN_AUTOLOAD',
  'PYTEST_PLUGINS',
  'PYTEST_TIMEOUT',
  'PYTHONOPTIMIZE',
  'PYTHONPATH',
  'PYTHONWARNINGS',
]
/** These variables describe a machine, a shell or a job, and a rerun has its own. */
const OF_ONE_PLACE =
  /^(VITEST|PYTEST_|PYTHON|LD_|LC_|XDG_|CONDA|SSH_|SLURM|GITHUB_|RUNNER_|npm_|NODE_|_)|^(PATH|HOME|USER(NAME)?|LOGNAME|SHELL|PWD|HOSTNAME|LANG|TZ|TE?MP(DIR)?|DISPLAY|VIRTUAL_ENV|COLUMNS|LINES|\w*(TERM|COLOR)\w*)$/

const INSTEAD = new Map([
  ['-n', 'In a Vitest config, set pytest.workers.'],
  ['--pdb', 'Set debugRank, or VITEST_NCCL_DEBUG_RANK, to give a rank the terminal.'],
  ['--forked', 'The pool replaces ranks that crash.'],
])

export class PytestFindings {
  readonly facts: WorldFacts
  /** The library that the Pythons were made to load. */
  forced: ProgramLibrary | undefined

  readonly #plan: WorldPlan
  readonly #pytest: NonNullable<WorldFacts['pytest']>
  readonly #loaded = new Map<number, LoadedFacts>()
  readonly #variables = new Set<string>()

  constructor(plan: WorldPlan, per: Per, restarts: number) {
    this.#plan = plan
    this.#pytest = {
      per,
      python: '',
      pythonVersion: '',
      version: '',
      torch: null,
      libraries: [],
      transports: [],
      hasUsedNccl: false,
    }
    this.facts = { ...plannedFacts(plan, restarts), pytest: this.#pytest }
    this.#nameVariables(STEERING_VARIABLES)
  }

  addVersions({ path, version, pytestVersion = '', isForked }: PythonVersions): void {
    Object.assign(this.#pytest, {
      python: path,
      pythonVersion: version,
      version: pytestVersion,
      isForked: isForked && this.#pytest.isForked !== false,
    })
  }

  addUnforked(reason: string): void {
    warn(
      this.facts,
      `Python was started afresh and not forked, which takes longer, because ${reason}. With fork: false it is not tried.`,
    )
  }

  addOptions({ ignored }: PytestOptions): void {
    for (const flag of ignored)
      warn(this.facts, `pytest's ${flag} is ignored. ${INSTEAD.get(flag)}`)
  }

  /** A failure may depend on any variable that the suite reads, so its `Reproduce:` line has them. */
  addVariables(names: string[]): void {
    this.#nameVariables(names.filter((name) => !OF_ONE_PLACE.test(name)))
  }

  addLoaded(rank: number, loaded: LoadedFacts): void {
    const all = [...this.#loaded.set(rank, loaded).values()]
    const libraries = all.flatMap(({ library }) => library ?? [])
    Object.assign(this.#pytest, {
      torch: all.find(({ torch }) => torch)?.torch ?? null,
      libraries: groupBy(libraries, ({ path }) => path).map(([first]) => first),
      transports: [...new Set(all.flatMap(({ transports }) => transports))].sort(),
      hasUsedNccl: this.#plan.backend === 'nccl' && all.some(({ hasUsedNccl }) => hasUsedNccl),
    })
  }

  /** Keeps what a round's judgement says of the run, beyond its verdict. */
  addJudgement(judgement: Judgement, { slowImports }: WatchedState): void {
    keepFindings(this.facts, judgement, this.#plan.seed)
    for (const [module, durationMs] of slowImports)
      this.facts.slowImports.push({ module, durationMs })
  }

  findStrayLibraries(): Fault[] {
    const reports = Array.from(this.#loaded, ([rank, { library }]) => ({ rank, library }))
    return findStrayLibraries(reports, this.forced).map(({ ranks, text }) => ({
      kind: 'backend',
      ranks,
      error: {
        name: 'NcclError',
        message: `Python ${text}.\nUse a PyTorch that loads libnccl.so.2 by that name, or leave the option out.`,
      },
    }))
  }

  #nameVariables(names: string[]): void {
    const { environments, userVariables } = this.#plan
    for (const name of names) this.#variables.add(name)
    this.facts.variables = givenVariables(
      environments.map(({ user }) => user),
      userVariables.map((own) => [...own, ...this.#variables]),
    )
  }
}
