// Messages about users' programs, under `launch`.

import type { Examination, ExamineOptions, FollowedEvent } from '../process-events.ts'
import type { LaunchOutcome, ProgramReport } from '../programs.ts'

export interface ParentProgramMethods {
  watched(events: FollowedEvent[]): void
  /** This rank's program has ended, or it runs none. Resolves when all have. */
  programEnded(report: ProgramReport | undefined): Promise<LaunchOutcome>
}

export interface RankProgramMethods {
  /** Gets the stacks of a program that is still running. All are examined before any is stopped. */
  examineProgram(options: ExamineOptions): Promise<Examination | undefined>
  stopProgram(): Promise<void>
}
