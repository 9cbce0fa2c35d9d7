import { EventEmitter } from 'node:events'
import type { PoolOptions, PoolWorker, WorkerRequest } from 'vitest/node'
import { planPytest } from '../../drivers/pytest/plan.ts'
import { type FileRequest, Supervisor } from '../../drivers/typescript/supervisor.ts'
import type { FileRecord } from '../../engine/report/file-record.ts'
import { quoteWord } from '../../engine/report/reproduce.ts'
import { leaveOut } from '../../engine/verdicts/selection.ts'
import type { WorldRequest } from '../../engine/world/world-plan.ts'
import { maskArguments } from '../../shared/known-secrets.ts'
import { syntaxOf } from '../../shared/options/comments.ts'
import {
  findIgnoredComments,
  PER,
  readWorldSizeComment,
  WORLD_SIZE,
} from '../../shared/options/file-comment.ts'
import { surelyNeedsGpu } from '../../shared/options/file-needs.ts'
import type { FilePlan, ProjectSetup } from '../../shared/options/project.ts'
import type { CommandToLaunch } from '../../shared/protocol/programs.ts'
import { readTextFile } from '../../shared/text-file.ts'
import { POOL_NAME } from './declaration.ts'
import { FileReporter } from './file-reporter.ts'
import { findHosts } from './hosts.ts'
import { isPytestFile } from './pytest/python-files.ts'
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

function describeLaunch({ command }: ProjectSetup): CommandToLaunch | undefined {
  const { program, per = 'node', timeoutSeconds = 0 } = command ?? {}
  const timeoutMs = Math.ceil(timeoutSeconds * 1000)
  return (
    program && {
      name: maskArguments(program).map(quoteWord).join(' '),
      command: program,
      per,
      timeoutMs,
    }
  )
}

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
  }

  async #runFiles(request: FilesRequest): Promise<void> {
    const { project } = this.#options
    const pool = project.config.isolate
      ? undefined
      : RunState.of(project.vitest).pools.join(project, this)
    for (const file of request.context.files) {
      const supervisor = (await pool?.borrow()) ?? new Supervisor()
      this.#supervisor = supervisor
      try {
        if (this.#isCancelled) project.vitest.state.cancelFiles([file], project)
        else
          await supervisor.runFile(
            this.#requestFor(
              { ...request, context: { ...request.context, files: [file] } },
              file.filepath,
            ),
          )
      } finally {
        this.#supervisor = undefined
        pool?.giveBack(supervisor)
      }
    }
  }

  #startNextRanks(): void {
    const { vitest, config } = this.#options.project
    const { waitingRanks } = RunState.of(vitest)
    const plan = this.#supervisor?.plan
    // The user's flags may have Node read a file as it starts, which could change before its turn.
    if (config.execArgv.length > 0 || plan?.processes.some(({ spec }) => spec.env.NODE_OPTIONS))
      return
    // Vitest gives a file the lowest free id, and the id is among a rank's variables.
    if (plan && this.#start?.poolId === 1 && (vitest.config.watch || waitingRanks.filesLeft > 0))
      waitingRanks.startLike(plan)
  }

  #leave(): Promise<void> {
    const { project } = this.#options
    return RunState.of(project.vitest).pools.leave(project, this)
  }

  #requestFor(runMessage: FilesRequest, filepath: string): FileRequest {
    const { project } = this.#options
    const run = RunState.of(project.vitest)
    const launch = describeLaunch(this.#setup)
    const record =
      runMessage.type === 'run' ? run.recordFile(project, this.#setup, filepath) : undefined
    const reporter = new FileReporter(this.#relay, project, filepath, record, {
      isStreaming: launch !== undefined,
    })
    const events: RelayEvents = {
      worldSize: () => reporter.worldSize(),
      onCollected: (file) => {
        reporter.onCollected(file)
        this.#startNextRanks()
      },
      onConsole: (...output) => this.#supervisor?.addOutput(...output),
    }
    const start = this.#start as StartRequest
    const isPython = isPytestFile(filepath)
    if (isPython) run.waitingRanks.filesLeft--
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
      keepRanks: !project.config.isolate && !isPython,
      onVitestMessage: (rank, message, reply) =>
        this.#relay.fromRank(rank, message as RpcMessage, reply, events, reporter.flushed()),
      prepare: async () => {
        const source = readTextFile(filepath)
        const [syntax, settings] = [syntaxOf(filepath), isPython ? [WORLD_SIZE, PER] : [WORLD_SIZE]]
        for (const { line, warning } of findIgnoredComments(source, settings, syntax))
          record?.warnings.push(`${record.setting.file}:${line}: ${warning}`)
        plan = this.#setup.planFile(readWorldSizeComment(source, syntax))
        const pytest = isPython ? planPytest(project, this.#setup, filepath, source) : undefined
        const request = await this.#describeWorld(filepath, plan, record)
        const preparesGpus =
          !isPython &&
          !request.isDebugging &&
          runsEveryTest(start, runMessage) &&
          surelyNeedsGpu(source)
        return { size: plan.size, request: { ...request, preparesGpus, pytest, launch } }
      },
    }
  }

  async #describeWorld(
    filepath: string,
    plan: FilePlan,
    record: FileRecord | undefined,
  ): Promise<Omit<WorldRequest, 'preparesGpus'>> {
    const { config } = this.#start?.context ?? {}
    if (config?.runner)
      throw new Error(
        'The nccl pool keeps its ranks in step with a runner of its own, so the `runner` option cannot be used with it.',
      )
    if (config?.mode === 'benchmark')
      throw new Error(
        'The nccl pool does not run `vitest bench`: its timed loops would make a different number of calls on each rank. Use group.measure().',
      )

    const { project, env, execArgv, distPath } = this.#options
    const { settings, variant, isStrict, lane } = this.#setup
    const isListing = !record || plan.isWhollyLeftOut
    return {
      ...(await findHosts(
        project.vitest,
        isListing ? { ...settings, cluster: undefined } : settings,
        filepath,
      )),
      settings,
      inheritedEnv: { ...variablesThatVitestAdds(this.#start as StartRequest), ...env },
      execArgv,
      vitestDist: distPath,
      isListing,
      isDebugging: settings.debugRank !== undefined || config?.inspector?.enabled === true,
      variant,
      strictLane: isStrict ? lane : undefined,
      purpose: record?.setting.file ?? '',
      makeLogFolder: () => record?.makeLogFolder() ?? '',
    }
  }
}
