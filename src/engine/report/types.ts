// report.json. It is stored data: docs/report.schema.json describes it, and every view is drawn from it.

import type { Per } from '../../shared/options/types.ts'
import type {
  AxisFacts,
  BackendType,
  Capabilities,
  DeviceFacts,
  PytestFacts,
  RankFacts,
  SharingInEffect,
  WorkersFacts,
  WorldStart,
} from '../../shared/protocol/facts.ts'
import type { LostCheck } from '../../shared/protocol/lost-checks.ts'
import type { GivenVariables, ProgramCase, ProgramRecord } from '../../shared/protocol/programs.ts'
import type { RankCalls } from '../../shared/protocol/reported-calls.ts'
import type { NotRunCode } from '../../shared/protocol/states.ts'
import type { Cause, RaceFinding, Shortage } from '../../shared/protocol/verdicts.ts'
import type { Snapshot } from './snapshot.ts'

export const SCHEMA_VERSION = 1

export interface ReportedError {
  name: string
  message: string
  stack?: string
  diff?: string
}

/** What the user asked for, as opposed to what the ranks found. It is all that a rerun needs. */
export interface WorldSetup {
  /** Vitest's root, from the folder in which it was started. */
  root: string
  /** From that root. `null` if Vitest finds it by itself. */
  config: string | null
  /** The project's root, from the folder in which Vitest was started. */
  projectRoot: string
  lane: string | null
  /** `null` unless the order of the file's tests depends on it. */
  seed: number | null
  /** The config or the command line shuffles every file's tests. */
  shufflesTests: boolean
  backend: 'nccl' | 'host' | 'auto'
  /** The `library` option. `null` if it was searched for. */
  library: string | null
  sharing: 'network' | 'p2p' | 'never'
  checkCalls: boolean
  /** The next two options, if they were given. */
  virtualGpus?: boolean
  fork?: boolean
  /** The next two options, if they were on. */
  races?: number | string
  sanitize?: boolean
  /** The `seed` option in effect, from which it had its schedules and its Python ranks their hash seeds. */
  ranksSeed?: number
  variables: GivenVariables
  matrix: { name: string; axes: AxisFacts[] } | null
  /** For a pytest file: the options `python`, `pytest.args` and `pytest.mpi`. */
  pytest?: { python: string | null; args: string[]; mpi?: boolean }
  /** Present if pytest or `vitest-nccl pytest` made the run, or with a `program` `vitest-nccl launch`. */
  command?: { per: Per; timeoutSeconds: number | null; program?: string[]; cluster?: 'slurm' }
}

export interface ReportedWorld {
  id: number
  project: string
  size: number
  /** `null` if no test needed a backend, or it did not start. `ranks` is then empty, as it is for pytest. */
  backend: BackendType | null
  /** Why `backend: 'auto'` chose the host backend. */
  fallbackReason: string | null
  sharing: SharingInEffect
  setup: WorldSetup
  /** In a cluster, the host of each node that it used. */
  nodes: string[]
  /** The GPUs that it leased for programs. */
  gpus: DeviceFacts[]
  /** How many devices its programs saw in their place, if they were virtual. */
  virtualGpus?: number
  workers?: WorkersFacts
  ranks: RankFacts[]
  pytest?: PytestFacts
  /** One for each set of ranks that it stands for. */
  starts?: WorldStart[]
}

export interface RankOutput {
  rank: number
  /** The end of what it printed. */
  output: string
  isOutputCut?: boolean
}

export interface ReportedRank extends RankOutput, RankCalls {
  assertions: number
  durationMs: number
  errors: ReportedError[]
}

export interface ReportedGroup {
  name: string
  ranks: number[]
  /** For a program's group, `type` is a class, and `wraps` has the classes inside it. */
  backend: { type: string; wraps?: string[]; transports: string[]; capabilities: Capabilities }
}

/** A test, a suite or a file. */
export interface Place {
  project: string
  /** From the project's root. */
  file: string
  /** With its suites, joined by ` > `. Empty for a file. */
  name: string
  /** After a merge of different lanes. */
  lane?: string
}

/** What a failure has, inside a test or outside. */
export interface Failure extends Place {
  /** In a pytest file. Its path counts from the project's root. */
  nodeId?: string
  /** The id of a world. */
  world: number | null
  cause: Cause | null
  /** Equal for failures with one cause. Its form may change between releases. */
  causeKey?: string
  /** Merged over the ranks, culprit first. */
  errors: ReportedError[]
  reproduce: string | null
  /** Outside tests: that of each rank that printed anything. */
  outputs?: RankOutput[]
}

export interface ReportedTest extends Failure {
  state: 'pass' | 'fail' | 'skip' | 'todo'
  note: string | null
  durationMs: number
  attempts: number
  afterRestart: boolean
  /** The PYTHONHASHSEED of each rank of a pytest case. */
  hashSeeds?: (number | null)[]
  /** Which set of processes ran it, and when, in milliseconds since 1970. It says which tests came before it there. */
  turn?: { processes: string; startTime: number }
  /** The stacks of every thread of the processes that had to be stopped, with nothing folded. */
  stacks?: string
  /** Under `races`, unless it was exempt, ran on one rank or failed with no delay at first. */
  race?: RaceFinding
  /** The worker that ran it, if there were several. */
  worker?: number
  /** What it ran out of beside other cases. Its verdict is that of a second run, alone. */
  ranAgainAlone?: Shortage
  /** The cases of programs that the test launched. */
  cases: ProgramCase[]
  programs: Omit<ProgramRecord, 'groups' | 'cases'>[]
  groups: ReportedGroup[]
  /** Empty if it did not run. */
  ranks: ReportedRank[]
}

/** What a file's ranks were in when the run was interrupted. */
export interface Unfinished extends Place {
  outputs: RankOutput[]
  snapshot?: Snapshot
}

export interface NotRun extends Place {
  /** The earliest reports have none. */
  code?: NotRunCode
  reason: string
  /** The lanes that do run it, if a lane left it out. */
  lanes: string[]
}

export interface ReportedRun {
  id: string
  startedAt: string
  durationMs: number
  poolVersion: string
  /** Empty if Vitest had no part in the run. */
  vitestVersion: string
  nodeVersion: string
  /** How many of pytest's cases its options or plugins deselected, if any. */
  deselected?: number
  /** `null` outside a git repository. */
  commit: { sha: string; isDirty: boolean } | null
}

export interface Report {
  schemaVersion: typeof SCHEMA_VERSION
  /** The runs that it holds: one, or several after a merge. */
  runs: ReportedRun[]
  /** `'running'` in a file whose run is over means that the run was killed. */
  status: 'running' | 'passed' | 'failed' | 'interrupted'
  lane: string | null
  worlds: ReportedWorld[]
  tests: ReportedTest[]
  /** What failed outside any test. */
  errors: Failure[]
  notRun: NotRun[]
  unfinished?: Unfinished[]
  /** The warnings include the messages of `lostChecks`. */
  warnings: string[]
  lostChecks?: LostCheck[]
}
