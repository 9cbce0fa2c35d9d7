import type { RankState } from '../../shared/protocol/states.ts'
import type {
  ErrorData,
  Fault,
  Outcome,
  RankVerdict,
  Verdict,
} from '../../shared/protocol/verdicts.ts'
import { nameRanks, range, ranksOf } from '../../shared/ranks.ts'
import { labelError, mergeErrors, normalizeError, type RankError, reword } from './error-merge.ts'
import { failingLine } from './failing-line.ts'

export interface RoundOutcomes {
  worldSize: number
  /** Dead ranks may lack one. */
  outcomes: ReadonlyMap<number, Outcome>
  /** The ranks whose first error came before their teardown. */
  failedInBody?: ReadonlySet<number>
  faults: readonly Fault[]
  /** Faults that the ranks' own errors follow from, and that therefore lead. */
  causes?: readonly Fault[] | undefined
}

const VITEST_TIMEOUT =
  /^(Test|Hook) timed out in \d+ms|^The \w+ phase of "around\w+" hook timed out/

function plainError(message: string): ErrorData {
  return { name: 'Error', message }
}

function ownErrors(outcome: Outcome): ErrorData[] {
  if (outcome.state !== 'fail') return []
  const errors = outcome.errors.map(normalizeError)
  return errors.length > 0 ? errors : [plainError('It failed without giving an error.')]
}

/** Drops the errors that a timeout or a crash caused. Vitest's own timeout error lends its stack. */
function explain(
  errors: RankError[],
  faults: readonly Fault[],
): { errors: RankError[]; faults: Fault[] } {
  const isTimeout = ({ error }: RankError): boolean => VITEST_TIMEOUT.test(error.message)
  const hasTimedOut = faults.some(({ kind }) => kind === 'timeout')
  const hasDied = faults.some(({ kind }) => kind === 'crash' || kind === 'exit')
  const isSideEffect = (entry: RankError): boolean =>
    (hasTimedOut && isTimeout(entry)) ||
    (hasDied &&
      entry.error.name === 'NcclError' &&
      !faults.some(({ ranks }) => ranks.includes(entry.rank)))
  const timeouts = errors.filter(isTimeout)
  const late = faults.flatMap(({ kind, ranks }) => (kind === 'timeout' ? ranks : []))
  const timeout = (timeouts.find(({ rank }) => late.includes(rank)) ?? timeouts[0])?.error
  return {
    errors: errors.filter((entry) => !isSideEffect(entry)),
    faults: faults.map((fault) =>
      fault.kind === 'timeout' && timeout
        ? { ...fault, error: reword(fault.error, fault.error.message, timeout) }
        : fault,
    ),
  }
}

/** What `test.fails` must not absorb. */
function isBeyondExpecting({ message, code, kind }: ErrorData): boolean {
  if (code === 'ERR_PROGRAM') return kind !== 'exit' && kind !== 'assertion'
  return code === 'ERR_REQUIREMENT' || VITEST_TIMEOUT.test(message)
}

function skipNote(outcomes: ReadonlyMap<number, Outcome>, worldSize: number): string | undefined {
  const skips = [...outcomes].filter(([, { state }]) => state === 'skip')
  const notes = [...new Set(skips.flatMap(([, { note }]) => note ?? []))].join('; ')
  if (skips.length === worldSize) return notes || undefined
  return `skipped by ${nameRanks(skips.map(([rank]) => rank))}${notes ? `: ${notes}` : ''}`
}

/**
 * One verdict from what every rank said and what the parent saw. It goes by states, not by
 * errors, and passes only when every rank has said that it passed.
 */
export function mergeOutcomes({
  worldSize,
  failedInBody,
  causes = [],
  ...round
}: RoundOutcomes): Verdict {
  const outcomes = new Map([...round.outcomes].sort(([left], [right]) => left - right))
  const reported = [...outcomes].flatMap(([rank, outcome]) =>
    ownErrors(outcome).map((error, index) => ({
      rank,
      error,
      position: index + (failedInBody?.has(rank) ? 0 : 1),
    })),
  )
  const { errors, faults } = explain(reported, round.faults)
  // An exception that was in flight at a mismatch may have ended its test as well.
  const isKnown = ({ rank, error }: RankError): boolean =>
    causes.some(
      (cause) =>
        cause.ranks.includes(rank) &&
        cause.error.name === error.name &&
        failingLine(cause.error) === failingLine(error),
    )
  const failures = [...causes, ...mergeErrors(errors.filter((error) => !isKnown(error))), ...faults]

  const silent = range(worldSize).filter(
    (rank) => (outcomes.get(rank)?.state ?? 'blocked') === 'blocked',
  )
  if (failures.length === 0 && silent.length > 0) {
    failures.push({ kind: 'error', ranks: silent, error: plainError('It did not run to its end.') })
  }

  const ranks = range(worldSize).map((rank): RankVerdict => {
    const outcome = outcomes.get(rank)
    const blamed = failures.filter((failure) => failure.ranks.includes(rank))
    const unblamed: RankState = !outcome || outcome.state === 'fail' ? 'blocked' : outcome.state
    return {
      rank,
      state: blamed.length > 0 ? 'fail' : unblamed,
      errors: blamed.map(({ error }) => error),
      assertions: outcome?.assertions ?? 0,
      durationMs: outcome?.durationMs ?? 0,
    }
  })

  const [first] = failures
  const isSkipped = ranks.some(({ state }) => state === 'skip')
  const byRank = [...outcomes.values()].reverse()
  const heaps = byRank.flatMap(({ heap }) => heap ?? [])
  const delayedAt = byRank.flatMap((each) => each.delayedAt ?? [])
  return {
    ...(delayedAt.length > 0 && { delayedAt }),
    state: first ? 'fail' : isSkipped ? 'skip' : 'pass',
    ...withFailures(failures),
    note: !first && isSkipped ? skipNote(outcomes, worldSize) : undefined,
    cause: first && {
      kind: first.kind,
      ranks: ranksOf(ranks.filter(({ state }) => state === 'fail')),
    },
    isFault:
      faults.some(({ kind }) => kind !== 'mismatch' && kind !== 'deadlock') ||
      errors.some(({ error }) => isBeyondExpecting(error)),
    ranks,
    durationMs: Math.max(0, ...ranks.map(({ durationMs }) => durationMs)),
    // Where ranks set the same key, the lowest wins.
    meta: Object.assign({}, ...byRank.map(({ meta }) => meta)) as Record<string, unknown>,
    heap: heaps.length > 0 ? Math.max(...heaps) : undefined,
  }
}

/** For what went wrong outside any set of ranks. */
export function verdictOf(fault: Fault): Verdict {
  return mergeOutcomes({ worldSize: 0, outcomes: new Map(), faults: [fault] })
}

/** The two fields of a verdict that hold its errors, which must agree. */
export function withFailures(failures: Fault[]): Pick<Verdict, 'failures' | 'errors'> {
  return { failures, errors: failures.map(({ error, ranks }) => labelError(error, ranks)) }
}

/** Adds a line to the leading error. */
export function amend(verdict: Verdict, line: string): Verdict {
  const [first, ...rest] = verdict.failures
  if (!first) return verdict
  const error = reword(first.error, `${first.error.message}\n${line}`)
  const evidence = [...(first.evidence ?? []), line]
  return { ...verdict, ...withFailures([{ ...first, error, evidence }, ...rest]) }
}

/** Ranks that were killed never said how long they took. `lostAt` is when they were, if they were. */
export function withLifetime(
  verdict: Verdict,
  startTime: number,
  lostAt: number | undefined,
): Verdict {
  if (lostAt === undefined) return verdict
  const livedMs = Math.max(0, lostAt - startTime)
  const ranks = verdict.ranks.map((each) => ({ ...each, durationMs: each.durationMs || livedMs }))
  return { ...verdict, durationMs: livedMs, ranks }
}

/** Makes the faults that only follow from the leading one part of its message, so that one failure is one error. */
export function fold(verdict: Verdict, follows: (fault: Fault) => boolean): Verdict {
  const own = verdict.failures.filter((fault) => !follows(fault))
  const messages = verdict.failures
    .filter(follows)
    .map(({ error, ranks }) => labelError(error, ranks).message)
  if (own.length === 0 || messages.length === 0) return verdict
  return amend({ ...verdict, ...withFailures(own) }, messages.join('\n'))
}

/** Fails a verdict for these faults, which come before its own. */
export function lead(verdict: Verdict, faults: Fault[]): Verdict {
  const [first] = faults
  if (!first) return verdict
  const ranks = verdict.ranks.map((each): RankVerdict => {
    const errors = faults.flatMap((fault) => (fault.ranks.includes(each.rank) ? fault.error : []))
    return errors.length > 0
      ? { ...each, state: 'fail', errors: [...errors, ...each.errors] }
      : each
  })
  return {
    ...verdict,
    ...withFailures([...faults, ...verdict.failures]),
    state: 'fail',
    note: undefined,
    cause: { kind: first.kind, ranks: ranksOf(ranks.filter(({ state }) => state === 'fail')) },
    isFault: true,
    ranks,
  }
}
