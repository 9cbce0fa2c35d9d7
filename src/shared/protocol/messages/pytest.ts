import type { BackendType } from '../facts.ts'

import type { Crash, Ending, LaunchGrant, ProgramReport } from '../programs.ts'
import type { CasePart, CollectRequest, PytestOptions, PythonVersions } from '../pytest.ts'
import type { PythonError } from '../python.ts'

// Messages about a pytest file, between the parent and the rank that drives its Python.

export interface PytestConfig {
  file: string
  /** The folder that pytest runs in. */
  root: string
  per: CollectRequest['per']
  python: string
  args: string[]
  /** The user's `testTimeout`, if they set one. */
  timeoutMs: number | undefined
}

export interface PytestGrant extends LaunchGrant {
  config: PytestConfig
  backend: BackendType
  /** The address of the server from which its Python is to be forked. */
  forkServer: string | undefined
}

export interface PythonDeath {
  ending: Ending
  crash: Crash | undefined
}

/** What a rank has found out. Each part is told when it is known, and again if it changes. */
export interface PytestFindings {
  versions?: PythonVersions
  options?: PytestOptions
  loaded?: Pick<ProgramReport, 'library' | 'transports' | 'torch'> & { hasUsedNccl: boolean }
  imported?: string[]
  unforked?: string
}

export interface CaseEnd {
  isSkipped: boolean
  /** How many groups PyTorch has named. */
  groups?: number
  /** Its process has exited, so not even a later case can make a call. */
  isGone?: boolean
}

export interface ParentPytestMethods {
  /** Resolves once the world has its GPUs. */
  needPytest(): Promise<PytestGrant>
  pytestFindings(findings: PytestFindings): void
  /** Resolves to the ids of the file's cases, in the order in which rank 0 first collected them. */
  orderCases(ids: string[]): Promise<string[]>
  /** The running case has turned call checking off. */
  uncheckedCase(): void
  /** It follows `failed`, with what only Python knows of that error. */
  pythonFailed(error: Pick<PythonError, 'name' | 'message' | 'waitedMs'>): void
  /** For a rank that has failed, it resolves when its peers have got as far. */
  partEnded(part: CasePart): Promise<void>
  /** The rank will make no more calls in this round. */
  caseEnded(end: CaseEnd): void
  pythonDied(death: PythonDeath): void
}

export interface RankPytestMethods {
  /** Some call has no match, so a wait for the GPU may never end. */
  skipDeviceCheck(): void
}
