import { availableParallelism } from 'node:os'
import { checkOptions, checkWhole } from '../checks.ts'
import { nearest } from '../text.ts'
import {
  anchor,
  type Checked,
  checkFields,
  FIELDS,
  LONGEST_TIMEOUT,
  OPTION_NAMES,
  PYTEST_FIELDS,
} from './fields.ts'
import { readWord, tidy } from './typed-text.ts'
import type { NcclOptions, Settings } from './types.ts'

const VARIABLE_PREFIX = 'VITEST_NCCL_'

/** What messages call a flag, a variable or an ini key, and its value if it was given. */
export type Typed = [label: string, text: string | undefined]

/** The options that can be typed, each under its variable's name without the prefix, in lower case. */
const TYPABLE = new Map(
  [FIELDS, PYTEST_FIELDS].flatMap((fields) =>
    Object.entries<Checked<unknown>>(fields).flatMap(([name, { check, variable }]) => {
      const key = variable?.name.slice(VARIABLE_PREFIX.length).toLowerCase() ?? ''
      const isPytests = fields === PYTEST_FIELDS
      return variable ? [[key, { name, check, variable, isPytests }] as const] : []
    }),
  ),
)
const VARIABLES = [
  ...Array.from(TYPABLE.values(), ({ variable }) => variable.name),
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
    'PORTS',
    'PROBE_DIR',
    'PYTHON_PROBE',
    'SLOW_AFTER',
    'VIRTUAL_DEVICES',
    'WHEEL_PYTHON',
  ].map((name) => VARIABLE_PREFIX + name),
]

export function readOptions(options: NcclOptions | undefined, root: string): Partial<Settings> {
  return checkFields(checkOptions('nccl()', options, [...OPTION_NAMES, 'lanes']), '', root)
}

/** Flags and ini keys are read as their variables would be. Paths count from `folder`. */
export function readTyped(given: Record<string, Typed>, folder: string): Partial<Settings> {
  const settings: Record<string, unknown> = {}
  for (const [key, { name, check, variable, isPytests }] of TYPABLE) {
    const [label = '', text] = given[key] ?? []
    if (text === undefined) continue
    const value = check(label, variable.read(text))
    if (isPytests) settings.pytest = Object.assign(settings.pytest ?? {}, { [name]: value })
    else settings[name] = anchor(name as keyof Settings, value, folder)
  }
  return settings
}

/** The options that variables set. An empty one sets nothing. */
export function readVariables(env: NodeJS.ProcessEnv): Partial<Settings> {
  const entries = Array.from(TYPABLE, ([key, { variable }]): [string, Typed] => {
    const text = env[variable.name]
    return [key, [variable.name, tidy(text ?? '') ? text : undefined]]
  })
  return readTyped(Object.fromEntries(entries), process.cwd())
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

/** The milliseconds after which a running test is named in the log. 0 means never. */
export function readSlowAfter({ VITEST_NCCL_SLOW_AFTER: text = '' }: NodeJS.ProcessEnv): number {
  return tidy(text)
    ? checkWhole('VITEST_NCCL_SLOW_AFTER', readWord(text), 0, LONGEST_TIMEOUT)
    : 60_000
}

/** A minute, and more where many ranks compete for each core. */
export function defaultStartTimeout(worldSize: number): number {
  return 60_000 * Math.ceil(worldSize / availableParallelism() / 4)
}
