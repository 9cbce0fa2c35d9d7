import { checkArray, checkOptions, isRecord } from '../checks.ts'
import type { AxisFacts, Variant } from '../protocol/facts.ts'
import { show, suggest } from '../text.ts'
import { checkFields, OPTION_NAMES } from './fields.ts'
import type { Settings, Variables, WorldOptions } from './types.ts'

/** Each is a Vite project, and starting one takes tens of milliseconds. */
const MOST_COMBINATIONS = 256
const AXIS_OPTIONS = OPTION_NAMES.filter((name) => name !== 'outputDir')

type OptionAxes = {
  [Name in Exclude<keyof WorldOptions, 'env' | 'outputDir'>]?: readonly WorldOptions[Name][]
}

/** A list of one option's values, a list for each variable under `env`, or named sets of options. */
export type MatrixAxes = OptionAxes & {
  env?: Record<string, readonly Variables[string][]> | readonly Variables[]
} & Record<string, readonly unknown[] | Record<string, WorldOptions | readonly Variables[string][]>>

/** Combinations to leave out: those that have all the values of an entry, or that pass a function. */
export type Exclusions = readonly Variant[] | ((variant: Variant) => boolean)

export interface AxisValue {
  value: Variant[string]
  options: WorldOptions
}

export interface Axis {
  name: string
  kind: AxisFacts['kind']
  values: AxisValue[]
}

/** One value from each axis. */
export type Combination = (AxisValue & { axis: Axis })[]

function valueOf(given: unknown): Variant[string] {
  if (Array.isArray(given)) return given.join(' ')
  if (isRecord(given))
    return Object.entries(given)
      .map(([name, value]) => `${name}=${String(value)}`)
      .join(' ')
  if (typeof given === 'function')
    throw new TypeError(
      'A function has no name to give a project. Put it in a named set of options.',
    )
  return given as Variant[string]
}

function listAxis(
  name: string,
  kind: Axis['kind'],
  list: unknown,
  optionsFor: (value: unknown) => object,
): Axis {
  const values = checkArray(`The axis ${name}`, list).map((given) => ({
    value: valueOf(given),
    options: optionsFor(given),
  }))
  return { name, kind, values }
}

function readAxis(name: string, given: unknown): Axis[] {
  if (name === 'env' && isRecord(given)) {
    return Object.entries(given).map(([variable, list]) =>
      listAxis(variable, 'variable', list, (value) => ({ env: { [variable]: value } })),
    )
  }
  if (AXIS_OPTIONS.some((option) => option === name))
    return [listAxis(name, 'option', given, (value) => ({ [name]: value }))]
  if (!isRecord(given)) {
    throw new TypeError(
      `The axis '${name}' is not an option, so it must be named sets of options, such as { old: { library: '…' }, new: {} }. For a list, name an option. ${suggest(name, AXIS_OPTIONS)}`,
    )
  }
  const values = Object.entries(given).map(([value, options]) => ({
    value,
    options: checkOptions(`The set '${value}' of axis ${name}`, options, AXIS_OPTIONS),
  }))
  return [{ name, kind: 'named', values: values as AxisValue[] }]
}

export function labelOf(value: Variant[string]): string {
  return value === undefined ? 'unset' : `${value}`
}

function checkAxis({ name, values }: Axis): void {
  const labels = values.map(({ value }) => labelOf(value))
  const repeated = labels.find((label, index) => labels.indexOf(label) !== index)
  if (labels.length === 0)
    throw new RangeError(`The axis ${name} has no values, so no test would run. Give it one.`)
  if (repeated !== undefined) throw new RangeError(`The axis ${name} has ${repeated} twice.`)
}

export function checkAxisValue(
  { axis, options }: Combination[number],
  root: string,
): Partial<Settings> {
  return checkFields(options, ` on axis ${axis.name}`, root)
}

/** The options and variables that any value of an axis sets. */
export function whatAxisSets(axis: Axis): string[] {
  const names = axis.values.flatMap((value) => {
    const { env, ...options } = checkAxisValue({ ...value, axis }, '/')
    return [...Object.keys(options), ...Object.keys(env?.(0) ?? {})]
  })
  return [...new Set(names)]
}

function checkAxesAreApart(axes: Axis[]): void {
  const owners = new Map<string, Axis>()
  for (const axis of axes) {
    for (const name of new Set([axis.name, ...whatAxisSets(axis)])) {
      const owner = owners.get(name)
      if (owner)
        throw new TypeError(
          `The axes ${owner.name} and ${axis.name} both set ${name}, so one would hide the other. Set it on one.`,
        )
      owners.set(name, axis)
    }
  }
}

export function variantOf(combination: Combination): Variant {
  return Object.fromEntries(combination.map(({ axis, value }) => [axis.name, value]))
}

function checkExclusions(given: unknown, axes: Axis[]): (variant: Variant) => unknown {
  if (typeof given === 'function') return given as (variant: Variant) => unknown
  const names = axes.map(({ name }) => name)
  const entries = checkArray('exclude', given ?? []).map((entry) => {
    const values = Object.entries(
      checkOptions('An entry in exclude', entry ?? null, [...names, 'env']),
    )
    // Variables may be written as in the axes, under `env`.
    return values.flatMap(([name, value]): [string, unknown][] =>
      names.includes(name)
        ? [[name, value]]
        : Object.entries(checkOptions('env in exclude', value, names)),
    )
  })
  return (variant) =>
    entries.some((entry) =>
      entry.every(([name, value]) => labelOf(variant[name]) === labelOf(valueOf(value))),
    )
}

/** Every combination that is not excluded, with the last axis varying fastest. */
export function expandMatrix(given: unknown, exclude: unknown): Combination[] {
  const axes = Object.entries(isRecord(given) ? given : {}).flatMap((entry) => readAxis(...entry))
  if (axes.length === 0) {
    throw new TypeError(
      `ncclMatrix() takes an object of axes, such as { worldSize: [1, 2] }, but got ${show(given)}.`,
    )
  }
  axes.forEach(checkAxis)
  checkAxesAreApart(axes)
  const count = axes.reduce((product, { values }) => product * values.length, 1)
  if (count > MOST_COMBINATIONS) {
    throw new RangeError(
      `The matrix has ${count} combinations, and the limit is ${MOST_COMBINATIONS}. Split it into smaller ones.`,
    )
  }
  const isExcluded = checkExclusions(exclude, axes)
  const combinations = axes
    .reduce<Combination[]>(
      (partial, axis) =>
        partial.flatMap((start) => axis.values.map((value) => [...start, { ...value, axis }])),
      [[]],
    )
    .filter((combination) => !isExcluded(variantOf(combination)))
  if (combinations.length > 0) return combinations
  throw new RangeError('exclude leaves no combination of the matrix, so no test would run.')
}
