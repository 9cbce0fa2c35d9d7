import type { Per } from '../options/types.ts'
import type { BackendType } from './facts.ts'
import type { ProbeLine } from './process-events.ts'
import type { PythonError } from './python.ts'

// What Node and python/run_pytest.py say to each other.

export interface PythonVersions {
  path: string
  version: string
  isForked: boolean
  /** It runs under -I, -E or -S, and so would the children that multiprocessing starts. */
  ignoresProbe: boolean
  pytestVersion?: string
  /** Why pytest could not be imported. */
  pytestError?: PythonError
}

/** The options that the pool acts on in pytest's place. */
export interface PytestOptions {
  /** Flags that have no effect here. */
  ignored: string[]
  maxfail: number
  junitFile: string | null
  hasCoverage: boolean
}

export interface PytestCase {
  name: string
  /** Its classes, from the outermost. */
  suites: string[]
  line: number | null
  marks: string[]
  /** In seconds, as its mark gives it. */
  timeout: unknown
  /** The arguments of its `nccl` mark. */
  options: Record<string, unknown>
}

export interface Collection {
  cases: PytestCase[]
  deselected: number
  /** Why the whole module was skipped. */
  skipReason?: string
  /** In seconds, from pytest-timeout's option, variable or ini key. */
  timeout?: unknown
  /** pytest ended before it could run any case. */
  exitStatus?: number
}

export interface CollectRequest {
  file: string
  args: string[]
  backend: BackendType
  per: Per
  worldSize: number
  /** Where the rank is that has the terminal. */
  debugger: 'here' | 'elsewhere' | null
}

/** Failures are not here: each has been told as it happened. */
export interface CaseResult {
  hasPassed: boolean
  skipReason?: string
  /** By `pytest.exit` or `KeyboardInterrupt`. */
  hasExited?: boolean
  /** An exception left pytest itself. */
  isBroken?: boolean
  /** Its class has taken note of a failure, and would skip its other cases. */
  wouldSkipTheRest?: boolean
  usesCuda: boolean
  /** How many groups PyTorch has named. */
  groups: number
}

export interface Discovery {
  files: string[]
  /** Which of the arguments are paths and node ids. */
  targets: number[]
  /** Under `--collect-only`. */
  nodeIds: string[] | null
  /** Above 0 with `-v`, and below with `-q`. */
  verbosity: number
  /** It would show the output of failed cases alone. */
  captures: boolean
}

/** A case's subtests come first, then the rest of its body, and last its teardown. */
export type CasePart = 'subtest' | 'body'

export interface DiscoverRequest {
  args: string[]
  per: Per
}

export interface CoverageRequest {
  args: string[]
  dataFiles: string[]
}

export interface TorchBuild {
  cuda: string | null
  hasDistributed: boolean
}

export interface PythonMethods {
  collect(request: CollectRequest): Collection
  run(index: number): CaseResult
  /** Ends the fixtures of classes below this depth, or with `null` all. */
  tearDown(depth: number | null): CaseResult
  checkDevice(): PythonError | null
  /** Resolves to pytest's exit status, unless failed cases explain that. */
  close(): number

  /** Each of these is the only request that its process gets. */
  discover(request: DiscoverRequest): Discovery
  reportCoverage(request: CoverageRequest): number
  describeTorch(): TorchBuild | null
}

/** The one parameter of each message that Python sends by itself. */
interface PythonParameters {
  /** It comes a second time from a fork that has found that it must start afresh. */
  started: PythonVersions
  /** Why this process, or a child of it, is a fresh one. */
  unforked: string
  configured: PytestOptions
  failed: PythonError
  /** A rank that has failed waits for the answer, or its next call would pair with one that it skipped. */
  partEnded: CasePart
  watched: { pid: number; line: ProbeLine }
  /** Whether one of the fixtures' groups is starting. */
  startingWorld: boolean
  /** More of the project's modules. */
  imported: string[]
}

export type PythonEvents = {
  [Name in keyof PythonParameters]: (parameter: PythonParameters[Name]) => void | Promise<void>
}

/** A message's method and its parameter. */
export type PythonMessage = {
  [Name in keyof PythonParameters]: [Name, PythonParameters[Name]]
}[keyof PythonParameters]

/** What any of `PythonMethods` returns. */
export type PythonAnswer =
  Collection | CaseResult | PythonError | Discovery | TorchBuild | number | null
