// One attempt at a case, and what follows from it.

import { isDeepStrictEqual } from 'node:util'
import { mayRetry } from '../../engine/verdicts/attempts.ts'
import type { RaceSetting } from '../../engine/verdicts/races.ts'
import { verdictOf, withFailures } from '../../engine/verdicts/verdict.ts'
import type { CaseRequest, CaseResult, Stop } from '../../shared/protocol/pytest.ts'
import { allowForDelays, type Schedule } from '../../shared/protocol/schedule.ts'
import type { RetryPolicy } from '../../shared/protocol/verdicts.ts'
import { DEFAULT_TIMEOUT_MS, type SessionCase } from './case-settings.ts'
import type { RankStep } from './rank-step.ts'
import type { PytestWorld, Step, StepResult } from './world.ts'

export interface Attempted extends StepResult {
  willRetry: boolean
  /** Some rank's pytest wants to end the session. */
  stop: Stop | undefined
}

/** The case whose fixtures are to stay, or how wide those are. With `null` all are torn down. */
export type Next = SessionCase | 'folder' | null

function limitsOf(
  { timeoutMs: given, timesBodyAlone }: SessionCase,
  schedule: Schedule | undefined,
): Pick<Step<unknown>, 'limit' | 'bodyLimit'> {
  const timeoutMs = allowForDelays(given, schedule)
  const own = { label: 'the test', timeoutMs, isOfCase: true }
  const ofFixtures = { ...own, timeoutMs: timeoutMs && Math.max(timeoutMs, DEFAULT_TIMEOUT_MS) }
  return { limit: timesBodyAlone ? ofFixtures : own, bodyLimit: own }
}

/** Ranks that have collected, with each case's place in each one's own list. */
export interface ReadyRanks {
  world: PytestWorld
  places: Map<string, number>[]
  /** The last step kept a folder's fixtures, and the next case may be in another folder. */
  hasKeptFolder?: boolean
}

export interface CaseStep extends Pick<CaseRequest, 'retry' | 'mayBeRetried'> {
  method: 'run' | 'tearDown'
  next: Next | 'parent'
  schedule?: Schedule | undefined
  /** The step that is certain to follow if this one passes. */
  following?: { each: SessionCase; step: PlannedStep } | undefined
  onLost: (hasFailed: boolean) => void
}

export type PlannedStep = Omit<CaseStep, 'following' | 'onLost'>

/** One request for each rank, since the ranks may list their cases in different orders. */
function requestsFor(
  { places }: ReadyRanks,
  each: SessionCase,
  { next, retry, mayBeRetried, schedule }: PlannedStep,
): CaseRequest[] {
  return places.map((own) => ({
    index: own.get(each.key) ?? 0,
    next: next && typeof next === 'object' ? (own.get(next.key) ?? 'folder') : next,
    retry,
    mayBeRetried,
    schedule: schedule ?? null,
  }))
}

/** Has all ranks run a case, or tear down the fixtures that were kept for it. */
export function makeStep(
  ranks: ReadyRanks,
  each: SessionCase,
  { following, onLost, ...step }: CaseStep,
): Promise<StepResult> {
  const { world } = ranks
  const requests = requestsFor(ranks, each, step)
  ranks.hasKeptFolder = requests.some(({ next }) => next === 'folder')
  const offered =
    following && !ranks.hasKeptFolder ? requestsFor(ranks, following.each, following.step) : []
  const number = offered.length > 0 ? world.makeOffer() : undefined
  if (!each.checksCalls) world.stopChecking()
  return world.step<CaseResult>({
    ...limitsOf(each, step.schedule),
    subject: each,
    onLost,
    ask: (python, rank, onAnswer) => {
      const request = offered[rank]
      const offer = number && request ? { number, request } : null
      python.askInOrder(step.method, [{ ...(requests[rank] as CaseRequest), offer }], onAnswer)
    },
    onAnswer: (round, rank, answer) => round.onResult(rank, answer),
  })
}

/** Wider fixtures stay until it is known that no other attempt follows, and which case does. */
export function planRun(
  each: SessionCase,
  next: Next | (() => Next),
  retry: number,
  policy: RetryPolicy,
  races: RaceSetting | undefined,
): PlannedStep {
  const mayBeRetried = retry < policy.count
  const isKnown =
    typeof next !== 'function' && (!(mayBeRetried || races?.count) || areSiblings(each, next))
  const schedule = races?.replayed
  return { method: 'run', next: isKnown ? next : 'parent', retry, mayBeRetried, schedule }
}

/** Between two such cases, pytest tears down no fixture of a class or a module. */
export function areSiblings(each: SessionCase, next: Next): boolean {
  return (
    typeof next === 'object' &&
    next?.file === each.file &&
    isDeepStrictEqual(next.suites, each.suites)
  )
}

/** Whether the filters of pytest-rerunfailures rule out another attempt. */
function isFiltered({ steps, verdict }: StepResult, { reruns }: SessionCase): boolean {
  if (steps.some(({ errors }) => errors.length > 0))
    return steps.some(({ forbidsRerun }) => forbidsRerun)
  return !(verdict.cause?.kind === 'timeout' ? reruns?.followsTimeout : reruns?.followsOtherFault)
}

/** `policy` is the case's. `given` is the run's own, in which pytest-rerunfailures has no say. */
export function decide(
  each: SessionCase,
  result: StepResult,
  policy: RetryPolicy,
  retry: number,
  given: RetryPolicy,
): Attempted {
  const stop = result.steps.find((step) => step.result?.stop)?.result?.stop
  const isPluginsTurn = retry >= given.count && retry < policy.count
  const isRuledOut = isPluginsTurn && result.verdict.state === 'fail' && isFiltered(result, each)
  const isOver = result.loss?.isFinal === true || result.loss?.hasLostNode === true
  const forbidsRetry = result.verdict.forbidsRetry || stop !== undefined || isRuledOut || isOver
  const verdict = { ...result.verdict, forbidsRetry }
  return { ...result, verdict, stop, willRetry: mayRetry(policy, retry, verdict) }
}

/** A retry might not set up the fixture whose teardown has failed, and would then pass. */
export function withoutRetry(teardown: StepResult): StepResult {
  return { ...teardown, verdict: { ...teardown.verdict, forbidsRetry: true } }
}

/** An attempt whose wider fixtures were torn down in a step of their own. */
export function addTeardown(attempt: StepResult, late: StepResult): StepResult {
  for (const step of attempt.steps) step.addLate(late.steps[step.rank] as RankStep)
  const { failures } = late.verdict
  const verdict =
    attempt.verdict.state === 'fail'
      ? { ...attempt.verdict, ...withFailures([...attempt.verdict.failures, ...failures]) }
      : failures.length > 0
        ? late.verdict
        : attempt.verdict
  const captured = [...attempt.captured, ...late.captured]
  const joined = { ...attempt, verdict, captured, loss: late.loss }
  return failures.length > 0 ? withoutRetry(joined) : joined
}

/** The failed attempt of a case that fresh ranks do not have. */
export function findLacking(
  { world: { facts: world }, places }: ReadyRanks,
  each: SessionCase,
): Attempted | undefined {
  const ranks = places.flatMap((own, rank) => (own.has(each.key) ? [] : rank))
  if (ranks.length === 0) return undefined
  const message =
    'After a restart the ranks did not collect this case. The ids of cases must not depend on time, chance or earlier runs.'
  const verdict = verdictOf({ kind: 'setup', ranks, error: { name: 'CollectionError', message } })
  return {
    verdict: { ...verdict, forbidsRetry: true, trace: { world, calls: [], groups: [] } },
    startTime: Date.now(),
    steps: [],
    captured: [],
    loss: undefined,
    stop: undefined,
    willRetry: false,
  }
}

export function describeStop({ kind, reason }: Stop): string {
  if (kind === 'exit') return 'pytest.exit ended the session'
  if (kind === 'interrupt') return 'KeyboardInterrupt ended the session'
  return kind === 'internalError'
    ? 'pytest itself raised an error'
    : `the session was stopped: ${reason}`
}
