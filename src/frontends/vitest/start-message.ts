import { createHash } from 'node:crypto'
import { inspect } from 'node:util'
import type { WorkerRequest } from 'vitest/node'
import { compiledFile } from '../../shared/package.ts'

export type StartRequest = Extract<WorkerRequest, { type: 'start' }>
export type FilesRequest = Extract<WorkerRequest, { type: 'run' | 'collect' }>

/** Vitest's `start` request, as one rank should see it. */
export function startMessageFor(
  start: StartRequest,
  rank: number,
  debugRank: number | undefined,
  seed: number,
): StartRequest {
  const { config } = start.context
  const own = {
    ...config,
    runner: compiledFile('src/rank/vitest/runner.js'),
    // The parent counts failures, since a crash is one too.
    bail: 0,
    // Written straight to the pipe, a line survives a crash and keeps its place among native output.
    disableConsoleIntercept: config.disableConsoleIntercept || !config.printConsoleTrace,
    // Without a seed, each rank would shuffle by its own clock.
    sequence: { ...config.sequence, seed: config.sequence.seed ?? seed },
    inspector: rank === (debugRank ?? 0) ? config.inspector : { enabled: false },
  }
  return { ...start, context: { ...start.context, config: own } }
}

/** Vitest applies `test.env` again inside a worker, which would undo the rank's own variables. */
export function keepRankVariables(
  start: StartRequest,
  rankEnv: NodeJS.ProcessEnv,
  inherited: NodeJS.ProcessEnv,
): StartRequest {
  const { config } = start.context
  const env = Object.fromEntries(
    Object.entries(config.env).filter(
      ([name, value]) =>
        !(name in inherited || name in rankEnv) ||
        rankEnv[name] === (inherited[name] ?? `${value}`),
    ),
  )
  return { ...start, context: { ...start.context, config: { ...config, env } } }
}

/** Set from the start, since adding a variable while CUDA's threads read one can crash. */
export function variablesThatVitestAdds({ context, poolId }: StartRequest): NodeJS.ProcessEnv {
  const entries = Object.entries(context.config.env).map(
    ([name, value]) => [name, `${value}`] as const,
  )
  return {
    VITEST_POOL_ID: `${poolId}`,
    VITEST_WORKER_ID: '0',
    SSR: '1',
    ...Object.fromEntries(entries),
  }
}

/** Equal for two workers if their ranks would be started alike. A rerun may bring a new filter, or `--update`. */
export function keyOfStart({ context }: StartRequest): string {
  return createHash('sha256')
    .update(inspect(context, { depth: null, maxArrayLength: null, maxStringLength: null }))
    .digest('hex')
}

/** No filter can leave a file's tests out, and no code runs ahead of the file. */
export function runsEveryTest(
  { context: { config } }: StartRequest,
  { context }: FilesRequest,
): boolean {
  const isFiltered = context.files.some(
    ({ testNamePattern, testIds, testLocations, testTagsFilter }) =>
      [testNamePattern, testIds, testLocations?.length, testTagsFilter].some(Boolean),
  )
  return (
    !isFiltered &&
    !config.testNamePattern &&
    !config.tagsFilter?.length &&
    config.setupFiles.length === 0
  )
}
