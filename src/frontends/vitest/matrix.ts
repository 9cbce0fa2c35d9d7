import type { TestProjectInlineConfiguration } from 'vitest/config'
import { checkArray, checkOptions } from '../../shared/checks.ts'
import { checkLaneName } from '../../shared/options/lanes.ts'
import {
  type Exclusions,
  expandMatrix,
  labelOf,
  type MatrixAxes,
} from '../../shared/options/matrix.ts'
import type { NcclOptions } from '../../shared/options/types.ts'
import { POOL_NAME } from './declaration.ts'
import { canFailInProject } from './invocation.ts'
import { pluginFor } from './plugin.ts'

export interface MatrixOptions {
  /** For every project, under its axes. */
  options?: NcclOptions
  /** Vitest's own config for every project. Its `name` goes before each project's. */
  test?: TestProjectInlineConfiguration['test']
  /** The projects run in these lanes, and in those that include them. */
  lanes?: readonly string[]
  exclude?: Exclusions
}

/** Projects need distinct names. */
let broken = 0

function expand(axes: MatrixAxes, given: MatrixOptions): TestProjectInlineConfiguration[] {
  checkOptions('ncclMatrix()', given, ['options', 'test', 'lanes', 'exclude'])
  const { options, test, exclude } = given
  const lanes = given.lanes && checkArray('lanes of ncclMatrix()', given.lanes).map(checkLaneName)
  if (lanes?.length === 0)
    throw new RangeError(
      'lanes of ncclMatrix() is empty. Name a lane, or leave it out to run in all.',
    )
  const prefix = (typeof test?.name === 'object' ? test.name.label : test?.name) ?? ''
  return expandMatrix(axes, exclude).map((combination) => {
    const values = combination.map(({ axis, value }) => `${axis.name}=${labelOf(value)}`)
    const label = `${prefix && `${prefix}:`}${values.join()}`
    return {
      plugins: [pluginFor({ options, matrix: { name: prefix, combination, lanes } })],
      test: {
        ...test,
        name: typeof test?.name === 'object' ? { ...test.name, label } : label,
        pool: POOL_NAME,
      },
    }
  })
}

/** One Vitest project for each combination, named such as `worldSize=2,sharing=p2p`. */
export function ncclMatrix(
  axes: MatrixAxes,
  given: MatrixOptions = {},
): TestProjectInlineConfiguration[] {
  try {
    return expand(axes, given)
  } catch (error) {
    if (!canFailInProject()) throw error
    // Thrown from the config file, it would end Vitest before anything knew where the reports are.
    const plugin = pluginFor({ options: given?.options, error })
    return [{ plugins: [plugin], test: { name: `ncclMatrix() ${++broken}`, pool: POOL_NAME } }]
  }
}
