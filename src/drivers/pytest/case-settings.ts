// What a case's marks and the options say of how it runs.

import { checkBoolean, checkOptions } from '../../shared/checks.ts'
import type { Collection, PytestCase } from '../../shared/protocol/pytest.ts'
import type { RetryPolicy } from '../../shared/protocol/verdicts.ts'
import { show } from '../../shared/text.ts'

export const DEFAULT_TIMEOUT_MS = 300_000
/** These marks are how cases are made and skipped, and may differ from rank to rank. */
const NOT_TAGS = ['parametrize', 'skip', 'skipif', 'xfail']

/** A case that every rank has collected. */
export interface SessionCase extends PytestCase {
  /** The case's node id, and how many cases with that id come before it. */
  key: string
  /** 0 means no limit. */
  timeoutMs: number
  checksCalls: boolean
  /** The case's mark exempts it from `races`. */
  forbidsDelays: boolean
  tags: string[]
}

function readSeconds(subject: string, value: unknown): number | undefined {
  if (value === null || value === undefined) return undefined
  const seconds = typeof value === 'string' && value.trim() !== '' ? Number(value) : value
  if (typeof seconds === 'number' && seconds >= 0) return Math.ceil(seconds * 1000)
  throw new TypeError(`${subject} must be a number of seconds, but is ${show(value)}.`)
}

/** The limit of a case with no timeout mark. */
export function readDefaultTimeout(given: number | undefined, { timeout }: Collection): number {
  return given ?? readSeconds("pytest's timeout setting", timeout) ?? DEFAULT_TIMEOUT_MS
}

/** Throws if one of its marks is wrong. */
export function readCase(each: PytestCase & { key: string }, defaultMs: number): SessionCase {
  const { name, timeout, options, marks } = each
  const given = checkOptions(`The nccl mark of ${name}`, options, ['check_calls', 'races'])
  return {
    ...each,
    timeoutMs: readSeconds(`The timeout mark of ${name}`, timeout) ?? defaultMs,
    checksCalls: checkBoolean(`check_calls of ${name}`, given.check_calls ?? true),
    forbidsDelays: !checkBoolean(`races of ${name}`, given.races ?? true),
    tags: [...new Set(marks)].filter((mark) => !NOT_TAGS.includes(mark)),
  }
}

/** `given` is the run's own, which pytest-rerunfailures can only add to. `made` counts the session's retries. */
export function retryPolicyOf({ reruns }: PytestCase, given: RetryPolicy, made = 0): RetryPolicy {
  const count = Math.min(reruns?.count ?? 0, (reruns?.mostInSession ?? Infinity) - made)
  return reruns && count > given.count ? { count, delay: reruns.delayMs } : given
}
