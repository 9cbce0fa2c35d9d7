// Messages about users' programs under `launch`.

import type { LaunchOutcome, LoggedCalls, ProgramReport, RunningProgram } from '../programs.ts'

export interface ParentProgramMethods {
  /** This rank's program has ended, or it runs none. Resolves when all have. */
  programEnded(report: ProgramReport | undefined): Promise<LaunchOutcome>
}

export interface RankProgramMethods {
  /** Gets the stacks of a program that is still running. All are examined before any is stopped. */
  examineProgram(): Promise<RunningProgram | undefined>
  stopProgram(): Promise<void>
  readProgramCalls(): LoggedCalls[]
}
