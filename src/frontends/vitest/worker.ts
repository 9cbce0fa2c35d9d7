import { EventEmitter } from 'node:events'
import type { PoolOptions, PoolWorker, WorkerRequest } from 'vitest/node'
import { type FileRequest, Supervisor } from '../../drivers/typescript/supervisor.ts'
import type { FileRecord } from '../../engine/report/file-record.ts'
import { raceSettingOf } from '../../engine/verdicts/races.ts'
import { leaveOut } from '../../engine/verdicts/selection.ts'
import type { WorldRequest } from '../../engine/world/world-plan.ts'
import { JAVASCRIPT } from '../../shared/options/comments.ts'
import {
  findIgnoredComments,
  readWorldSizeComment,
  WORLD_SIZE,
} from '../../shared/options/file-comment.ts'
import { surelyNeedsGpu } from '../../shared/options/file-needs.ts'
import type { FilePlan, ProjectSetup } from '../../shared/options/project.ts'
import { readTextFile } from '../../shared/text-file.ts'
import { POOL_NAME } from './declaration.ts'
import { FileReporter } from './file-reporter.ts'
import { findHosts } from './hosts.ts'
import type { PytestFileRun } from './pytest/file-run.ts'
import { makePytestFileRun } from './pytest/plan.ts'
import { isPytestFile } from './pytest/python-files.ts'
import type { FileFilters } from './pytest/task-tree.ts'
import { Relay, type RelayEvents, type RpcMessage } from './relay.ts'
import { RunState } from './run-state.ts'
import {
  type FilesRequest,
  keepRankVariables,
  keyOfStart,
  runsEveryTest,
  startMessageFor,
  type StartRequest,
  variablesThatVitestAdds,
} from './start-message.ts'

/** N ranks, as the one worker that Vitest expects. */
export class NcclWorker implements PoolWorker {
  readonly name = POOL_NAME
  /** Ranks then read transformed modules from this machine's disk, and not each through the parent. */
  readonly cacheFs: boolean

  readonly #options: PoolOptions
  readonly #setup: ProjectSetup
  readonly #events = new EventEmitter()
  readonly #relay = new Relay((message) => this.#events.emit('message', message))
  /** That of the file that is running. */
  #supervisor: Supervisor | undefined
  #pytestRun: PytestFileRun | undefined
  #start: StartRequest | undefined
  #isCancelled = false

  constructor(options: PoolOptions, setup: ProjectSetup) {
    this.#options = options
    this.#setup = setup
    this.cacheFs = !setup.settings.cluster
  }

  on(event: string, callback: (...values: unknown[]) => void): void {
    this.#events.on(event, callback)
  }

  off(event: string, callback: (...values: unknown[]) => void): void {
    this.#events.off(event, callback)
  }

  deserialize(data: unknown): unknown {
    return data
  }

  /** Ranks are spawned with the first file: only that says how many, and it has no fixed deadline. */
  start(): Promise<void> {
    return Promise.resolve()
  }

  async stop(): Promise<void> {
    this.#relay.close()
    this.#pytestRun?.cancel(true)
    await this.#supervisor?.kill()
    await this.#leave()
  }

  send(message: WorkerRequest | RpcMessage): void {
    if ('t' in message) {
      if (message.t === 's') this.#relay.fromVitest(message)
      else if (message.m === 'onCancel') this.#cancel(message)
    } else if (message.type === 'start') {
      this.#start = message
      this.#respond('started', Promise.resolve())
    } else if (message.type === 'run' || message.type === 'collect') {
      this.#respond('testfileFinished', this.#runFiles(message))
    } else if (message.type === 'stop') {
      this.#respond('stopped', this.#leave())
    }
  }

  #respond(type: string, work: Promise<void>): void {
    const respond = (error?: unknown): void =>
      void this.#events.emit('message', { __vitest_worker_response__: true, type, error })
    work.then(() => respond(), respond)
  }

  #cancel(message: RpcMessage): void {
    this.#isCancelled = true
    this.#supervisor?.cancel(message)
    this.#pytestRun?.cancel(false)
  }

  async #runFiles(request: FilesRequest): Promise<void> {
    const { project } = this.#options
    for (const file of request.context.files) {
      const own = { ...request, context: { ...request.context, files: [file] } }
      if (this.#isCancelled) project.vitest.state.cancelFiles([file], project)
      else if (isPytestFile(file.filepath)) await this.#runPytestFile(own, file)
      else await this.#runTypeScriptFile(own, file)
    }
  }

  async #runTypeScriptFile(request: FilesRequest, file: FileFilters): Promise<void> {
    const { project } = this.#options
    const pool = project.config.isolate
      ? undefined
      : RunState.of(project.vitest).pools.join(project, this)
    const supervisor = (await pool?.borrow()) ?? new Supervisor()
    this.#supervisor = supervisor
    try {
      if (this.#isCancelled) project.vitest.state.cancelFiles([file], project)
      else await supervisor.runFile(this.#requestFor(request, file.filepath))
    } finally {
      this.#supervisor = undefined
      pool?.giveBack(supervisor)
    }
  }

  async #runPytestFile({ type }: FilesRequest, filters: FileFilters): Promise<void> {
    const { project } = this.#options
    const { filepath } = filters
    const record =
      type === 'run'
        ? RunState.of(project.vitest).recordFile(project, this.#setup, filepath)
        : undefined
    this.#pytestRun = makePytestFileRun({
      project,
      setup: this.#setup,
      filters,
      config: (this.#start as StartRequest).context.config,
      record,
      reporter: new FileReporter(this.#relay, project, filepath, record),
      describeWorld: (plan) => this.#describeWorld(filepath, plan, record),
    })
    await this.#pytestRun.run()
    this.#pytestRun = undefined
  }

  #leave(): Promise<void> {
    const { project } = this.#options
    return RunState.of(project.vitest).pools.leave(project, this)
  }

  #requestFor(runMessage: FilesRequest, filepath: string): FileRequest {
    const { project } = this.#options
    const run = RunState.of(project.vitest)
    const record =
      runMessage.type === 'run' ? run.recordFile(project, this.#setup, filepath) : undefined
    const reporter = new FileReporter(this.#relay, project, filepath, record)
    const events: RelayEvents = {
      worldSize: () => reporter.worldSize(),
      onCollected: (file) => reporter.onCollected(file),
      onConsole: (...output) => this.#supervisor?.addOutput(...output),
    }
    const start = this.#start as StartRequest
    let plan: FilePlan | undefined
    return {
      script: {
        start: (rank, env) =>
          keepRankVariables(
            startMessageFor(start, rank, this.#setup.settings.debugRank, run.seed),
            env,
            this.#options.env,
          ),
        run: runMessage,
        stop: { __vitest_worker_request__: true, type: 'stop' },
      },
      startKey: project.config.isolate ? '' : keyOfStart(start),
      select: (tasks) => leaveOut(tasks, (tags) => plan?.leftOut(tags)),
      file: reporter.shape,
      observer: reporter,
      allowance: run.allowance,
      races: raceSettingOf(this.#setup.settings),
      keepRanks: !project.config.isolate,
      onVitestMessage: (rank, message, reply) =>
        this.#relay.fromRank(rank, message as RpcMessage, reply, events, reporter.flushed()),
      prepare: async () => {
        const source = readTextFile(filepath)
        for (const { line, warning } of findIgnoredComments(source, [WORLD_SIZE], JAVASCRIPT))
          record?.warnings.push(`${record.setting.file}:${line}: ${warning}`)
        plan = this.#setup.planFile(readWorldSizeComment(source))
        const request = await this.#describeWorld(filepath, plan, record)
        const { variant, isStrict, lane } = this.#setup
        const runner = {
          execArgv: this.#options.execArgv,
          vitestDist: this.#options.distPath,
          variant,
          strictLane: isStrict ? lane : undefined,
          preparesGpus:
            !request.isDebugging && runsEveryTest(start, runMessage) && surelyNeedsGpu(source),
        }
        return { size: plan.size, request, runner }
      },
    }
  }

  async #describeWorld(
    filepath: string,
    plan: FilePlan,
    record: FileRecord | undefined,
  ): Promise<WorldRequest> {
    const { config } = this.#start?.context ?? {}
    if (config?.runner)
      throw new Error(
        'The nccl pool keeps its ranks in step with a runner of its own, so the `runner` option cannot be used with it.',
      )
    if (config?.mode === 'benchmark')
      throw new Error(
        'The nccl pool does not run `vitest bench`: its timed loops would make a different number of calls on each rank. Use group.measure().',
      )

    const { project, env } = this.#options
    const { settings } = this.#setup
    const isListing = !record || plan.isWhollyLeftOut
    return {
      ...(await findHosts(
        project.vitest,
        isListing ? { ...settings, cluster: undefined } : settings,
        filepath,
      )),
      settings,
      inheritedEnv: { ...variablesThatVitestAdds(this.#start as StartRequest), ...env },
      isListing,
      isDebugging: settings.debugRank !== undefined || config?.inspector?.enabled === true,
      purpose: record?.setting.file ?? '',
      project: project.name,
      makeLogFolder: () => record?.makeLogFolder(),
    }
  }
}
