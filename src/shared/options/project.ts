import { resolve } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { checkChoice } from '../checks.ts'
import type { AxisFacts, Variant } from '../protocol/facts.ts'
import type { LeftOut } from '../protocol/verdicts.ts'
import { plural } from '../text.ts'
import { checkLanes, type LaneDefinition, LaneTable } from './lanes.ts'
import { checkAxisValue, type Combination, labelOf, variantOf, whatAxisSets } from './matrix.ts'
import { type Overrides, overridesLayer, readOverrides } from './overrides.ts'
import { readOptions, readVariables, stackLayers } from './resolve.ts'
import type { NcclOptions, Settings, WorldSize } from './types.ts'

/** What one `nccl()` was given, or one project of an `ncclMatrix()`. */
export interface Declaration {
  options: NcclOptions | undefined
  matrix?: { name: string; combination: Combination; lanes: string[] | undefined }
  /** What `ncclMatrix()` found wrong with its arguments. */
  error?: unknown
}

export interface ProjectSource {
  own: Declaration
  /** That of the root config, whose lanes' options serve projects that lack the lane. */
  shared: Declaration | undefined
  all: Declaration[]
  root: string
  env: NodeJS.ProcessEnv
}

/** How a file takes part in a project's run. */
export interface FilePlan {
  size: WorldSize
  /** No test of it runs, whatever its tags. */
  isWhollyLeftOut: boolean
  leftOut(tags: readonly string[]): LeftOut | undefined
}

function tabulateLanes({ all, root }: ProjectSource): LaneTable {
  const defined = all.flatMap(({ options }) => checkLanes(options?.lanes, root))
  // With --project, the project that defines a matrix's lanes may be missing.
  const implied = all.flatMap(({ matrix }) => matrix?.lanes ?? [])
  return new LaneTable(
    defined.length > 0 ? defined : implied.map((name) => ({ name, includes: [], isStrict: false })),
  )
}

function moveNamedAxes(combination: Combination, { axes }: Overrides): Combination {
  return combination.map((chosen) => {
    const { axis } = chosen
    if (!Object.hasOwn(axes, axis.name)) return chosen
    const labels = axis.values.map(({ value }) => labelOf(value))
    const wanted = checkChoice(`The axis ${axis.name}`, axes[axis.name], labels)
    return { ...chosen, ...axis.values[labels.indexOf(wanted)] }
  })
}

/** Where the report would have gone, for options that may be wrong in any other way. */
export function guessOutputDir(
  options: NcclOptions | undefined,
  root: string,
  { VITEST_NCCL_OUTPUT_DIR, VITEST_NCCL_LANE = '' }: NodeJS.ProcessEnv,
): string | undefined {
  const given = options?.lanes?.[VITEST_NCCL_LANE]?.outputDir ?? options?.outputDir
  return (
    readVariables({ VITEST_NCCL_OUTPUT_DIR }).outputDir ??
    (given && typeof given === 'string' ? resolve(root, given) : undefined)
  )
}

/** A warning, if the root config's plugin has options that nothing gives to a matrix's project. */
function findUnreachedOptions(
  { own, shared }: ProjectSource,
  layers: Partial<Settings>[],
): string[] {
  if (!own.matrix) return []
  const settings = stackLayers(layers)
  const { lanes: _, env, ...others } = shared?.options ?? {}
  const variables = Object.keys((typeof env === 'function' ? env(0) : env) ?? {})
  const names = [
    ...Object.entries(others)
      .filter(([name]) => !layers.some((layer) => Reflect.get(layer, name) !== undefined))
      .filter(
        ([name, value]) =>
          value !== undefined && !isDeepStrictEqual(value, Reflect.get(settings, name)),
      )
      .map(([name]) => name),
    ...variables.filter((name) => !(name in settings.env(0))).map((name) => `env.${name}`),
  ]
  if (names.length === 0) return []
  const matrix = own.matrix.name ? `the matrix ${own.matrix.name}` : 'ncclMatrix()'
  return [
    `The projects of ${matrix} run without ${names.join(', ')} of the root config's nccl(), from which they take only the lanes. Pass ${names.length > 1 ? 'them' : 'it'} as ncclMatrix(axes, { options }).`,
  ]
}

/** One project's options, lane and place in a matrix, resolved. */
export class ProjectSetup {
  readonly settings: Settings
  readonly lanes: LaneTable
  readonly lane: string | undefined
  readonly variant: Variant
  /** The name of its matrix, which may be empty. */
  readonly matrix: string | undefined
  readonly axes: AxisFacts[]
  readonly warnings: string[]

  /** The lanes that run this project at all. */
  readonly #ownLanes: string[]
  readonly #axisSize: WorldSize | undefined
  readonly #forcedSize: WorldSize | undefined

  constructor(source: ProjectSource) {
    const { own, shared, root, env } = source
    const options = readOptions(own.options, root)
    this.lanes = tabulateLanes(source)
    this.lane = this.lanes.pick(env.VITEST_NCCL_LANE)
    this.#ownLanes = this.lanes.lanesRunning(
      (own.matrix?.lanes ?? []).map((lane) =>
        checkChoice('A lane of ncclMatrix()', lane, this.lanes.names),
      ),
    )

    const overrides = readOverrides(env)
    const combination = moveNamedAxes(own.matrix?.combination ?? [], overrides)
    const axisLayers = combination.map((chosen) => checkAxisValue(chosen, root))
    const definition = [own, shared]
      .flatMap((each): LaneDefinition[] => checkLanes(each?.options?.lanes, root))
      .find(({ name }) => name === this.lane)
    const layers = [
      options,
      definition?.options ?? {},
      readVariables(env),
      ...axisLayers,
      overridesLayer(overrides),
    ]
    this.settings = stackLayers(layers)
    this.warnings = findUnreachedOptions(source, layers)
    this.#axisSize = axisLayers.find(({ worldSize }) => worldSize)?.worldSize
    this.#forcedSize = overrides.options.worldSize

    const { pytest: _, ...movable } = overrides.options
    const moved: Variant = { ...movable, ...overridesLayer(overrides).env?.(0) }
    this.variant = Object.fromEntries(
      Object.entries(variantOf(combination)).map(([name, value]) => [
        name,
        Object.hasOwn(moved, name) ? moved[name] : value,
      ]),
    )
    this.matrix = own.matrix?.name
    this.axes = combination.map(({ axis }) => ({
      name: axis.name,
      kind: axis.kind,
      value: labelOf(this.variant[axis.name]),
      sets: whatAxisSets(axis),
    }))
  }

  get isStrict(): boolean {
    return this.lanes.isStrict(this.lane)
  }

  /** `commented` is the size that the file's comment asks for. */
  planFile(commented: WorldSize | undefined): FilePlan {
    const size = this.#forcedSize ?? commented ?? this.settings.worldSize
    const isOffAxis = !this.#forcedSize && size !== (this.#axisSize ?? size)
    const { lane } = this
    return {
      size,
      isWhollyLeftOut: isOffAxis || (lane !== undefined && !this.#ownLanes.includes(lane)),
      leftOut: (tags) => {
        const lanes = this.lanes.lanesRunning(tags).filter((each) => this.#ownLanes.includes(each))
        if (isOffAxis) {
          const asked = size === 'gpus' ? 'a rank for each GPU' : plural(size, 'rank')
          return {
            code: 'otherSize',
            lanes: [],
            reason: `left out of projects of another size, as the file asks for ${asked}`,
          }
        }
        if (lane === undefined || lanes.includes(lane)) return undefined
        const others =
          lanes.length > 0
            ? `run in ${lanes.length > 1 ? 'lanes' : 'lane'} ${lanes.join(', ')}`
            : 'run in no lane of this project'
        return { code: 'otherLane', lanes, reason: `left out of lane ${lane}, and ${others}` }
      },
    }
  }
}
