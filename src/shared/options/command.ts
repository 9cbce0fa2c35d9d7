import type { Settings } from './types.ts'

/** What was typed after `vitest-nccl pytest`. */
export interface PytestCommand {
  /** Our own, which beat the variables. */
  flags: Partial<Settings>
  /** The paths and node ids. */
  targets: string[]
  timeoutSeconds: number | undefined
  /** pytest's `--junitxml`. */
  junitFile: string | undefined
}
