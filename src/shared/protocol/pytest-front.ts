// What the engine says to python/pytest_nccl, in the pytest that the user started, and what it hears.

import type { RankWarning, SerializedReport, Stop, TerminalShape, TerminalText } from './pytest.ts'

/** pytest-xdist's `-n` and `--maxprocesses`. */
export interface XdistRequest {
  count: string | null
  most: number | null
}

export interface FrontRequest {
  /** Our options as they were typed, by their names without the prefix. A switch is `true`. */
  flags: Record<string, string>
  /** The same, from pytest's ini file and `-o`. */
  ini: Record<string, string>
  iniFile: string | null
  xdist: XdistRequest
  /** The user's arguments, without ours. */
  args: string[]
  /** The words that start this pytest with the plugin. */
  command: string[]
  /** The interpreter and its flags. */
  python: string[]
  /** The `pytest` command, if that and not `python -m pytest` was run. */
  script: string | null
  terminal: TerminalShape
  /** Where the tests most likely are. Only the ranks know all the options that take a value. */
  paths: string[]
  junitFile: string | null
  /** It runs no case, as under `--collect-only` or `--fixtures`. */
  isListing: boolean
  isStepwise: boolean
}

export interface FrontCase {
  nodeId: string
  file: string
  name: string
  suites: string[]
  location: unknown[]
}

export interface FrontCollection {
  cases: FrontCase[]
  deselected: string[]
  reports: SerializedReport[]
}

export interface FrontAttempt {
  reports: SerializedReport[]
  warnings: RankWarning[]
  junitAttributes: Record<string, string>
  junitProperties: string[][]
}

export interface Printed {
  stream: 'stdout' | 'stderr'
  text: string
}

export interface RunEnd {
  stop: Stop | null
  /** What the ranks wrote and printed as their sessions finished. */
  summary: (TerminalText | Printed)[]
  junitProperties: string[][]
  coverageFiles: string[]
  /** The ranks never got to their cases, and rank 0 has written all that pytest would. */
  isShown: boolean
  /** What they found under `--collect-only`, for an editor's plugin. */
  listed: FrontCollection
}

/** The one parameter of each message to the plugin. */
interface FrontParameters {
  configured: Record<string, unknown>
  wrote: TerminalText
  printed: Printed
  warned: RankWarning[]
  /** These two may be asked. The answer is a `Stop`, if pytest or a plugin wants to go no further. */
  collected: FrontCollection
  attempted: FrontAttempt
  /** An attempt begins at the case that has this place among all that have been collected. */
  caseStarted: number
  /** A failed report of what went wrong outside any case. */
  failedOutside: SerializedReport
  ended: RunEnd
  /** The engine has written the report. pytest is to exit with this status. */
  finished: number
}

export type FrontMethods = {
  [Name in keyof FrontParameters]: (parameter: FrontParameters[Name]) => Stop | null
}

export type ToFront = {
  [Name in keyof FrontParameters]: [Name, FrontParameters[Name]]
}[keyof FrontParameters]

/** The one parameter of each message from the plugin. */
interface EngineParameters {
  run: FrontRequest
  /** After a case whose end was not asked, a plugin wants to go no further. */
  stop: Stop
  /** pytest has had Ctrl-C or SIGTERM. */
  interrupt: null
  /** pytest has printed its summary, and has come to this status by itself. */
  finish: number
}

export type EngineMethods = {
  [Name in keyof EngineParameters]: (parameter: EngineParameters[Name]) => void
}

export type FromFront = {
  [Name in keyof EngineParameters]: [Name, EngineParameters[Name]]
}[keyof EngineParameters]
