import { relative } from 'node:path'
import { type Attempted, describeStop } from '../../drivers/pytest/attempt.ts'
import type { SessionCase } from '../../drivers/pytest/case-settings.ts'
import { mergeWarnings } from '../../drivers/pytest/collections.ts'
import { findCoverageData } from '../../drivers/pytest/coverage.ts'
import { planPytest, type PytestPlan } from '../../drivers/pytest/plan.ts'
import {
  type Collected,
  PytestSession,
  type SessionListener,
} from '../../drivers/pytest/session.ts'
import { CANCELLED } from '../../engine/schedule/file-results.ts'
import { Attempts } from '../../engine/verdicts/attempts.ts'
import { verdictOf } from '../../engine/verdicts/verdict.ts'
import { setupFault } from '../../engine/world/ranks-lost.ts'
import type { CommandLine } from '../../shared/options/command.ts'
import { isRerun } from '../../shared/options/overrides.ts'
import type { Per } from '../../shared/options/types.ts'
import type { FrontAttempt, FrontRequest, RunEnd } from '../../shared/protocol/pytest-front.ts'
import { EXIT, type PytestOptions, type Stop } from '../../shared/protocol/pytest.ts'
import type { WhyNotRun } from '../../shared/protocol/states.ts'
import type { RetryPolicy, Verdict } from '../../shared/protocol/verdicts.ts'
import { messageOf } from '../../shared/text.ts'
import type { CommandRun } from '../command-run.ts'
import { ExitStatus } from './exit-status.ts'
import type { Front } from './front.ts'
import { Records } from './records.ts'
import { mergeCaseReports, mergeCollectorReports } from './reports.ts'
import { type SessionPlan, SessionPlans } from './session-plans.ts'
import { Terminal } from './terminal.ts'

const INTERRUPTED: Stop = {
  kind: 'interrupt',
  reason: 'the run was interrupted',
  status: EXIT.interrupted,
}

export interface RunChoices {
  /** It starts pytest with the plugin, unless `vitest-nccl pytest` did that. */
  pytestCommand: string[] | undefined
  /** In watch mode, the files that a change calls for. */
  only?: Set<string> | undefined
}

/** On every rank an exception has left pytest itself, as that of `pytest.exit` does. pytest reports no such case. */
function hasLeftTogether({ steps, stop, loss }: Attempted): boolean {
  const isLeaving = stop && stop.kind !== 'shouldfail' && stop.kind !== 'shouldstop'
  return (
    isLeaving === true &&
    !loss &&
    steps.every(({ result, errors }) => result?.stop?.kind === stop.kind && errors.length === 1)
  )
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
  #session: PytestSession | undefined
  #running: SessionCase | undefined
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
    const { per, timeoutSeconds, retries } = line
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
    }
    this.plans = new SessionPlans(
      { per, size: run.settings.worldSize, isolates: request.flags.isolate, only },
      request.paths,
    )
  }

  /** Resolves when all its processes are gone. It never rejects. */
  async run(): Promise<RunEnd> {
    try {
      // An array's loop also reaches what is added to it meanwhile.
      for (const plan of this.plans.all) if (!this.#stop) await this.#runSession(plan)
    } catch (error) {
      this.#failOutside(undefined, verdictOf(setupFault(messageOf(error))))
      await this.#session?.kill()
    }
    this.#terminal.enter('end')
    this.#run.stored.record.warnings.push(...this.plans.warnings)
    const coverageFiles = this.#options?.hasCoverage
      ? this.#logFolders.flatMap(findCoverageData)
      : []
    return { ...this.#end, coverageFiles, stop: this.#stop ?? null }
  }

  cancel(): void {
    this.#isCancelled = true
    this.exit.stop ??= INTERRUPTED
    this.#session?.cancel()
  }

  get #stop(): Stop | undefined {
    this.exit.stop ??= this.#front.stop
    return this.exit.stop
  }

  async #runSession(plan: SessionPlan): Promise<void> {
    const session = await this.#makeSession(plan)
    this.#session = session
    if (this.#isCancelled) return
    if (plan.files && !this.#request.isListing) this.#terminal.enter('laterStart')
    const collected = await session.collect()
    const { cases, failure, status } = collected
    if (!this.#isCancelled && (failure || status !== undefined)) this.#endEarly(collected, plan)
    if (this.#isCancelled || failure || status !== undefined) return session.kill()
    await this.#announce(collected, plan)
    for (let each = session.queue.peek(); each && !this.#stop; each = session.queue.peek())
      await this.#runCase(session, each, plan.per)
    for (const each of session.queue.drain()) this.#records.addNotRun(each, this.#whyStopped())
    this.#terminal.enter('end')
    if (this.#isCancelled) return session.kill()
    await this.#close(
      session,
      this.exit.plain || (cases.length === 0 ? EXIT.noTests : EXIT.ok),
      cases.at(-1)?.file,
    )
  }

  async #makeSession(plan: SessionPlan): Promise<PytestSession> {
    const { args, python, script, terminal, paths, isListing } = this.#request
    const { per, size, files } = plan
    const { settings } = this.#run
    const pytest: PytestPlan = {
      ...planPytest(settings, process.cwd(), files ? [...files] : paths),
      per,
      args,
      python,
      // The harness of ranks is torchrun, which runs pytest as a module.
      script: per === 'node' ? script : null,
      terminal,
      timeoutMs: this.#timeoutMs,
    }
    const world = await this.#run.describeWorld(isListing ? undefined : 'pytest')
    const claims = (file: string): boolean => this.plans.claims(plan, file)
    return new PytestSession({ world, size, pytest, claims }, this.#listener)
  }

  readonly #listener: SessionListener = {
    worldStarted: (facts, logFolder) => {
      this.#records.addWorld(facts, logFolder)
      if (logFolder) this.#logFolders.push(logFolder)
    },
    output: (source, kind, text, isCaptured) => {
      this.#records.addOutput(this.#running, source, text)
      if (!isCaptured && kind !== 'records') this.#terminal.printed(source, kind, text)
    },
    configured: (options) => {
      // A rerun must not overwrite the files of the run that it looks into, nor stop early.
      const own = isRerun() && { xmlpath: null, maxfail: 0 }
      if (!this.#options) this.#front.tell('configured', { ...options.values, ...own })
      this.#options = options
      this.#records.targets = options.targets
    },
    wrote: (text) => this.#terminal.wrote(text),
    startsAfresh: () => this.#terminal.expectRepeat(),
    imported: (files) => {
      for (const file of files) this.imported.add(file)
    },
  }

  /** The ranks did not get to their cases. */
  #endEarly({ failure, status }: Collected, { files }: SessionPlan): void {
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
    for (const each of cases) this.#places.set(each, this.#places.size)
    this.#terminal.enter('cases')
    this.#front.tell('warned', warnings)
    const collection = {
      cases: cases.map(({ nodeId, file, name, suites, location }) => ({
        nodeId,
        file,
        name,
        suites,
        location,
      })),
      deselected,
      reports: all.flatMap((each) => mergeCollectorReports(each, relative('.', each.file))),
    }
    // Only an error can make pytest stop, and the ranks need not wait while it makes its items.
    if (all.some(({ verdict }) => verdict.state === 'fail'))
      await this.#front.ask('collected', collection)
    else this.#front.tell('collected', collection)
  }

  async #runCase(session: PytestSession, each: SessionCase, per: Per): Promise<void> {
    const index = this.#places.get(each) as number
    const attempts = new Attempts(this.#records.testOf(each))
    session.queue.remove(each)
    const givenUp = await session.run(each, {
      next: session.queue.peek() ?? null,
      retry: this.#retry,
      onStart: () => {
        this.#running = each
        this.#records.addStart(each)
        this.#front.tell('caseStarted', index)
      },
      onFailedStart: (verdict) => this.#failOutside(each.file, verdict),
      onAttempt: async (attempt) => {
        const { verdict, steps, willRetry, stop } = attempt
        this.exit.stop ??= stop
        if (this.#isCancelled) return
        if (hasLeftTogether(attempt)) {
          if (stop?.kind === 'internalError') this.#records.addOutside(undefined, verdict)
          return
        }
        attempts.record(verdict, attempt.startTime)
        if (!willRetry) this.#finishCase(each, attempts, per)
        const results = steps.flatMap(({ result }) => result ?? [])
        const describe = (): FrontAttempt => ({
          reports: mergeCaseReports(each, attempt, per, this.#options?.values.capture === 'fd'),
          warnings: mergeWarnings(results.map(({ warnings }) => warnings)),
          junitAttributes: results[0]?.junitAttributes ?? {},
        })
        // After a failure, -x or a plugin may want the next case not to begin.
        if (verdict.state === 'fail') await this.#front.ask('attempted', describe())
        else this.#front.tellAttempted(describe)
      },
    })
    this.#running = undefined
    if (givenUp?.failure) this.#failOutside(each.file, givenUp.failure)
    if (!givenUp || this.#isCancelled) return
    if (attempts.next && attempts.made.length > 0) this.#finishCase(each, attempts, per)
    else if (attempts.next) this.#records.addNotRun(each, givenUp.why)
    for (const other of session.queue.drain(givenUp.isOfFile ? each.file : undefined))
      this.#records.addNotRun(other, givenUp.why)
    if (!givenUp.isOfFile)
      this.exit.stop ??= { kind: 'shouldfail', reason: givenUp.why.reason, status: EXIT.failed }
  }

  #finishCase(each: SessionCase, { result }: Attempts, per: Per): void {
    this.#records.addResult(each, result)
    for (const verdict of result.verdicts) this.exit.add(verdict, per)
  }

  #whyStopped(): WhyNotRun {
    return this.#isCancelled || !this.#stop
      ? CANCELLED
      : { code: 'sessionEnded', reason: describeStop(this.#stop) }
  }

  /** `file` is the one that the report holds a failure of the session's end against. */
  async #close(session: PytestSession, status: number, file: string | undefined): Promise<void> {
    const closed = await session.close(status)
    if (!closed || this.#isCancelled) return
    const { verdict, ends, steps } = closed
    if (verdict.state === 'fail') this.#failOutside(file, verdict)
    if (ends.length === steps.length)
      this.exit.addSession(
        status,
        ends.map((end) => end.status),
      )
    this.#end.junitProperties.push(...(ends[0]?.junitProperties ?? []))
    this.#front.tell('warned', mergeWarnings(ends.map(({ warnings }) => warnings)))
  }

  #failOutside(file: string | undefined, verdict: Verdict): void {
    const nodeId = file ? relative('.', file) : '(the session)'
    this.#records.addOutside(file, verdict)
    this.exit.addFinding()
    for (const report of mergeCollectorReports({ verdict, reports: [] }, nodeId))
      this.#front.tell('failedOutside', report)
  }
}
