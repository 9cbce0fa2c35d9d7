import { setTimeout as sleep } from 'node:timers/promises'
import { WorldLease } from '../../engine/placement/world-lease.ts'
import { CaseQueue } from '../../engine/schedule/case-queue.ts'
import { CANCELLED } from '../../engine/schedule/file-results.ts'
import {
  CANNOT_START,
  NODE_LOST,
  RestartPolicy,
  TOO_MANY_RESTARTS,
} from '../../engine/schedule/restart-policy.ts'
import {
  mayHaveRace,
  raceSettingOf,
  type Search,
  searchForRace,
} from '../../engine/verdicts/races.ts'
import { verdictOf } from '../../engine/verdicts/verdict.ts'
import { setupFault } from '../../engine/world/ranks-lost.ts'
import { planWorld, type WorldRequest } from '../../engine/world/world-plan.ts'
import type { WorldSize } from '../../shared/options/types.ts'
import type { WorldFacts } from '../../shared/protocol/facts.ts'
import type { Collection, RankWarning, SessionEnd } from '../../shared/protocol/pytest.ts'
import type { WhyNotRun } from '../../shared/protocol/states.ts'
import type { RetryPolicy, Verdict } from '../../shared/protocol/verdicts.ts'
import { type NonEmpty, ranksOf } from '../../shared/ranks.ts'
import {
  addTeardown,
  areSiblings,
  type Attempted,
  type CaseStep,
  decide,
  describeStop,
  findLacking,
  makeStep,
  type Next,
  planRun,
  type ReadyRanks,
  withoutRetry,
} from './attempt.ts'
import { DEFAULT_TIMEOUT_MS, retryPolicyOf, type SessionCase } from './case-settings.ts'
import { mergeCollections, type MergedCollection, mergeWarnings, withKeys } from './collections.ts'
import type { PytestPlan } from './plan.ts'
import { RAISED_BY } from './rank-step.ts'
import { type PytestListener, PytestWorld, type StepResult } from './world.ts'

export interface SessionRequest {
  world: WorldRequest
  size: WorldSize
  pytest: PytestPlan
  /** Whether this file is one of the session's. It must give each rank the same answer. */
  claims(file: string): boolean
  /** The lease is released with the session. By default the session has its own. */
  lease?: WorldLease
  /** Cases that have left the queue, and may yet come to this session. */
  listOutstanding?: () => SessionCase[]
}

export interface SessionListener extends PytestListener {
  /** These ranks run what follows. */
  worldStarted(facts: WorldFacts, logFolder: string | undefined): void
}

export interface Collected extends MergedCollection {
  warnings: RankWarning[]
  /** What kept the ranks from getting to their cases, and the file that they were in. */
  failure?: { verdict: Verdict; file: string | undefined }
  /** pytest ended by itself on every rank, with this status. */
  status?: number
  /** What rank 0 found, under `--collect-only`. */
  listed?: Collection | undefined
}

/** Why cases that are still in the queue cannot run. */
export interface GivenUp {
  why: WhyNotRun
  /** The reason concerns only the file of the last case. */
  isOfFile?: boolean
  failure?: Verdict | undefined
}

export interface CaseRun {
  /** A function is called only once the case has run, so that no case waits for a busy worker. */
  next: Next | (() => Next)
  /** What comes after `next`. It is given only if `next` is certain to run. The ranks may then begin `next` early. */
  afterNext?: Next | undefined
  /** The run's own. */
  retry: RetryPolicy
  /** How many attempts other ranks have made. */
  made?: number
  /** Says that this attempt is not to count. The ranks are then ended, and no other attempt follows. */
  setsAside?: (attempt: Attempted) => boolean
  /** The ranks are ready for an attempt. */
  onStart?: () => void
  /** Fresh ranks did not get to their cases. */
  onFailedStart: (verdict: Verdict) => void
  /** The next step waits for it. */
  onAttempt(attempt: Attempted): Promise<void> | void
}

export interface Closed extends StepResult {
  /** What the ranks were told that the session had come to. */
  given: number
  /** One for each rank that got so far. */
  ends: SessionEnd[]
}

type Started = { world: PytestWorld } & Awaited<ReturnType<PytestWorld['collect']>>

const NO_CASES = { cases: [], collectors: [], deselected: [] }

function isCollection(answer: Collection | SessionEnd | undefined): answer is Collection {
  return answer?.type === 'collected'
}

/** A rank whose pytest has ended with no error to say why. */
function explainEarlyEnd({ verdict, answers }: Started): Verdict {
  const ended = answers.flatMap((answer, rank) =>
    answer.type === 'ended' ? { rank, ...answer } : [],
  )
  if (verdict.state === 'fail' || !ended[0]) return verdict
  const message = `pytest ended with status ${ended[0].status} before it ran any case. Check its arguments.`
  return verdictOf(setupFault(message, ranksOf(ended)))
}

/** One pytest session, on as many sets of ranks as it takes. */
export class PytestSession {
  queue = new CaseQueue<SessionCase>([])

  readonly #listener: SessionListener
  readonly #request: SessionRequest
  readonly #lease: WorldLease
  readonly #worlds = new Set<PytestWorld>()
  #policy = new RestartPolicy()
  #ranks: ReadyRanks | undefined
  #next: Promise<Started> | undefined
  #running: SessionCase | undefined
  #restarts = 0
  #retries = 0
  #hasCompletedAttempt = false
  /** Ranks were lost to a failure that no later attempt can undo. */
  #hasLostToFailure = false
  #isCancelled = false
  #hasReleased = false

  constructor(request: SessionRequest, listener: SessionListener) {
    this.#request = request
    this.#lease = request.lease ?? new WorldLease()
    this.#listener = listener
  }

  /** The ranks have begun the next case, so the caller must run that case. */
  get isAhead(): boolean {
    return this.#ranks?.world.isAhead === true
  }

  /** Starts the first ranks, and fills the queue. It rejects if no world can be planned. */
  async collect(): Promise<Collected> {
    const started = await this.#start(undefined)
    const { world, answers, steps, loss } = started
    const warnings = mergeWarnings(answers.filter(Boolean).map((each) => each.warnings))
    const collections = answers.filter(isCollection)
    if (collections.length < steps.length || loss) {
      const statuses = new Set(
        answers.map((each) => (each.type === 'ended' ? each.status : undefined)),
      )
      const [status] = !loss && statuses.size === 1 ? statuses : []
      const failure = { verdict: explainEarlyEnd(started), file: loss && world.collecting }
      const listed = answers[0]?.type === 'ended' ? answers[0].listed : undefined
      return { ...NO_CASES, warnings, status, listed, ...(status !== 0 && { failure }) }
    }
    const merged = mergeCollections(
      collections as NonEmpty<Collection>,
      steps,
      this.#request.pytest,
    )
    this.queue = new CaseQueue(merged.cases)
    this.#adopt(started)
    // The ranks' own errors are those of their collectors.
    const isOwn = started.verdict.failures.every(({ error }) => RAISED_BY in error)
    return {
      ...merged,
      warnings,
      ...(!isOwn && { failure: { verdict: started.verdict, file: undefined } }),
    }
  }

  /** In place of `collect`, for a session that is given another's queue. Resolves once it has ranks. */
  async prepare(onFailedStart: CaseRun['onFailedStart']): Promise<GivenUp | undefined> {
    const ranks = this.#ranks ?? (await this.#restart({ onFailedStart }))
    return 'world' in ranks ? undefined : ranks
  }

  /** Makes every attempt at a case that has been taken from the queue. */
  async run(each: SessionCase, run: CaseRun): Promise<GivenUp | undefined> {
    const policy = retryPolicyOf(each, run.retry, this.#retries)
    this.#running = each
    for (let retry = run.made ?? 0; ; retry++) {
      const ranks = this.#ranks ?? (await this.#restart(run))
      if (!('world' in ranks)) return ranks
      if (this.#isCancelled) return { why: CANCELLED }
      run.onStart?.()
      const attempt = await this.#attempt(ranks, each, run, retry, policy)
      if (!attempt.willRetry) this.#running = undefined
      if (run.setsAside?.(attempt)) return this.#discard(ranks)
      await run.onAttempt(attempt)
      const givenUp = this.#followAttempt(attempt)
      if (givenUp || !attempt.willRetry) return givenUp
      this.#retries++
      if (policy.delay > 0) await sleep(policy.delay)
    }
  }

  /** Has pytest finish its session, if the ranks are still there. `status` is what it has come to. */
  async close(status: number): Promise<Closed | undefined> {
    const world = this.#ranks?.world
    const ends: SessionEnd[] = []
    const { timeoutMs = DEFAULT_TIMEOUT_MS } = this.#request.pytest
    const result = await world?.step<SessionEnd>({
      limit: {
        label: 'the end of the session',
        timeoutMs: timeoutMs && Math.max(timeoutMs, world.plan.startTimeoutMs),
      },
      keepsRanks: true,
      ask: (python, _, onAnswer) => python.askInOrder('close', [status], onAnswer),
      onAnswer: (round, rank, end) => {
        ends[rank] = end
        round.of(rank).isLeaving = true
      },
    })
    await this.kill()
    return result && { ...result, given: status, ends: ends.filter(Boolean) }
  }

  /** Ends what is running, and starts nothing more. */
  cancel(): void {
    this.#isCancelled = true
    for (const world of this.#worlds) world.cancel()
  }

  /** Resolves when all its processes are gone, and it has given up its GPUs. */
  async kill(): Promise<void> {
    this.cancel()
    this.#ranks = undefined
    await this.#next?.catch(() => {})
    await this.#endWorlds(undefined)
    if (!this.#hasReleased) this.#lease.release()
    this.#hasReleased = true
  }

  isInTheWay(): Promise<boolean> {
    return this.#lease.isWantedElsewhere()
  }

  /**
   * Fresh ranks keep only the cases of `wanted`, and repeat nothing that the first ones printed. A
   * case may fail through another file's import, so they import every file while the run can pass.
   */
  async #start(wanted: SessionCase[] | undefined): Promise<Started> {
    const request = this.#request
    const files = new Set(wanted?.map(({ file }) => file))
    const isNarrow = this.#hasLostToFailure
    const claims = (file: string): boolean => (isNarrow ? files.has(file) : request.claims(file))
    const plan = await planWorld({ ...request.world, per: request.pytest.per }, request.size)
    const world = new PytestWorld(plan, request.pytest, this.#lease, this.#restarts++, claims)
    this.#worlds.add(world)
    if (this.#isCancelled) world.cancel()
    if (!wanted) this.#listenTo(world)
    return { world, ...(await world.collect(wanted?.map(({ nodeId }) => nodeId) ?? null)) }
  }

  /** Lost ranks may hold a port, and their logs appear in the project as they end. */
  async #endWorlds(spared: PytestWorld | undefined): Promise<void> {
    const ending = [...this.#worlds].filter((world) => world !== spared)
    await Promise.all(ending.map((world) => world.kill()))
    for (const world of ending) this.#worlds.delete(world)
  }

  /** Ranks that have run out of memory keep much of what they had. */
  async #discard({ world }: ReadyRanks): Promise<undefined> {
    this.#ranks = this.#running = undefined
    await world.kill()
    return undefined
  }

  #listenTo(world: PytestWorld): void {
    this.#listener.worldStarted(world.facts, world.plan.logFolder)
    world.listener = this.#listener
  }

  #adopt({ world, answers }: Started): ReadyRanks {
    const places = answers
      .filter(isCollection)
      .map(({ cases }) => new Map(withKeys(cases).map(({ key }, index) => [key, index])))
    this.#ranks = { world, places }
    return this.#ranks
  }

  #startNext(): Promise<Started> {
    const taken = [
      ...(this.#running ? [this.#running] : []),
      ...(this.#request.listOutstanding?.() ?? []),
    ]
    this.#next ??= this.#start([...taken, ...this.queue.remaining])
    this.#next.catch(() => {})
    return this.#next
  }

  async #restart({ onFailedStart }: Pick<CaseRun, 'onFailedStart'>): Promise<ReadyRanks | GivenUp> {
    while (!this.#isCancelled) {
      const started = await this.#startNext()
      const { world, loss, answers, steps } = started
      this.#next = undefined
      await this.#endWorlds(world)
      this.#listenTo(world)
      if (!loss && answers.filter(isCollection).length === steps.length) return this.#adopt(started)
      if (this.#isCancelled) break
      const lost = { hasDied: false, isFinal: true, hasLostNode: false, ...loss }
      const reason = this.#policy.decide({ ...lost, wasStarting: true, hasCompletedAttempt: false })
      onFailedStart(explainEarlyEnd(started))
      if (reason) return { why: lost.hasLostNode ? NODE_LOST : CANNOT_START }
    }
    return { why: CANCELLED }
  }

  async #attempt(
    ranks: ReadyRanks,
    each: SessionCase,
    run: CaseRun,
    retry: number,
    policy: RetryPolicy,
  ): Promise<Attempted> {
    const lacking = findLacking(ranks, each)
    if (lacking) return lacking
    if (ranks.hasKeptFolder) {
      const step = { method: 'tearDown', next: each, retry, mayBeRetried: false } as const
      const early = await this.#step(ranks, each, step)
      // If this case does not run, the next one needs the same step.
      ranks.hasKeptFolder = true
      if (early.verdict.state !== 'pass')
        return decide(each, withoutRetry(early), policy, retry, run.retry)
    }
    const races = each.forbidsDelays ? undefined : raceSettingOf(this.#request.world.settings)
    const { next: given, afterNext } = run
    const request = planRun(each, given, retry, policy, races)
    const isKnown = request.next !== 'parent'
    const following = this.#planFollowing(request.next, afterNext, run.retry)
    const plain = await this.#step(ranks, each, { ...request, following })
    const result =
      races && mayHaveRace(races, plain.verdict) && !plain.loss
        ? await this.#lookForRace(each, run, retry, searchForRace(races, plain))
        : plain
    const first = decide(each, result ?? plain, policy, retry, run.retry)
    if (isKnown || first.willRetry || !this.#ranks || first.stop) return first
    const next = typeof given === 'function' ? given() : given
    if (areSiblings(each, next)) return first
    const late = await this.#step(this.#ranks, each, { ...request, method: 'tearDown', next })
    return decide(each, addTeardown(first, late), policy, retry, run.retry)
  }

  #planFollowing(
    each: CaseStep['next'],
    next: Next | undefined,
    retry: RetryPolicy,
  ): CaseStep['following'] {
    if (!each || typeof each !== 'object' || next === undefined) return undefined
    const policy = retryPolicyOf(each, retry, this.#retries)
    return { each, step: planRun(each, next, 0, policy, undefined) }
  }

  async #step(
    ranks: ReadyRanks,
    each: SessionCase,
    step: Omit<CaseStep, 'onLost'>,
  ): Promise<StepResult> {
    const onLost = (hasFailed: boolean): void => {
      this.#ranks = undefined
      if (!step.mayBeRetried) this.#running = undefined
      // A worker's case may yet pass when it runs alone.
      this.#hasLostToFailure ||= hasFailed && !step.mayBeRetried && !this.#request.pytest.worker
      if (!ranks.world.plan.isDebugging && (step.mayBeRetried || this.queue.peek()))
        void this.#startNext()
    }
    const result = await makeStep(ranks, each, { ...step, onLost })
    if (result.loss) this.#ranks = undefined
    return result
  }

  /** If no ranks can be had for the rest of the search, any attempt that has failed stands. */
  async #lookForRace(
    each: SessionCase,
    run: CaseRun,
    retry: number,
    search: Search<StepResult>,
  ): Promise<StepResult | undefined> {
    let failed: StepResult | undefined
    for (let step = search.next(), made = retry + 1; ; made++) {
      if (step.done) return step.value
      const ranks = this.#ranks ?? (await this.#restart(run))
      if (!('world' in ranks) || this.#isCancelled) return failed
      const request = { method: 'run', next: 'parent', retry: made, mayBeRetried: true } as const
      const trial =
        findLacking(ranks, each) ??
        (await this.#step(ranks, each, { ...request, schedule: step.value }))
      if (trial.verdict.state === 'fail') failed ??= trial
      step = search.next(trial)
    }
  }

  #followAttempt({ loss, stop }: Attempted): GivenUp | undefined {
    if (this.#isCancelled) return { why: CANCELLED }
    if (stop) return { why: { code: 'sessionEnded', reason: describeStop(stop) } }
    this.#hasCompletedAttempt ||= !loss
    if (!loss) return undefined
    const hasCompletedAttempt = this.#hasCompletedAttempt
    const reason = this.#policy.decide({ ...loss, wasStarting: false, hasCompletedAttempt })
    this.#hasCompletedAttempt = false
    if (reason !== 'too many restarts')
      return reason && { why: reason === 'node lost' ? NODE_LOST : CANNOT_START }
    this.#policy = new RestartPolicy()
    return {
      why: TOO_MANY_RESTARTS.why,
      isOfFile: true,
      failure: verdictOf(TOO_MANY_RESTARTS.fault),
    }
  }
}
