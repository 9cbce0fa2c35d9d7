import { withinAwake } from '../../engine/awake-time.ts'
import { describeStuck, locate, type Stuck } from '../../engine/judge/stuck.ts'
import { failingLine } from '../../engine/verdicts/failing-line.ts'
import type { StateEvent, WatchedState } from '../../engine/watching/state.ts'
import type { Watch, WatchServices } from '../../engine/watching/watch.ts'
import { WatchedChildren } from '../../engine/watching/watched-children.ts'
import { WatchedRanks } from '../../engine/watching/watched-ranks.ts'
import { PeerWait } from '../../engine/world/peer-wait.ts'
import type { RankProcesses } from '../../engine/world/rank-processes.ts'
import { describeOverdue } from '../../engine/world/ranks-lost.ts'
import type { WorldPlan } from '../../engine/world/world-plan.ts'
import type { FollowerMethods } from '../../shared/protocol/messages/following.ts'
import type { CaseResult, Failed } from '../../shared/protocol/pytest.ts'
import type { PythonError } from '../../shared/protocol/python.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'
import { nameRanks, ranksOf } from '../../shared/ranks.ts'
import { Captured } from './captured.ts'
import { type Limit, RankStep } from './rank-step.ts'

export interface RoundServices extends Pick<WatchServices, 'print'> {
  plan: WorldPlan
  processes: RankProcesses<FollowerMethods>
}

/** For a rank to get its Python's stacks, and what NCCL's RAS says. */
const EXAMINE_TIMEOUT_MS = 10_000

/** One step of all the ranks: what they do in it, and when they must be stopped. */
export class PytestRound {
  readonly steps: RankStep[]
  readonly captured = new Captured()
  readonly watch: Watch
  /** The same, if pytest runs on every rank. */
  readonly watchedRanks: WatchedRanks | undefined
  /** Resolves when every rank has got to the end. */
  readonly finished: Promise<void>
  startTime = Date.now()

  readonly #services: RoundServices
  readonly #peerWait: PeerWait
  readonly #poisoned: number[] = []
  #onFinished: () => void = () => {}
  #timeout: { fault?: Fault; diagnosed: Promise<void> } | undefined
  /** Some call has no match, so a wait for the GPU may never end. */
  #isOutOfStep = false

  constructor(services: RoundServices, state: WatchedState) {
    const { plan, processes } = services
    const onOverdue = plan.isDebugging ? undefined : (limit: Limit) => this.#onOverdue(limit)
    const watching: WatchServices = {
      owners: processes.ranks,
      isDebugging: plan.isDebugging,
      hostOf: (rank) => plan.slots[rank]?.host,
      print: services.print,
      examine: (rank, options) =>
        withinAwake(
          EXAMINE_TIMEOUT_MS,
          processes.guard(processes.link(rank).ask('examineProgram', options)),
        ),
      isOver: () => processes.lostError !== undefined || processes.isAboutToBeLost,
      stop: () => processes.markLost(),
    }
    this.#services = services
    this.steps = processes.ranks.map((rank) => new RankStep(rank, onOverdue))
    this.watchedRanks = state.ownRanks && new WatchedRanks(watching, state)
    this.watch = this.watchedRanks ?? new WatchedChildren(watching, state)
    if (this.watchedRanks) this.watchedRanks.onOutOfStep = () => this.#skipDeviceChecks()
    this.finished = new Promise((resolve) => {
      this.#onFinished = resolve
    })
    this.#peerWait = new PeerWait({
      isNeeded: () =>
        !processes.lostError &&
        (processes.isAboutToBeLost || this.watchedRanks?.peerMayWaitForEver === true),
      haveAllStopped: () =>
        processes.ranks.every(
          (rank) => processes.deaths.has(rank) || this.watchedRanks?.hasStopped(rank),
        ),
      nextDeadline: () => Math.min(...this.steps.map(({ dueAt }) => dueAt)),
      act: () => (processes.isAboutToBeLost ? processes.markLost() : this.watch.giveUp()),
    })
  }

  of(rank: number): RankStep {
    return this.steps[rank] as RankStep
  }

  get faults(): Fault[] {
    return this.#timeout?.fault ? [this.#timeout.fault] : []
  }

  /** Why these processes must not run another case. It follows "because". */
  get restartReason(): string | undefined {
    const skipping = ranksOf(this.steps.filter(({ result }) => result?.wouldSkipTheRest))
    if (skipping.length > 0)
      return `on ${nameRanks(skipping)} its class would skip every case that follows a failure`
    const places = this.steps.map(({ outcome, errors }) =>
      JSON.stringify([outcome?.state, outcome?.note, errors.map(failingLine)]),
    )
    if (this.watch.state.setting.mpiexec && new Set(places).size > 1)
      return "they ended in different places, so a call of MPI's could pair with the next test's"
    return this.#poisoned.length > 0
      ? `on ${nameRanks(this.#poisoned)} the CUDA context is poisoned`
      : this.watch.state.restartReason
  }

  note(rank: number, event: StateEvent): void {
    this.watch.note(rank, event)
    this.onProgress()
  }

  onProgress(): void {
    this.#peerWait.update()
    this.watch.update()
  }

  onFailed(rank: number, { error, report, isInTeardown, forbidsRerun = false }: Failed): void {
    const step = this.of(rank)
    step.hasFailedInBody ||= !isInTeardown
    step.forbidsRerun ||= forbidsRerun
    step.addError(error, report)
    this.note(rank, { type: 'caseFailed', error })
  }

  async waitForPeers(rank: number): Promise<void> {
    const released = this.watchedRanks?.hold(rank)
    this.onProgress()
    await released
  }

  onResult(rank: number, result: CaseResult): void {
    const { skipReason, groups, checksDevice } = result
    this.of(rank).result = result
    this.note(rank, { type: 'caseEnded', end: { isSkipped: skipReason !== undefined, groups } })
    if (!checksDevice || this.#isOutOfStep) this.finish(rank)
  }

  onDeviceChecked(rank: number, error: PythonError | null): void {
    const step = this.of(rank)
    if (!step.result || step.isDone) return
    if (error) this.#poisoned.push(rank)
    if (error && step.errors.length === 0)
      this.onFailed(rank, { error, report: null, isInTeardown: true })
    this.finish(rank)
  }

  /** The rank waits for the others. */
  finish(rank: number): void {
    const step = this.of(rank)
    step.finish()
    if (!step.result) this.note(rank, { type: 'arrived', state: step.outcome?.state ?? 'pass' })
    if (this.steps.every(({ isDone }) => isDone)) this.#onFinished()
  }

  /** The verdict must wait for this. */
  async settled(): Promise<void> {
    await this.#timeout?.diagnosed
    await this.watch.settled()
  }

  close(): void {
    for (const step of this.steps) step.stopClock()
    this.watch.close()
  }

  /** Where the ranks stand at this moment. */
  async locate(isToBeStopped: boolean): Promise<Stuck> {
    const labels = this.#labels
    return this.#withLate(await this.watch.locate(isToBeStopped, (rank) => labels[rank]), labels)
  }

  /** What each rank is in, unless it has finished. */
  get #labels(): (string | undefined)[] {
    return this.steps.map(({ limit }) => limit?.label)
  }

  /** A rank that gave no stack is late all the same. */
  #withLate(stuck: Stuck, labels: (string | undefined)[]): Stuck {
    const late = this.watchedRanks
      ? this.#services.processes.ranks.filter((rank) => labels[rank])
      : []
    return { ...stuck, late: [...late, ...stuck.late] }
  }

  #skipDeviceChecks(): void {
    this.#isOutOfStep = true
    for (const { rank, result } of this.steps) if (result) this.finish(rank)
  }

  /** The ranks began together, so one diagnosis serves all. A call in NCCL cannot be interrupted, so they are killed. */
  #onOverdue({ label, timeoutMs, isOfCase }: Limit): void {
    const { plan, processes } = this.#services
    this.#peerWait.giveUp()
    if (processes.lostError || this.#timeout) return
    const headline = isOfCase
      ? `Test timed out in ${timeoutMs}ms.`
      : describeOverdue(label, timeoutMs, plan)
    const labels = this.#labels
    const diagnose = (): void => {
      const stuck = locate(this.watch.state, (rank) => labels[rank])
      timeout.fault = describeStuck(this.#withLate(stuck, labels), headline)
      processes.markLost()
    }
    const timeout: { fault?: Fault; diagnosed: Promise<void> } = {
      diagnosed: this.watch.examineAll().then(diagnose, diagnose),
    }
    this.#timeout = timeout
  }
}
