import type { GivenVariables } from '../protocol/programs.ts'
import { checkFields } from './fields.ts'
import type { Settings, WorldOptions } from './types.ts'

/** How `repro` and `bisect` steer the Vitest that they start. It beats everything else. */
export const OVERRIDES_VARIABLE = 'VITEST_NCCL_OVERRIDES'

export interface Overrides {
  options: Pick<
    WorldOptions,
    | 'worldSize'
    | 'backend'
    | 'library'
    | 'sharing'
    | 'checkCalls'
    | 'virtualGpus'
    | 'fork'
    | 'seed'
    | 'races'
    | 'sanitize'
    | 'python'
    | 'pytest'
  >
  /** `null` removes one. */
  variables: Record<string, GivenVariables[string] | null>
  /** Another value for each of these named axes. */
  axes: Record<string, string>
}

/** A rerun must not overwrite the files of the run that it looks into. */
export function isRerun(): boolean {
  return Boolean(process.env[OVERRIDES_VARIABLE])
}

export function readOverrides(env: NodeJS.ProcessEnv): Overrides {
  const none: Overrides = { options: {}, variables: {}, axes: {} }
  try {
    return { ...none, ...(JSON.parse(env[OVERRIDES_VARIABLE] || '{}') as Partial<Overrides>) }
  } catch (error) {
    throw new TypeError(`${OVERRIDES_VARIABLE} is set by vitest-nccl alone. Unset it.`, {
      cause: error,
    })
  }
}

export function overridesLayer({ options, variables }: Overrides): Partial<Settings> {
  const env = (rank: number): object =>
    Object.fromEntries(
      Object.entries(variables).map(([name, value]) => [
        name,
        (Array.isArray(value) ? value[rank] : value) ?? undefined,
      ]),
    )
  return checkFields({ ...options, env }, ' from the report', process.cwd())
}
