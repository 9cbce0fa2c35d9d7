import type { Per, Settings } from './types.ts'

/** What was typed after `vitest-nccl pytest` or `vitest-nccl launch`. */
export interface CommandLine {
  /** Our own, which beat the variables. */
  flags: Partial<Settings>
  per: Per
  timeoutSeconds: number | undefined
  /** pytest's paths and node ids. */
  targets?: string[]
  /** pytest's `--junitxml`. */
  junitFile?: string | undefined
  /** What `launch` runs. */
  program?: string[]
}

/** What the report calls the file of a run of `vitest-nccl launch`, which has none of the user's. */
export const LAUNCH_FILE = 'launch'
