import { relative } from 'node:path'
import type { SessionCase } from '../../drivers/pytest/case-settings.ts'
import { mergeWarnings } from '../../drivers/pytest/collections.ts'
import { findCoverageData } from '../../drivers/pytest/coverage.ts'
import { planPytest, type PytestPlan } from '../../drivers/pytest/plan.ts'
import type { Closed, Collected, SessionListener } from '../../drivers/pytest/session.ts'
import { WorkerPlaces } from '../../drivers/pytest/worker-places.ts'
import { PytestWorkers } from '../../drivers/pytest/workers.ts'
import { readDurations } from '../../engine/schedule/durations.ts'
import { verdictOf } from '../../engine/verdicts/verdict.ts'
import { setupFault } from '../../engine/world/ranks-lost.ts'
import type { CommandLine } from '../../shared/options/command.ts'
import { isRerun } from '../../shared/options/overrides.ts'
import type { FrontCase, FrontRequest, RunEnd } from '../../shared/protocol/pytest-front.ts'
import {
  EXIT,
  type PytestCase,
  type PytestOptions,
  type Stop,
} from '../../shared/protocol/pytest.ts'
import type { RetryPolicy, Verdict } from '../../shared/protocol/verdicts.ts'
import { groupBy, range } from '../../shared/ranks.ts'
import { messageOf } from '../../shared/text.ts'
import type { CommandRun } from '../command-run.ts'
import { CaseReporter } from './case-reporter.ts'
import { ExitStatus } from './exit-status.ts'
import type { Front } from './front.ts'
import { Records } from './records.ts'
import { mergeCollectorReports } from './reports.ts'
import { type SessionPlan, SessionPlans } from './session-plans.ts'
import { Terminal } from './terminal.ts'

const INTERRUPTED: Stop = {
  kind: 'interrupt',
  reason: 'the run was interrupted',
  status: EXIT.interrupted,
}

/** Under --stepwise, the next run skips every case that comes before the one that failed. */
const STEPWISE = { count: 1, limit: '--stepwise needs the cases to run in order' }

export interface RunChoices {
  /** It starts pytest with the plugin, unless `vitest-nccl pytest` did that. */
  pytestCommand: string[] | undefined
  /** In watch mode, the files that a change calls for. */
  only?: Set<string> | undefined
}

function toFrontCase({ nodeId, file, name, suites, location }: PytestCase): FrontCase {
  return { nodeId, file, name, suites, location }
}

/** The sessions of one run of the user's pytest, one after another. */
export class PytestRun {
  readonly exit = new ExitStatus()
  readonly plans: SessionPlans
  /** The project's modules that the ranks have imported. */
  readonly imported = new Set<string>()

  readonly #front: Front
  readonly #request: FrontRequest
  readonly #run: CommandRun
  readonly #retry: RetryPolicy
  readonly #timeoutMs: number | undefined
  readonly #terminal: Terminal
  readonly #records: Records
  readonly #end: RunEnd
  /** Each case's place among those that pytest has been told of. */
  readonly #places = new Map<SessionCase, number>()
  #workers: PytestWorkers | undefined
  #options: PytestOptions | undefined
  #logFolders: string[] = []
  #isCancelled = false

  constructor(
    front: Front,
    request: FrontRequest,
    run: CommandRun,
    line: CommandLine,
    { pytestCommand, only }: RunChoices,
  ) {
    const { per, timeoutSeconds, retries, isolates } = line
    this.#front = front
    this.#request = request
    this.#run = run
    this.#retry = { count: retries, delay: 0 }
    this.#timeoutMs = timeoutSeconds === undefined ? undefined : Math.ceil(timeoutSeconds * 1000)
    this.#terminal = new Terminal(front)
    this.#records = new Records(run, request, pytestCommand)
    this.#end = {
      stop: null,
      summary: this.#terminal.summary,
      junitProperties: [],
      coverageFiles: [],
      isShown: false,
      listed: { cases: [], deselected: [], reports: [] },
    }
    this.plans = new SessionPlans(
      { per, size: run.settings.worldSize, isolates, only },
      request.paths,
    )
  }

  /** Resolves when all its processes are gone. It never rejects. */
  async run(): Promise<RunEnd> {
    try {
      // An array's loop also reaches what is added to it meanwhile.
      for (const plan of this.plans.all) if (!this.#stop) await this.#runSession(plan)
    } catch (error) {
      if (!this.#isCancelled) this.#failOutside(undefined, verdictOf(setupFault(messageOf(error))))
      await this.#workers?.kill()
    }
    this.#terminal.enter('end')
    this.#run.stored.record.warnings.push(...this.plans.warnings)
    const coverageFiles = this.#options?.hasCoverage
      ? this.#logFolders.flatMap(findCoverageData)
      : []
    return { ...this.#end, coverageFiles, stop: this.#stop ?? null }
  }

  /** Notes where the ranks stand, and then ends them. */
  async interrupt(): Promise<void> {
    if (this.#isCancelled) return
    this.#isCancelled = true
    this.exit.stop ??= INTERRUPTED
    await this.#run.stored.keepSnapshots()
    this.#workers?.cancel()
    if (!this.#workers) void this.#run.leaveCluster()
  }

  get #stop(): Stop | undefined {
    this.exit.stop ??= this.#front.stop
    return this.exit.stop
  }

  async #runSession(plan: SessionPlan): Promise<void> {
    const workers = await this.#makeWorkers(plan)
    this.#workers = workers
    this.#run.stored.hasNextTestBegun = () => workers.first.isAhead
    if (this.#isCancelled) return workers.kill()
    if (plan.files && !this.#request.isListing) this.#terminal.enter('laterStart')
    const collected = await workers.first.collect()
    const { cases, failure, status } = collected
    if (!this.#isCancelled && (failure || status !== undefined)) this.#endEarly(collected, plan)
    if (this.#isCancelled || failure || status !== undefined) return workers.kill()
    await this.#run.checkIsShared([...new Set(cases.map(({ file }) => file))])
    await this.#announce(collected, plan)
    await workers.run(cases, this.#reportCases(plan, workers.places.count))
    this.#terminal.enter('end')
    if (this.#isCancelled) return workers.kill()
    const given = this.exit.plain || (cases.length === 0 ? EXIT.noTests : EXIT.ok)
    this.#takeEnds(await workers.close(given), cases.at(-1)?.file)
  }

  #reportCases({ per }: SessionPlan, workers: number): CaseReporter {
    return new CaseReporter({
      per,
      front: this.#front,
      records: this.#records,
      exit: this.exit,
      retry: this.#retry,
      places: this.#places,
      durations: workers > 1 ? readDurations(this.#run.stored.folder.outputDir, '.') : undefined,
      showsCaptured: this.#options?.values.capture === 'fd',
      isCancelled: () => this.#isCancelled,
      isCheckpointDue: () => this.#run.stored.isCheckpointDue,
      findStop: () => this.#stop,
      failOutside: (file, verdict) => this.#failOutside(file, verdict),
    })
  }

  async #makeWorkers(plan: SessionPlan): Promise<PytestWorkers> {
    const { args, python, script, terminal, paths, isListing, isStepwise, xdist } = this.#request
    const { per, size, files } = plan
    const { settings } = this.#run
    const pytest: PytestPlan = {
      ...planPytest(settings, {
        root: process.cwd(),
        paths: files ? [...files] : paths,
        per,
        python,
      }),
      args,
      // The harness of ranks is torchrun, which runs pytest as a module.
      script: per === 'node' ? script : null,
      terminal,
      timeoutMs: this.#timeoutMs,
      earlierSessions: this.plans.all.indexOf(plan),
    }
    const world = await this.#run.describeWorld(isListing ? undefined : 'pytest')
    const claims = (file: string): boolean => this.plans.claims(plan, file)
    const request = { world, size, pytest, claims }
    const places = isListing
      ? new WorkerPlaces(undefined)
      : await WorkerPlaces.plan(request, isStepwise ? STEPWISE : { count: xdist.most ?? Infinity })
    const listeners = range(places.count).map((worker) => this.#listenTo(worker))
    return new PytestWorkers(request, places, (worker) => listeners[worker] as SessionListener)
  }

  /** The first worker's terminal stands for all. */
  #listenTo(worker: number): SessionListener {
    return {
      worldStarted: (facts, logFolder) => {
        this.#records.addWorld(facts, logFolder, worker)
        if (logFolder) this.#logFolders.push(logFolder)
      },
      output: (source, kind, text, isCaptured) => {
        this.#records.addOutput(this.#workers?.runningOn(worker), source, text, worker)
        if (!isCaptured && kind !== 'records') this.#terminal.printed(source, kind, text)
      },
      configured: (options) => {
        // A rerun must not overwrite the files of the run that it looks into, nor stop early.
        const own = isRerun() && { xmlpath: null, maxfail: 0 }
        if (!this.#options) this.#front.tell('configured', { ...options.values, ...own })
        this.#options = options
        this.#records.targets = options.targets
      },
      wrote: (text) => {
        if (worker === 0) this.#terminal.wrote(text)
      },
      startsAfresh: () => this.#terminal.expectRepeat(),
      imported: (files) => {
        for (const file of files) this.imported.add(file)
      },
    }
  }

  /** The ranks did not get to their cases. */
  #endEarly({ failure, status, listed }: Collected, { files }: SessionPlan): void {
    const { cases, reports } = this.#end.listed
    this.#end.listed.cases = [...cases, ...(listed?.cases.map(toFrontCase) ?? [])]
    reports.push(...(listed?.reports.map(({ data }) => data) ?? []))
    this.#end.isShown = status !== undefined && (!files || this.#request.isListing)
    if (failure && this.#end.isShown) this.#records.addOutside(undefined, failure.verdict)
    else if (failure) this.#failOutside(failure.file, failure.verdict)
    // A listing goes on to the files of its other sessions.
    const isListed = this.#request.isListing && (status === EXIT.ok || status === EXIT.noTests)
    if (isListed) this.exit.addListing(status)
    else
      this.exit.stop = {
        kind: 'exit',
        reason: '',
        status: status ?? (failure?.file ? EXIT.interrupted : EXIT.failed),
      }
  }

  async #announce(
    { cases, collectors, deselected, warnings }: Collected,
    plan: SessionPlan,
  ): Promise<void> {
    const all = [...collectors, ...this.plans.refused.splice(0)]
    for (const { file, verdict } of all) {
      this.#records.addOutside(file, verdict)
      if (verdict.state === 'fail') this.exit.add(verdict, plan.per)
    }
    this.#records.addCases(cases, this.#retry)
    for (const nodeId of deselected) this.#run.stored.record.deselected.add(nodeId)
    for (const each of cases) this.#places.set(each, this.#places.size)
    this.#terminal.enter('cases')
    this.#front.tell('warned', warnings)
    const collection = {
      cases: cases.map(toFrontCase),
      deselected,
      reports: all.flatMap((each) => mergeCollectorReports(each, relative('.', each.file))),
    }
    // Only an error can make pytest stop, and the ranks need not wait while it makes its items.
    if (all.some(({ verdict }) => verdict.state === 'fail'))
      await this.#front.ask('collected', collection)
    else this.#front.tell('collected', collection)
  }

  /** `file` is the one that the report holds a failure of a session's end against. */
  #takeEnds(closed: Closed[], file: string | undefined): void {
    if (this.#isCancelled) return
    const failed = closed.filter(({ verdict }) => verdict.state === 'fail')
    for (const [{ verdict }] of groupBy(failed, (each) => each.verdict.errors[0]?.message))
      this.#failOutside(file, verdict)
    for (const { given, ends, steps } of closed)
      if (ends.length === steps.length)
        this.exit.addSession(
          given,
          ends.map(({ status }) => status),
        )
    this.#end.junitProperties.push(...closed.flatMap(({ ends }) => ends[0]?.junitProperties ?? []))
    const warnings = closed.flatMap(({ ends }) => ends.map((end) => end.warnings))
    this.#front.tell('warned', mergeWarnings(warnings))
  }

  #failOutside(file: string | undefined, verdict: Verdict): void {
    const nodeId = file ? relative('.', file) : '(the session)'
    this.#records.addOutside(file, verdict)
    this.exit.addFinding()
    for (const report of mergeCollectorReports({ verdict, reports: [] }, nodeId))
      this.#front.tell('failedOutside', report)
  }
}
