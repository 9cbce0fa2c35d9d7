import { checkBoolean, checkOptions } from '../../shared/checks.ts'
import type { PytestConfig } from '../../shared/protocol/messages/pytest.ts'
import type { Collection, PytestCase } from '../../shared/protocol/pytest.ts'
import { show } from '../../shared/text.ts'

// What a case's marks and the config say of how it runs.

const DEFAULT_TIMEOUT_MS = 300_000
/** They are how cases are made and skipped, and may differ from rank to rank. */
const NOT_TAGS = ['parametrize', 'skip', 'skipif', 'xfail']

function readSeconds(subject: string, value: unknown): number | undefined {
  if (value === null || value === undefined) return undefined
  const seconds = typeof value === 'string' && value.trim() !== '' ? Number(value) : value
  if (typeof seconds === 'number' && seconds >= 0) return Math.ceil(seconds * 1000)
  throw new TypeError(`${subject} must be a number of seconds, but is ${show(value)}.`)
}

export interface CaseSettings {
  /** 0 means no limit. */
  timeoutMs: number
  checksCalls: boolean
  tags: string[]
}

export function fileTimeout({ timeoutMs }: PytestConfig, { timeout }: Collection): number {
  return timeoutMs ?? readSeconds("pytest's timeout setting", timeout) ?? DEFAULT_TIMEOUT_MS
}

export function readCase(
  { name, timeout, options, marks }: PytestCase,
  fallbackMs: number,
): CaseSettings {
  const given = checkOptions(`The nccl mark of ${name}`, options, ['check_calls'])
  return {
    timeoutMs: readSeconds(`The timeout mark of ${name}`, timeout) ?? fallbackMs,
    checksCalls: checkBoolean(`check_calls of ${name}`, given.check_calls ?? true),
    tags: [...new Set(marks)].filter((mark) => !NOT_TAGS.includes(mark)),
  }
}
