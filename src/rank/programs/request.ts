import { statSync } from 'node:fs'
import { resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import {
  checkBoolean,
  checkChoice,
  checkOptions,
  checkText,
  checkWhole,
} from '../../shared/checks.ts'
import { FIELDS, LONGEST_TIMEOUT } from '../../shared/options/fields.ts'
import { DEFAULT_GRACE_MS, PERS } from '../../shared/options/types.ts'
import { JUNIT_PLACEHOLDER, type LaunchRequest } from '../../shared/protocol/programs.ts'
import { show } from '../../shared/text.ts'

const DEFAULT_TIMEOUT_MS = 120_000
const OPTIONS = [
  'per',
  'env',
  'cwd',
  'wrap',
  'timeout',
  'grace',
  'reject',
  'library',
  'junit',
  'checkCalls',
  'virtualGpus',
] as const

/** One rank's call of `launch`, checked. */
export interface LaunchSettings extends LaunchRequest {
  cwd: string
  wrap: string[]
  rejects: boolean
}

function checkCommand(given: unknown): string[] {
  if (!Array.isArray(given) || given.length === 0) {
    throw new TypeError(
      `launch() takes the program and its arguments as a list, such as ['python3', 'train.py'], but got ${show(given)}. No shell runs.`,
    )
  }
  checkText('The program', given[0])
  return Array.from<unknown>(given).map((word, index) => {
    if (typeof word === 'string' && !word.includes('\0')) return word
    throw new TypeError(
      `Word ${index} of the command must be a string with no NUL in it, but is ${show(word)}.`,
    )
  })
}

function checkFolder(given: unknown): string {
  const folder = resolve(
    given instanceof URL ? fileURLToPath(given) : checkText('cwd', given ?? '.'),
  )
  if (statSync(folder, { throwIfNoEntry: false })?.isDirectory()) return folder
  throw new TypeError(`cwd must be a folder, and ${folder} is not one.`)
}

export function checkRequest(command: unknown, options: unknown, rank: number): LaunchSettings {
  const given = checkOptions('launch()', options, OPTIONS)
  const optional = (name: 'checkCalls' | 'virtualGpus'): boolean | undefined =>
    given[name] === undefined ? undefined : checkBoolean(name, given[name])
  const request = {
    command: checkCommand(command),
    per: checkChoice('per', given.per ?? 'rank', PERS),
    env: FIELDS.env.check('env', given.env ?? {})(rank),
    cwd: checkFolder(given.cwd),
    wrap: FIELDS.wrap.check('wrap', given.wrap)(rank),
    timeoutMs: checkWhole('timeout', given.timeout ?? DEFAULT_TIMEOUT_MS, 1, LONGEST_TIMEOUT),
    graceMs: checkWhole('grace', given.grace ?? DEFAULT_GRACE_MS, 0, LONGEST_TIMEOUT),
    rejects: checkBoolean('reject', given.reject ?? true),
    usesOwnLibrary:
      given.library !== undefined && checkChoice('library', given.library, ['own']) === 'own',
    hasCases: checkBoolean('junit', given.junit ?? false),
    checkCalls: optional('checkCalls'),
    virtualGpus: optional('virtualGpus'),
    hasNodeVariables: true,
  }
  const hasPlaceholder = [...request.command, ...Object.values(request.env)].some((word) =>
    word?.includes(JUNIT_PLACEHOLDER),
  )
  if (request.hasCases === hasPlaceholder) return request
  throw new TypeError(
    hasPlaceholder
      ? `The command has ${JUNIT_PLACEHOLDER} in it, which means nothing without junit: true.`
      : `junit: true needs ${JUNIT_PLACEHOLDER} in the arguments, as in --junitxml={junit} or --gtest_output=xml:{junit}.`,
  )
}
