export const BACKENDS = ['nccl', 'host', 'auto'] as const
export const SHARINGS = ['network', 'p2p', 'never'] as const
export const MAX_WORLD_SIZE = 256
export const MAX_WORKERS = 64
export const MAX_SEED = 999_999_999
export const DEFAULT_LINK_TIMEOUT_MS = 15_000
export const DEFAULT_GRACE_MS = 5000
export const DEFAULT_OUTPUT_DIR = '.vitest-nccl'

export type WorldSize = number | 'gpus'
/** `undefined` removes a variable that the ranks would inherit. */
export type Variables = Record<string, string | number | undefined>
/** A string is split into words as a shell would split it, but no shell runs. */
export type Command = string | readonly string[]

export interface ClusterOptions {
  /** How many, or their names, by which one that never arrives can be named. */
  nodes: number | readonly string[]
  /** Starts the command that follows it once on each node, as `srun` and `mpirun` do. */
  launcher: Command
  /** An address or interface of this machine that the nodes can reach. */
  address?: string
  /** Milliseconds of silence after which a node, or the parent, is taken for lost. @default 15000 */
  linkTimeout?: number
}

export const PERS = ['rank', 'node'] as const
export type Per = (typeof PERS)[number]

export interface PytestFileOptions {
  /** Further arguments for pytest. */
  args?: Command
  /** `'rank'` runs pytest on every rank, as torchrun does. `'node'` runs it once. @default 'node' */
  per?: Per
  /** Milliseconds that stuck ranks get to raise an error of their own. @default 5000 */
  grace?: number
  /** How many cases run at once, each on a world of its own. @default 1 */
  workers?: number | 'auto'
  /** The ranks form one MPI world. `per` is then `'rank'` by default. @default false */
  mpi?: boolean
  /** It makes that world. By default it is the `mpiexec` beside the interpreter, else that on the PATH. */
  mpiexec?: Command
}

export interface WorldOptions {
  /** 1 to 256, or `'gpus'` for one rank per visible GPU. @default 2 */
  worldSize?: WorldSize
  /** `'auto'` uses `'host'` only where there is no GPU. @default 'nccl' */
  backend?: (typeof BACKENDS)[number]
  /** A libnccl file or its prefix. Searched for by default. */
  library?: string
  /** How ranks share a GPU when there are too few. @default 'network' */
  sharing?: (typeof SHARINGS)[number]
  /** Variables for the ranks. */
  env?: Variables | ((rank: number) => Variables)
  /** Milliseconds for each step outside a test: spawn, import, world start, shutdown. */
  startTimeout?: number
  /** `false` sends calls straight to the backend, and compares them afterwards. @default true */
  checkCalls?: boolean
  /** Where ranks share GPUs, a program sees one device for each rank. @default true */
  virtualGpus?: boolean
  /** A command put before each rank's own. */
  wrap?: Command | ((rank: number) => Command | undefined)
  /** This rank alone gets `wrap`, the terminal and the inspector. All deadlines stop. */
  debugRank?: number
  /** Runs the ranks on several nodes. `'slurm'` takes them from the allocation. */
  cluster?: ClusterOptions | 'slurm'
  /** Where the report and the ranks' logs go. @default '.vitest-nccl' */
  outputDir?: string
  /** The interpreter for pytest files. By default the active environment's, else that of `.venv`, else `python3`. */
  python?: string
  pytest?: PytestFileOptions
  /** Forks pytest's processes from one that has imported PyTorch. @default true */
  fork?: boolean
  /** Further installed modules to import once, before the forks. */
  preload?: string | readonly string[]
  /** Fixes the schedules of `races`, and the hash seeds of Python's ranks. By default each run draws one. */
  seed?: number
  /** Runs each test that passes under so many schedules of delays, or with a text under that one alone. @default 0 */
  races?: number | string
  /** Also checks the data of PyTorch's calls. @default false */
  sanitize?: boolean
}

export interface Lane extends WorldOptions {
  /** Lanes whose tests run here too. Their options do not come along. */
  includes?: readonly string[]
  /** An unmet `requires` fails unless it is optional, and so does a run in which no test executed. */
  strict?: boolean
}

export interface NcclOptions extends WorldOptions {
  /** Each is a set of options and a Vitest tag. `VITEST_NCCL_LANE` picks one. */
  lanes?: Record<string, Lane>
}

export interface ClusterSettings {
  count: number
  names: string[] | undefined
  launcher: string[]
  address: string | undefined
  linkTimeoutMs: number
}

/** The options, checked, with variables and defaults applied. */
export interface Settings {
  worldSize: WorldSize
  backend: (typeof BACKENDS)[number]
  library: string | undefined
  sharing: (typeof SHARINGS)[number]
  env: (rank: number) => Record<string, string | undefined>
  startTimeout: number | undefined
  checkCalls: boolean
  virtualGpus: boolean | undefined
  wrap: (rank: number) => string[]
  debugRank: number | undefined
  cluster: ClusterSettings | 'slurm' | undefined
  outputDir: string | undefined
  python: string | undefined
  fork: boolean | undefined
  preload: string[]
  seed: number | undefined
  races: number | string
  sanitize: boolean
  pytest: PytestSettings
}

/** Only what was given, so that layers add up. */
export interface PytestSettings extends Omit<PytestFileOptions, 'args' | 'mpiexec'> {
  args?: string[]
  mpiexec?: string[]
}
