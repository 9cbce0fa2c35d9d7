import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
import { resolve } from 'node:path'
import {
  checkArray,
  checkBoolean,
  checkChoice,
  checkOptions,
  checkText,
  checkWhole,
  isRecord,
} from '../checks.ts'
import { readSchedule } from '../protocol/schedule.ts'
import { show } from '../text.ts'
import { readBoolean, readWord, splitWords, tidy } from './typed-text.ts'
import {
  BACKENDS,
  DEFAULT_LINK_TIMEOUT_MS,
  MAX_SEED,
  MAX_WORKERS,
  MAX_WORLD_SIZE,
  PERS,
  type PytestSettings,
  type Settings,
  SHARINGS,
  type WorldSize,
} from './types.ts'

/** Node's timers hold no more. */
export const LONGEST_TIMEOUT = 2 ** 31 - 1

const SET_BY_THE_POOL = ['RANK', 'LOCAL_RANK', 'WORLD_SIZE', 'LOCAL_WORLD_SIZE']

export interface Checked<T> {
  check: (name: string, value: unknown) => T
  variable?: { name: string; read: (text: string) => unknown }
}

interface Field<T> extends Checked<T> {
  fallback: T
}

export function checkWorldSize(name: string, value: unknown): WorldSize {
  if (value === 'gpus') return value
  if (typeof value === 'number') return checkWhole(name, value, 1, MAX_WORLD_SIZE)
  throw new TypeError(
    `${name} must be a whole number from 1 to ${MAX_WORLD_SIZE} or 'gpus', but is ${show(value)}.`,
  )
}

export function checkVariables(name: string, value: unknown): Record<string, string | undefined> {
  if (!isRecord(value)) {
    throw new TypeError(`${name} must be an object of variables, but is ${show(value)}.`)
  }
  const entries = Object.entries(value).map(([key, entry]): [string, string | undefined] => {
    if (SET_BY_THE_POOL.includes(key)) {
      throw new TypeError(`${name} cannot set ${key}: the pool sets it for each rank.`)
    }
    if (!/^[^=\0]+$/.test(key)) throw new TypeError(`${name} cannot name a variable ${show(key)}.`)
    if (entry === undefined) return [key, entry]
    if (typeof entry === 'number') return [key, String(entry)]
    if (typeof entry === 'string' && !entry.includes('\0')) return [key, entry]
    throw new TypeError(`${key} in ${name} must be a string or a number, but is ${show(entry)}.`)
  })
  return Object.fromEntries(entries)
}

function checkCommand(name: string, value: unknown): string[] {
  if (value === undefined) return []
  if (typeof value === 'string') return splitWords(name, value)
  return checkArray(name, value).map((word) => checkText(`Each word of ${name}`, word))
}

function checkCluster(name: string, value: unknown): Settings['cluster'] {
  if (typeof value === 'string') return checkChoice(name, value, ['slurm'] as const)
  const given = checkOptions(name, value, ['nodes', 'launcher', 'address', 'linkTimeout'])
  const names = Array.isArray(given.nodes)
    ? checkArray('nodes', given.nodes).map((node) => checkText("A node's name", node))
    : undefined
  const launcher = checkCommand('The launcher of cluster', given.launcher)
  if (launcher.length === 0)
    throw new TypeError(
      `${name} needs a launcher, such as ['srun', '--nodes=2', '--ntasks-per-node=1'].`,
    )
  return {
    count: checkWhole(
      'The number of nodes of cluster',
      names?.length ?? given.nodes,
      1,
      MAX_WORLD_SIZE,
    ),
    names,
    launcher,
    address:
      given.address === undefined ? undefined : checkText('The address of cluster', given.address),
    linkTimeoutMs: checkWhole(
      'linkTimeout',
      given.linkTimeout ?? DEFAULT_LINK_TIMEOUT_MS,
      100,
      LONGEST_TIMEOUT,
    ),
  }
}

function checkWorkers(name: string, value: unknown): number | 'auto' {
  if (value === 'auto') return value
  if (typeof value === 'number') return checkWhole(name, value, 1, MAX_WORKERS)
  throw new TypeError(
    `${name} must be a whole number from 1 to ${MAX_WORKERS} or 'auto', but is ${show(value)}.`,
  )
}

/** The parts of the option `pytest`. */
export const PYTEST_FIELDS: { [Name in keyof PytestSettings]-?: Checked<PytestSettings[Name]> } = {
  args: { check: checkCommand },
  per: { check: (name, value) => checkChoice(name, value, PERS) },
  grace: {
    check: (name, value) => checkWhole(name, value, 0, LONGEST_TIMEOUT),
    variable: { name: 'VITEST_NCCL_GRACE', read: readWord },
  },
  workers: { check: checkWorkers, variable: { name: 'VITEST_NCCL_WORKERS', read: readWord } },
  mpi: { check: checkBoolean, variable: { name: 'VITEST_NCCL_MPI', read: readBoolean } },
  mpiexec: { check: checkCommand, variable: { name: 'VITEST_NCCL_MPIEXEC', read: tidy } },
}

function checkPytest(name: string, value: unknown): PytestSettings {
  const given = checkOptions(name, value, Object.keys(PYTEST_FIELDS))
  const entries = Object.entries(PYTEST_FIELDS).flatMap(([key, { check }]) =>
    given[key] === undefined ? [] : [[key, check(`pytest.${key}`, given[key])]],
  )
  return Object.fromEntries(entries) as PytestSettings
}

function checkModules(name: string, value: unknown): string[] {
  const given =
    typeof value === 'string' ? value.split(/[\s,]+/).filter(Boolean) : checkArray(name, value)
  return given.map((module) => {
    if (typeof module === 'string' && /^\w+(\.\w+)*$/.test(module)) return module
    throw new TypeError(
      `${name} must name Python modules as import does, such as transformers, but has ${show(module)}.`,
    )
  })
}

/** A value, checked now, or a function of the rank, checked when it is called. */
function perRank<T>(
  check: (name: string, value: unknown) => T,
): Field<(rank: number) => T>['check'] {
  return (name, value) => {
    if (typeof value === 'function') {
      return (rank) => check(`${name} for rank ${rank}`, (value as (rank: number) => unknown)(rank))
    }
    const checked = check(name, value)
    return () => checked
  }
}

const MOST_SCHEDULES = 1000

function checkRaces(name: string, value: unknown): number | string {
  if (typeof value !== 'string') return checkWhole(name, value, 0, MOST_SCHEDULES)
  if (readSchedule(value)) return value
  throw new TypeError(
    `${name} must be a number of schedules, or one schedule such as 'rank 0 late by 100ms', but is ${show(value)}.`,
  )
}

function readPath(text: string): string {
  return tidy(text).replace(/^~(?=\/|$)/, homedir)
}

export const FIELDS: { [Name in keyof Settings]: Field<Settings[Name]> } = {
  worldSize: {
    fallback: 2,
    check: checkWorldSize,
    variable: { name: 'VITEST_NCCL_WORLD_SIZE', read: readWord },
  },
  backend: {
    fallback: 'nccl',
    check: (name, value) => checkChoice(name, value, BACKENDS),
    variable: { name: 'VITEST_NCCL_BACKEND', read: readWord },
  },
  library: {
    fallback: undefined,
    check: checkText,
    variable: { name: 'VITEST_NCCL_LIBRARY', read: readPath },
  },
  sharing: {
    fallback: 'network',
    check: (name, value) => checkChoice(name, value, SHARINGS),
    variable: { name: 'VITEST_NCCL_SHARING', read: readWord },
  },
  env: { fallback: () => ({}), check: perRank(checkVariables) },
  startTimeout: {
    fallback: undefined,
    check: (name, value) => checkWhole(name, value, 1, LONGEST_TIMEOUT),
    variable: { name: 'VITEST_NCCL_START_TIMEOUT', read: readWord },
  },
  checkCalls: {
    fallback: true,
    check: checkBoolean,
    variable: { name: 'VITEST_NCCL_CHECK_CALLS', read: readBoolean },
  },
  virtualGpus: {
    fallback: undefined,
    check: checkBoolean,
    variable: { name: 'VITEST_NCCL_VIRTUAL_GPUS', read: readBoolean },
  },
  wrap: {
    fallback: () => [],
    check: perRank(checkCommand),
    variable: { name: 'VITEST_NCCL_WRAP', read: tidy },
  },
  debugRank: {
    fallback: undefined,
    check: (name, value) => checkWhole(name, value, 0, MAX_WORLD_SIZE - 1),
    variable: { name: 'VITEST_NCCL_DEBUG_RANK', read: readWord },
  },
  cluster: {
    fallback: undefined,
    check: checkCluster,
    variable: { name: 'VITEST_NCCL_CLUSTER', read: (text) => tidy(text).toLowerCase() },
  },
  outputDir: {
    fallback: undefined,
    check: checkText,
    variable: { name: 'VITEST_NCCL_OUTPUT_DIR', read: readPath },
  },
  python: {
    fallback: undefined,
    check: checkText,
    variable: { name: 'VITEST_NCCL_PYTHON', read: readPath },
  },
  pytest: { fallback: {}, check: checkPytest },
  fork: {
    fallback: undefined,
    check: checkBoolean,
    variable: { name: 'VITEST_NCCL_FORK', read: readBoolean },
  },
  preload: {
    fallback: [],
    check: checkModules,
    variable: { name: 'VITEST_NCCL_PRELOAD', read: tidy },
  },
  seed: {
    fallback: undefined,
    check: (name, value) => checkWhole(name, value, 0, MAX_SEED),
    variable: { name: 'VITEST_NCCL_SEED', read: readWord },
  },
  races: {
    fallback: 0,
    check: checkRaces,
    variable: {
      name: 'VITEST_NCCL_RACES',
      read: (text) => (readSchedule(tidy(text)) ? tidy(text) : readWord(text)),
    },
  },
  sanitize: {
    fallback: false,
    check: checkBoolean,
    variable: { name: 'VITEST_NCCL_SANITIZE', read: readBoolean },
  },
}

export const OPTION_NAMES = Object.keys(FIELDS) as (keyof Settings)[]

/** The options that are given, checked. `owner` follows each name in a message. Paths count from `root`. */
export function checkFields(
  given: Partial<Record<keyof Settings, unknown>>,
  owner: string,
  root: string,
): Partial<Settings> {
  const entries = OPTION_NAMES.filter((name) => given[name] !== undefined).map((name) => [
    name,
    anchor(name, FIELDS[name].check(`The option ${name}${owner}`, given[name]), root),
  ])
  return Object.fromEntries(entries) as Partial<Settings>
}

export function anchor(name: keyof Settings, value: unknown, folder: string): unknown {
  // A bare name, such as python3.12, is looked for on the PATH.
  const isPython =
    name === 'python' && (String(value).includes('/') || existsSync(resolve(folder, String(value))))
  const isPath = name === 'library' || name === 'outputDir' || isPython
  return isPath && typeof value === 'string' ? resolve(folder, value) : value
}
