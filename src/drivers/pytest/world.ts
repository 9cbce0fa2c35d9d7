import { relative } from 'node:path'
import { withinAwake } from '../../engine/awake-time.ts'
import type { Stuck } from '../../engine/judge/stuck.ts'
import type { WorldLease } from '../../engine/placement/world-lease.ts'
import type { LostRanks } from '../../engine/schedule/restart-policy.ts'
import { type Death, examineCrash } from '../../engine/verdicts/deaths.ts'
import { amend, withLifetime } from '../../engine/verdicts/verdict.ts'
import { PYTEST, WatchedState } from '../../engine/watching/state.ts'
import type { WatchServices } from '../../engine/watching/watch.ts'
import { addLiveWorld, type LiveWorld, type Running } from '../../engine/world/live-worlds.ts'
import { RankProcesses } from '../../engine/world/rank-processes.ts'
import { describeWhen, RanksLostError, setupFault } from '../../engine/world/ranks-lost.ts'
import type { WorldPlan } from '../../engine/world/world-plan.ts'
import { isUserFrame } from '../../shared/parsers/python.ts'
import type { WorldFacts } from '../../shared/protocol/facts.ts'
import type { FollowerMethods } from '../../shared/protocol/messages/following.ts'
import type { OutputKind } from '../../shared/protocol/process-events.ts'
import type { Ending } from '../../shared/protocol/programs.ts'
import type {
  Collection,
  PytestCase,
  PytestOptions,
  SessionEnd,
  TerminalText,
} from '../../shared/protocol/pytest.ts'
import type { CallRecord, Fault, Verdict } from '../../shared/protocol/verdicts.ts'
import { describeUnrunnable, findObstacle } from '../../shared/pytest/interpreter.ts'
import { messageOf } from '../../shared/text.ts'
import type { CapturedText } from './captured.ts'
import { EarlyStarts } from './early-starts.ts'
import { PytestFindings } from './findings.ts'
import { Mpiexec } from './mpiexec.ts'
import type { PytestPlan } from './plan.ts'
import { PythonRank, type PythonRankEvents } from './python-rank.ts'
import type { Limit, RankStep } from './rank-step.ts'
import { PytestRound } from './round.ts'
import { startPythons } from './start.ts'
import { judgeRound } from './verdict.ts'

/** Hears what a world's Pythons print and find. */
export interface PytestListener {
  /** `isCaptured`: under pytest alone it would not reach the terminal at once. */
  output(source: number | string, kind: OutputKind, text: string, isCaptured: boolean): void
  /** These two calls come from rank 0 alone, and again if that starts afresh. */
  configured(options: PytestOptions): void
  wrote(text: TerminalText): void
  /** Rank 0 has found that it cannot be a fork, and will do again what it has done. */
  startsAfresh(): void
  imported(files: string[]): void
}

const SERVER_END_MS = 300

const SILENT: PytestListener = {
  output: () => {},
  configured: () => {},
  wrote: () => {},
  startsAfresh: () => {},
  imported: () => {},
}

/** What all ranks did in one step. */
export interface StepResult {
  verdict: Verdict
  startTime: number
  steps: RankStep[]
  captured: CapturedText[]
  /** The ranks have been killed. */
  loss: Pick<LostRanks, 'hasDied' | 'isFinal' | 'hasLostNode'> | undefined
}

export interface Step<Answer> {
  /** The case that it is for. */
  subject?: PytestCase
  limit: Limit
  /** This method takes a callback, since a promise would let the rank's next message overtake the answer. */
  ask(python: PythonRank['link'], rank: number, onAnswer: (answer: Answer) => void): void
  onAnswer(round: PytestRound, rank: number, answer: Answer): void
  /** Fresh ranks can start while the lost ones die, since a GPU is slow to let a process go. */
  onLost?: ((hasFailed: boolean) => void) | undefined
  /** A failure leaves the ranks as they are, since fresh ones would meet it too. */
  keepsRanks?: boolean
  /** The limit while a case that times its body alone is in that. */
  bodyLimit?: Limit
}

/** One set of pytest processes, moved forward step by step. */
export class PytestWorld implements LiveWorld {
  readonly plan: WorldPlan
  listener = SILENT
  /** The file that a rank last began to collect. */
  collecting: string | undefined

  readonly #pytest: PytestPlan
  readonly #lease: WorldLease
  readonly #claims: (file: string) => boolean
  readonly #findings: PytestFindings
  readonly #pythons: PythonRank[]
  readonly #processes: RankProcesses<FollowerMethods>
  readonly #mpiexec: Mpiexec | undefined
  readonly #earlyStarts: EarlyStarts | undefined
  /** Each rank's calls in the last round in which it made any, for a crash report. */
  readonly #earlierCalls: CallRecord[][] = []
  #round: PytestRound
  #onStarted: (rank: number) => void = () => {}
  #bodyLimit: Limit | undefined
  #capturesOutput = true
  #isCancelled = false
  /** What the step that is being made is for. */
  #step: Pick<Step<unknown>, 'subject'> | undefined
  readonly #leaveList = addLiveWorld(this)
  /** By rank, the end of the server from which it was forked. */
  readonly #serverEnds: (Promise<Ending> | undefined)[] = []

  /** `claims` says whether a file is one to collect. */
  constructor(
    plan: WorldPlan,
    pytest: PytestPlan,
    lease: WorldLease,
    restarts: number,
    claims: (file: string) => boolean,
  ) {
    this.plan = plan
    this.#pytest = pytest
    this.#lease = lease
    this.#claims = claims
    this.#mpiexec = pytest.mpiexec && new Mpiexec(plan, pytest.mpiexec)
    this.#findings = new PytestFindings(plan, pytest.per, restarts)
    this.#earlyStarts = pytest.per === 'rank' ? EarlyStarts.open(plan, this.#findings) : undefined
    this.#pythons = plan.started.map(
      (_, rank) =>
        new PythonRank(
          (message) => this.#processes.link(rank).tell('toPython', message),
          this.#eventsOf(rank),
        ),
    )
    this.#processes = new RankProcesses(plan, {
      specFor: () => 'follower',
      handlersFor: (rank) => this.#pythons[rank]?.handlers ?? {},
      onLines: (rank, stream, text) => {
        this.#pythons[rank]?.tail.add(text)
        this.listener.output(pytest.per === 'node' ? PYTEST : rank, stream, text, false)
      },
      onAboutToBeLost: () => this.#round.onProgress(),
      onOverdue: () => {},
    })
    this.#round = this.#makeRound(undefined)
  }

  get facts(): WorldFacts {
    return this.#findings.facts
  }

  get isLost(): boolean {
    return this.#processes.lostError !== undefined
  }

  /** The ranks have begun the case that was offered to them, or will at any moment. */
  get isAhead(): boolean {
    return this.#earlyStarts?.isAccepted === true
  }

  get running(): Running | undefined {
    const { subject } = this.#step ?? {}
    const path = subject?.file ?? this.collecting
    if (!this.#step || this.isLost || this.#round.steps.every(({ limit }) => !limit))
      return undefined
    return {
      file: path ? relative(this.#pytest.root, path) : '',
      name: subject ? [...subject.suites, subject.name].join(' > ') : '',
      startTime: this.#round.startTime,
    }
  }

  locate(isToBeStopped: boolean): Promise<Stuck> {
    return this.#round.locate(isToBeStopped)
  }

  /** Starts the Pythons, and has them collect. An answer is missing for each rank that gave none. */
  async collect(
    wanted: string[] | null,
  ): Promise<StepResult & { answers: (Collection | SessionEnd)[] }> {
    const { plan } = this
    const { args, script, terminal, per, worker, earlierSessions } = this.#pytest
    const answers: (Collection | SessionEnd)[] = []
    const askers: (() => void)[] = []
    this.#onStarted = (rank) => askers[rank]?.()
    const services = {
      plan,
      pytest: this.#pytest,
      lease: this.#lease,
      processes: this.#processes,
      findings: this.#findings,
      mpiexec: this.#mpiexec,
      serverEnds: this.#serverEnds,
    }
    const step: Step<Collection | SessionEnd> = {
      limit: this.#startLimit('the start of pytest'),
      keepsRanks: true,
      // A fork that starts afresh has to be asked again.
      ask: (python, rank, onAnswer) => {
        const place = plan.started[rank]?.debugger ?? null
        const request = {
          args,
          script,
          terminal,
          per,
          wanted,
          earlierSessions,
          restarts: this.facts.restarts,
          backend: plan.backend,
          worldSize: plan.size,
          debugger: place,
          worker: worker ? { id: worker.id, baseTemp: worker.baseTemp } : null,
          mpiAddress: this.#mpiexec?.address ?? null,
          earlyStarts: this.#earlyStarts?.setting ?? null,
        }
        askers[rank] = () => python.askInOrder('collect', [request], onAnswer)
      },
      onAnswer: (round, rank, answer) => {
        answers[rank] = answer
        if (answer.type === 'ended') round.of(rank).isLeaving = true
        else round.finish(rank)
      },
    }
    const result = await this.step(step, startPythons(services))
    this.facts.start.importMs = Date.now() - Date.parse(this.facts.start.at)
    if (!result.loss) this.collecting = undefined
    return { ...result, answers }
  }

  /** Gives the number of an offer, if the next step may offer the ranks a case. */
  makeOffer(): number | undefined {
    return this.#earlyStarts?.offer(this.#round)
  }

  /** Never rejects. The ranks' time runs from when `ready` resolves. */
  async step<Answer>(step: Step<Answer>, ready?: Promise<void>): Promise<StepResult> {
    const round = this.#round
    const processes = this.#processes
    this.#step = step
    this.#bodyLimit = step.bodyLimit
    round.startTime = Date.now()
    for (const [rank, { link }] of this.#pythons.entries())
      step.ask(link, rank, (answer) => step.onAnswer(round, rank, answer))
    try {
      if (ready) await ready
      for (const each of round.steps) if (!each.limit && !each.isDone) each.begin(step.limit)
      await processes.guard(round.finished)
      await round.settled()
      processes.checkAlive()
    } catch (error) {
      if (!(error instanceof RanksLostError))
        processes.markLost(new RanksLostError([setupFault(messageOf(error))], { isFinal: true }))
      return this.#explainLoss(round, step)
    }
    const verdict = this.#judge(round, [])
    const hasPassed = verdict.state === 'pass'
    this.#earlyStarts?.endStep(hasPassed && step.subject !== undefined)
    const tooEarly = this.isAhead && !hasPassed ? 'they had begun the next case' : undefined
    const reason = step.keepsRanks ? undefined : (round.restartReason ?? tooEarly)
    if (!reason) {
      this.#round = this.#makeRound(round)
      return this.#resultOf(round, verdict, undefined)
    }
    processes.markLost()
    step.onLost?.(verdict.state === 'fail')
    const loss = { hasDied: false, isFinal: false, hasLostNode: false }
    return this.#resultOf(round, amend(verdict, `The ranks were killed, because ${reason}.`), loss)
  }

  /** The case that is about to run does not want its calls compared. */
  stopChecking(): void {
    this.#round.note(0, { type: 'checkingOff' })
  }

  /** Nothing else ends a Python that is inside a call. */
  cancel(): void {
    this.#isCancelled = true
    this.#processes.markLost()
  }

  /** Resolves, when all processes are gone, to the faults that explain why the ranks were lost. */
  async kill(): Promise<Fault[]> {
    this.#round.close()
    this.#leaveList()
    const faults = await this.#processes.killAndExplain((...death) => this.#describeDeath(...death))
    this.#earlyStarts?.close()
    await this.#mpiexec?.stop()
    return faults
  }

  #startLimit(label: string): Limit {
    return { label, timeoutMs: this.plan.startTimeoutMs }
  }

  #makeRound(earlier: PytestRound | undefined): PytestRound {
    const { per, root, graceMs, mpiexec } = this.#pytest
    const { plan } = this
    earlier?.close()
    for (const rank of this.#processes.ranks) {
      const calls = earlier?.watchedRanks?.evidence.log.of(rank) ?? []
      if (calls.length > 0) this.#earlierCalls[rank] = calls
    }
    const setting = { per, size: plan.size, isPytest: true, root, graceMs, mpiexec: mpiexec?.[0] }
    const print: WatchServices['print'] = (source, kind, text, { isRoot, owner }) => {
      if (isRoot && kind !== 'records') this.#pythons[owner]?.tail.add(text)
      this.#round.captured.add({ source, kind, text, pytestOf: isRoot ? owner : undefined })
      this.listener.output(source, kind, text, isRoot || this.#capturesOutput)
    }
    return new PytestRound(
      { plan, processes: this.#processes, print },
      new WatchedState(setting, earlier?.watch.state),
    )
  }

  #eventsOf(rank: number): PythonRankEvents {
    const findings = this.#findings
    const interpose = (limit: Limit | undefined): void => this.#round.of(rank).interpose(limit)
    let hasStarted = false
    return {
      started: (versions) => {
        const obstacle = findObstacle(versions)
        findings.addVersions(versions)
        if (hasStarted && rank === 0) this.listener.startsAfresh()
        hasStarted = true
        if (obstacle) this.#refuse(obstacle)
        else this.#onStarted(rank)
      },
      unforked: (reason) => findings.addUnforked(reason),
      configured: (options) => {
        findings.addOptions(options)
        this.#capturesOutput = options.values.capture === 'fd'
        if (rank === 0) this.listener.configured(options)
      },
      mayCollect: (file) => {
        if (!this.#claims(file)) return false
        this.collecting = file
        // Each file has the whole of startTimeout.
        this.#round.of(rank).begin(this.#startLimit('the import of the file'))
        this.#round.onProgress()
        return true
      },
      wrote: (text) => rank === 0 && this.listener.wrote(text),
      failed: (failed) => {
        // The ranks may be killed before they say what they have imported.
        const frames = [failed.error, ...failed.error.related].flatMap((each) => each.frames)
        this.listener.imported(frames.filter(isUserFrame).map(({ file }) => file))
        this.#round.onFailed(rank, failed)
      },
      waitForPeers: () => this.#round.waitForPeers(rank),
      startingWorld: (isStarting) =>
        interpose(isStarting ? this.#startLimit('the start or the end of a group') : undefined),
      timingBody: (isInBody) => interpose(isInBody ? this.#bodyLimit : undefined),
      deviceChecked: (error) => this.#round.onDeviceChecked(rank, error),
      imported: (files) => this.listener.imported(files),
      readVariables: (names) => findings.addVariables(names),
      watched: (events, position) => {
        if (this.#round.watch.add(rank, events)) this.#round.onProgress()
        if (position) this.#earlyStarts?.onRead(this.#round, rank, position)
      },
      loaded: (facts) => findings.addLoaded(rank, facts),
      ended: ({ ending }) => this.#onEnded(rank, ending),
    }
  }

  #refuse(message: string): void {
    this.#processes.markLost(new RanksLostError([setupFault(message)], { isFinal: true }))
  }

  #onEnded(rank: number, ending: Ending): void {
    const round = this.#round
    if (this.isLost) return
    if (ending.how === 'unrunnable') return this.#refuse(describeUnrunnable(ending.reason))
    if (round.of(rank).isLeaving && ending.how === 'exit' && ending.status === 0) {
      round.watch.note(rank, { type: 'caseEnded', end: { isSkipped: false, isGone: true } })
      return round.finish(rank)
    }
    const report = (): void => this.#processes.onEnded(rank, ending)
    round.watch.note(rank, { type: 'pythonDied', ending })
    // The peers that kept it waiting must give their stacks before they are killed.
    if (round.watchedRanks?.evidence.abandoned.some((wait) => wait.rank === rank))
      void round.watch.examineAll([rank]).then(report, report)
    else report()
  }

  async #describeDeath(rank: number, ending: Ending): Promise<Death> {
    const { end, tail } = this.#pythons[rank] as PythonRank
    const host = this.plan.slots[rank]?.host
    const calls = this.#round.watchedRanks?.evidence.log.of(rank) ?? []
    // The server's reaper takes the forks along, and so is the one to say what happened.
    const mayFollow = ending.how === 'signal' && ['SIGTERM', 'SIGKILL'].includes(ending.signal)
    const serverEnd = this.#serverEnds[rank]
    const ofServer =
      mayFollow && serverEnd ? await withinAwake(SERVER_END_MS, serverEnd) : undefined
    const hasLostServer = ofServer?.how === 'signal'
    return {
      rank,
      subject: hasLostServer ? 'The fork server, without which Python cannot go on,' : 'Python',
      when: describeWhen(this.#round.of(rank).limit?.label, host),
      ending: hasLostServer ? ofServer : ending,
      crash: await examineCrash(host, ending, end?.crash),
      calls: [...(this.#earlierCalls[rank] ?? []), ...calls],
      lastOutput: tail.lines,
    }
  }

  async #explainLoss(
    round: PytestRound,
    { onLost }: Pick<Step<unknown>, 'onLost'>,
  ): Promise<StepResult> {
    const { lostError, hasLostNode } = this.#processes
    const isFinal = lostError?.isFinal === true
    if (!isFinal && !hasLostNode && !this.#isCancelled) onLost?.(true)
    const faults = await this.kill()
    await round.settled()
    const verdict = this.#judge(round, faults)
    const hasDied = faults.some(({ kind }) => kind === 'crash' || kind === 'exit')
    const explained = hasDied || isFinal ? verdict : amend(verdict, 'The ranks were killed.')
    return this.#resultOf(round, explained, { hasDied, isFinal, hasLostNode })
  }

  #resultOf(
    { startTime, steps, captured }: PytestRound,
    verdict: Verdict,
    loss: StepResult['loss'],
  ): StepResult {
    return { verdict, startTime, steps, captured: captured.all, loss }
  }

  #judge(round: PytestRound, faults: Fault[]): Verdict {
    const verdict = judgeRound(round, this.#findings, faults, this.#isCancelled)
    return withLifetime(verdict, round.startTime, this.#processes.lostAt)
  }
}
