import { availableParallelism } from 'node:os'
import { checkOptions } from '../checks.ts'
import { nearest } from '../text.ts'
import { anchor, checkFields, FIELDS, OPTION_NAMES } from './fields.ts'
import { tidy } from './typed-text.ts'
import type { NcclOptions, Settings } from './types.ts'

const VARIABLE_PREFIX = 'VITEST_NCCL_'
const VARIABLES = [
  ...OPTION_NAMES.flatMap((name) => FIELDS[name].variable?.name ?? []),
  ...[
    'CACHE_DIR',
    'CLUSTER_ADDRESS',
    'ENGINE_FD',
    'EVENTS',
    'HASH_SEED',
    'HASH_SEEDS',
    'LANE',
    'LEASE_DIR',
    'OVERRIDES',
    'PROBE_DIR',
    'PYTHON_PROBE',
    'VIRTUAL_DEVICES',
  ].map((name) => VARIABLE_PREFIX + name),
]

export function readOptions(options: NcclOptions | undefined, root: string): Partial<Settings> {
  return checkFields(checkOptions('nccl()', options, [...OPTION_NAMES, 'lanes']), '', root)
}

/** The options that variables set. Their paths count from the current folder. */
export function readVariables(env: NodeJS.ProcessEnv): Partial<Settings> {
  const entries = OPTION_NAMES.flatMap((name) => {
    const { check, variable } = FIELDS[name]
    const text = variable && env[variable.name]
    if (!variable || !text || tidy(text) === '') return []
    return [[name, anchor(name, check(variable.name, variable.read(text)), process.cwd())]]
  })
  return Object.fromEntries(entries) as Partial<Settings>
}

/** Each layer beats those before it. Their `env` and `pytest` add up, key by key. */
export function stackLayers(layers: Partial<Settings>[]): Settings {
  const defaults = Object.fromEntries(OPTION_NAMES.map((name) => [name, FIELDS[name].fallback]))
  const env: Settings['env'] = (rank) =>
    Object.fromEntries(layers.flatMap((layer) => Object.entries(layer.env?.(rank) ?? {})))
  const pytest: unknown = Object.assign({}, ...layers.map((layer) => layer.pytest))
  return Object.assign(defaults, ...layers, { env, pytest }) as Settings
}

/** A variable beats the option. The option is checked even so, and a bad config fails everywhere. */
export function resolveSettings(
  options: NcclOptions | undefined,
  env: NodeJS.ProcessEnv,
  root: string,
): Settings {
  return stackLayers([readOptions(options, root), readVariables(env)])
}

/** A message for each variable that looks like one of ours and is not. */
export function findStrayVariables(env: NodeJS.ProcessEnv): string[] {
  const suffixes = VARIABLES.map((name) => name.slice(VARIABLE_PREFIX.length))
  return Object.keys(env)
    .filter((name) => name.toUpperCase().startsWith(VARIABLE_PREFIX) && !VARIABLES.includes(name))
    .map((name) => {
      const guess = nearest(name.slice(VARIABLE_PREFIX.length), suffixes)
      const hint = guess ? ` Did you mean ${VARIABLE_PREFIX}${guess}?` : ''
      return `${name} is not a variable of this pool, and has no effect.${hint}`
    })
}

/** A minute, and more where many ranks compete for each core. */
export function defaultStartTimeout(worldSize: number): number {
  return 60_000 * Math.ceil(worldSize / availableParallelism() / 4)
}
