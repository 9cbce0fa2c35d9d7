// What the engine and a rank's pytest say to each other.

import type { Per } from '../options/types.ts'
import type { BackendType } from './facts.ts'
import type { DebuggerPlace } from './programs.ts'
import type { PythonError } from './python.ts'
import type { Schedule } from './schedule.ts'

/** pytest's exit statuses. */
export const EXIT = {
  ok: 0,
  failed: 1,
  interrupted: 2,
  internalError: 3,
  usageError: 4,
  noTests: 5,
} as const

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

/** What `pytest_report_to_serializable` gives. */
export type SerializedReport = Record<string, unknown>

export interface RankReport {
  data: SerializedReport
  /** Which of the errors that the rank has told in this step it is about. */
  failure: number | null
  /** A failed report's traceback, as pytest would print it. */
  text: string
}

export interface RankWarning {
  category: string
  message: string
  file: string
  line: number
  when: string
  nodeId: string
}

/** What a hook has written to pytest's terminal. */
export interface TerminalText {
  text: string
  /** The module that has the hook's function. */
  module: string
  hook: string
}

/** pytest's options, once every plugin and conftest.py has had its say. */
export interface PytestOptions {
  /** Those whose values are numbers, texts, booleans or None. */
  values: Record<string, unknown>
  /** Flags that have no effect here. */
  ignored: string[]
  /** Which of the arguments are paths and node ids. */
  targets: number[]
  junitFile: string | null
  hasCoverage: boolean
  /** xdist's `--dist`, or `no`. */
  dist: string
}

/** What pytest-rerunfailures would do for a case. */
export interface Reruns {
  count: number
  delayMs: number
  /** Its `--max-suite-reruns`. */
  mostInSession: number | null
  /** Whether the plugin's filters allow a rerun after a timeout, and after another fault that raised nothing. */
  followsTimeout: boolean
  followsOtherFault: boolean
}

export interface PytestCase {
  nodeId: string
  file: string
  name: string
  /** Its classes, from the outermost. */
  suites: string[]
  /** That of its `def`, unless it is inherited from another file. */
  line: number | null
  /** As pytest's reports have it. */
  location: unknown[]
  marks: string[]
  /** The names in its `xdist_group` marks. */
  groups: string[]
  /** In seconds, as its mark gives it. */
  timeout: unknown
  /** That limit leaves its fixtures out. */
  timesBodyAlone: boolean
  /** The arguments of its `nccl` mark. */
  options: Record<string, unknown>
  reruns: Reruns | null
}

export interface Collection {
  type: 'collected'
  cases: PytestCase[]
  deselected: string[]
  /** In seconds, from pytest-timeout's option, variable or ini key. */
  timeout: unknown
  /** Those of the modules and classes that failed, or that skipped themselves. */
  reports: CollectorReport[]
  warnings: RankWarning[]
}

export interface CollectorReport extends RankReport {
  file: string
}

export interface TerminalShape {
  width: number
  hasMarkup: boolean
}

export interface WorkerPlace {
  /** As xdist has it, such as `gw0`. */
  id: string
  /** The folder under which all workers have their temporary ones, unless `--basetemp` names it. */
  baseTemp: string
}

/** What ranks need to begin a case before they are asked to. src/drivers/pytest/early-starts.ts says when they may. */
export interface EarlyStartSetting {
  /** The file that the engine and all the ranks share. */
  path: string
  /** An event that holds one of these texts need not have been judged. */
  harmless: string[]
}

export interface CollectRequest {
  args: string[]
  /** The `pytest` command that it is to pass for. With none, it is `python -m pytest`. */
  script: string | null
  terminal: TerminalShape | null
  backend: BackendType
  per: Per
  worldSize: number
  debugger: DebuggerPlace
  /** Nothing, unless workers were asked for. */
  worker: WorkerPlace | null
  /** Where the rank gets its place in an MPI world, if it is to have one. */
  mpiAddress: string | null
  earlyStarts: EarlyStartSetting | null
  /** After a restart, the cases that are left. No plugin can then deselect one. */
  wanted: string[] | null
  /** How many sessions of this run came before this one, and how many sets of ranks in this one. */
  earlierSessions: number
  restarts: number
}

export interface CaseRequest {
  index: number
  /** The case whose fixtures are to stay, or how wide those are. With `null` all are torn down. */
  next: number | 'parent' | 'folder' | null
  /** How many attempts have gone before this one. */
  retry: number
  mayBeRetried: boolean
  /** The delays of this attempt. */
  schedule: Schedule | null
}

/** What will be asked next if a case passes. Each offer has a higher number than the last. */
export interface Offer {
  number: number
  request: CaseRequest
}

export interface RunRequest extends CaseRequest {
  offer: Offer | null
}

/** Why a session ends before its last case. */
export interface Stop {
  kind: 'shouldfail' | 'shouldstop' | 'exit' | 'interrupt' | 'internalError'
  reason: string
  status: number
}

/** Its errors are not here: each has been told as it happened. */
export interface CaseResult {
  reports: RankReport[]
  warnings: RankWarning[]
  hasPassed: boolean
  skipReason?: string
  stop?: Stop
  /** Its class has taken note of a failure, and would skip its other cases. */
  wouldSkipTheRest?: boolean
  /** What `record_xml_attribute` was given. */
  junitAttributes?: Record<string, string>
  /** What `record_testsuite_property` has been given since the last case. */
  junitProperties?: string[][]
  /** `deviceChecked` is still to come. */
  checksDevice: boolean
  /** How many groups PyTorch has named. */
  groups: number
}

export interface SessionEnd {
  type: 'ended'
  status: number
  warnings: RankWarning[]
  /** What `record_testsuite_property` was given, as names and values. */
  junitProperties: string[][]
  /** What it found, under `--collect-only`. */
  listed?: Collection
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
  /** The session may end without getting to its cases, as under `--help` or a usage error. */
  collect(request: CollectRequest): Collection | SessionEnd
  run(request: RunRequest): CaseResult
  /** Ends the fixtures that were kept for a retry which did not come. */
  tearDown(request: RunRequest): CaseResult
  /** `status` is what the session has come to over all ranks. Its hooks may change that. */
  close(status: number): SessionEnd

  /** Each of these is the only request that its process gets. */
  reportCoverage(request: CoverageRequest): number
  describeTorch(): TorchBuild | null
}

export interface Failed {
  error: PythonError
  /** It comes now as well, since the rank may be killed before the case ends. */
  report: RankReport | null
  /** The events cannot say this, since later ones may be read before this message is. */
  isInTeardown: boolean
  /** pytest-rerunfailures would not run the case again after this error. */
  forbidsRerun?: boolean
}

/** The one parameter of each message that Python sends by itself. */
interface PythonParameters {
  /** It comes a second time from a fork that has found that it must start afresh. */
  started: PythonVersions
  /** Why this process, or a child of it, is a fresh one. */
  unforked: string
  configured: PytestOptions
  /** The answer says whether this file is one of the session's. */
  mayCollect: string
  wrote: TerminalText
  failed: Failed
  /** A rank that has failed waits for the answer, or its next call would pair with one that it skipped. */
  waitForPeers: null
  /** Whether one of the fixtures' groups is starting or ending. */
  startingWorld: boolean
  /** Whether a case that times its body alone is in that. */
  timingBody: boolean
  /** An error of the GPU's, once its work is done. */
  deviceChecked: PythonError | null
  /** More of the project's modules. */
  imported: string[]
  /** More names of variables that the suite has read. */
  readVariables: string[]
}

export type PythonEvents = {
  [Name in keyof PythonParameters]: (parameter: PythonParameters[Name]) => unknown
}

/** A message's method and its parameter. */
export type PythonMessage = {
  [Name in keyof PythonParameters]: [Name, PythonParameters[Name]]
}[keyof PythonParameters]

/** What any of `PythonMethods` returns. */
export type PythonAnswer = Collection | SessionEnd | CaseResult | TorchBuild | number | null
