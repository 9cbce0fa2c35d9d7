import { checkArray, checkBoolean, checkChoice, checkOptions, isRecord } from '../checks.ts'
import { show, suggest } from '../text.ts'
import { checkFields, OPTION_NAMES } from './fields.ts'
import { tidy } from './typed-text.ts'
import type { Settings } from './types.ts'

/** What Vitest accepts as a tag, less anything that a CI job's name or a shell would trip on. */
const LANE_NAME = /^(?!(and|or|not)$)\w[\w.:/-]*$/i

export interface LaneDefinition {
  name: string
  includes: string[]
  isStrict: boolean
  options: Partial<Settings>
}

export function checkLaneName(name: unknown): string {
  if (typeof name === 'string' && LANE_NAME.test(name)) return name
  throw new TypeError(
    `A lane cannot be called ${show(name)}, since its name is also a Vitest tag. Use letters, digits and - _ . : /, and not 'and', 'or' or 'not'.`,
  )
}

export function checkLanes(given: unknown, root: string): LaneDefinition[] {
  if (given === undefined) return []
  if (!isRecord(given)) {
    throw new TypeError(
      `The option lanes must be an object such as { pr: {}, nightly: { includes: ['pr'] } }, but is ${show(given)}.`,
    )
  }
  return Object.entries(given).map(([name, value]) => {
    const owner = `lane '${checkLaneName(name)}'`
    const lane = checkOptions(`The ${owner}`, value, [...OPTION_NAMES, 'includes', 'strict'])
    return {
      name,
      includes: checkArray(`includes of ${owner}`, lane.includes ?? []).map((included) =>
        checkChoice(`An entry in includes of ${owner}`, included, Object.keys(given)),
      ),
      isStrict: checkBoolean(`strict of ${owner}`, lane.strict ?? false),
      options: checkFields(lane, ` of ${owner}`, root),
    }
  })
}

/** A run's lanes. Vitest shares tags among all projects, so lanes are shared too. */
export class LaneTable {
  readonly names: string[]
  readonly #definitions: Omit<LaneDefinition, 'options'>[]

  constructor(definitions: Omit<LaneDefinition, 'options'>[]) {
    this.#definitions = definitions
    this.names = [...new Set(definitions.map(({ name }) => name))]
  }

  /** The lane that `VITEST_NCCL_LANE` names, if it is set. */
  pick(variable: string | undefined): string | undefined {
    const typed = tidy(variable ?? '')
    if (typed === '') return undefined
    const lane =
      this.names.find((name) => name === typed) ??
      this.names.find((name) => name.toLowerCase() === typed.toLowerCase())
    if (lane) return lane
    const cure =
      this.names.length > 0
        ? suggest(typed, this.names)
        : 'This config has no lanes: give nccl() the option lanes, or unset the variable.'
    throw new TypeError(`VITEST_NCCL_LANE is ${show(typed)}, which is not a lane. ${cure}`)
  }

  isStrict(lane: string | undefined): boolean {
    return this.#definitions.some(({ name, isStrict }) => name === lane && isStrict)
  }

  /** The lanes that run a test with these tags. Tags that name no lane do not count. */
  lanesRunning(tags: readonly string[]): string[] {
    const running = new Set(tags.filter((tag) => this.names.includes(tag)))
    if (running.size === 0) return this.names
    // A set's iterator also visits what is added on the way.
    for (const lane of running) {
      for (const { name, includes } of this.#definitions)
        if (includes.includes(lane)) running.add(name)
    }
    return this.names.filter((name) => running.has(name))
  }
}
