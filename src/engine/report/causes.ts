// Groups failures by what went wrong and where. Every view takes its groups from here.

import { isLibraryFrame } from '../../shared/parsers/python.ts'
import type { Origin } from '../../shared/protocol/states.ts'
import { groupBy, nameRanks, type NonEmpty, ranksOf } from '../../shared/ranks.ts'
import { firstLine } from '../../shared/text.ts'
import { failingLine, userFrames } from '../verdicts/failing-line.ts'
import { describeBackendType } from './digest.ts'
import type { Failure, Report, ReportedError, ReportedTest } from './types.ts'

export interface CauseGroup {
  key: string
  kind: string
  headline: string
  failures: NonEmpty<Failure>
}

const USUAL_CLASS = /^torch\.distributed\.distributed_c10d\.ProcessGroup(NCCL|Gloo)$/
const GROUPS_SHOWN = 3
const RANK_LABEL = /^\[ranks? [\d,-]+\] /

function wordingOf({ message }: ReportedError): string {
  return firstLine(message)
    .replace(RANK_LABEL, '')
    .replace(/\branks? [\d,-]+/g, 'rank N')
    .replace(/\bundefined\b/g, 'null')
    .replace(/[+-]?\b(0x[\da-f]+|\d+(\.\d+)*)/g, 'N')
}

/** What tells two errors apart that one helper has raised: for an assertion, the test's line that called it. */
function distinguish(kind: string, error: ReportedError): string | undefined {
  const own = userFrames(error).filter(({ place }) => !isLibraryFrame({ file: place }))
  if (kind === 'error') return wordingOf(error)
  return kind === 'assertion' && own.at(-1)?.place !== failingLine(error)
    ? own.at(-1)?.place
    : undefined
}

/** Equal for failures with one cause. */
export function causeKeyOf(
  kind: string,
  error: ReportedError,
  { place, detail }: Origin = {},
): string {
  const line = failingLine(error)
  const where = place ? [place] : line ? [line, distinguish(kind, error)] : [wordingOf(error)]
  return [kind, error.name, ...where, detail].filter(Boolean).join(' ')
}

/** Reports of earlier releases store no key, and neither do failures that came from no rank. */
export function keyOfFailure({ causeKey, cause, errors: [error] }: Omit<Failure, 'world'>): string {
  if (causeKey !== undefined) return causeKey
  const detail = /^ +\^ (\w+)$/m.exec(error?.message ?? '')?.[1]
  return causeKeyOf(cause?.kind ?? 'error', error ?? { name: 'Failed', message: '' }, { detail })
}

/** The ranks that failed as the leading error did, even if with other numbers in their messages. */
function culpritsOf(failure: Failure | ReportedTest): number[] {
  const [lead] = failure.errors
  const keyOf = (error: ReportedError): string => `${failingLine(error)} ${wordingOf(error)}`
  const alike = ('ranks' in failure && lead ? failure.ranks : []).filter(({ errors }) =>
    errors.some((error) => lead && keyOf(error) === keyOf(lead)),
  )
  return alike.length > 0 ? ranksOf(alike) : (failure.cause?.ranks ?? [])
}

function headlineOf(failures: NonEmpty<Failure>): string {
  const [error] = failures[0].errors
  if (!error) return 'Failed'
  const culprits = failures.flatMap(culpritsOf)
  const label = culprits.length > 0 ? `[${nameRanks(culprits)}] ` : '$&'
  return `${error.name}: ${firstLine(error.message).replace(RANK_LABEL, label)}`
}

export function failuresIn({ tests, errors }: Report): Failure[] {
  return [...errors, ...tests.filter(({ state }) => state === 'fail')]
}

/** For each group that all these failures used, its class, if that is not PyTorch's usual one. */
export function describeOddGroups(failures: NonEmpty<Failure | ReportedTest>): string[] {
  const [first = [], ...others] = failures.map((failure) =>
    ('groups' in failure ? failure.groups : [])
      .filter(({ backend }) => backend.wraps && !USUAL_CLASS.test(backend.type))
      .map(({ name, backend }) => `Group '${name}' is ${describeBackendType(backend)}`),
  )
  return [...new Set(first)]
    .filter((line) => others.every((lines) => lines.includes(line)))
    .slice(0, GROUPS_SHOWN)
}

/** The largest group first. */
export function groupByCause(all: Failure[]): CauseGroup[] {
  return groupBy(all, keyOfFailure)
    .map((failures) => ({
      key: keyOfFailure(failures[0]),
      kind: failures[0].cause?.kind ?? 'error',
      headline: headlineOf(failures),
      failures,
    }))
    .sort((left, right) => right.failures.length - left.failures.length)
}
