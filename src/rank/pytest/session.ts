import { join } from 'node:path'
import { isUserFrame } from '../../shared/parsers/python.ts'
import { print } from '../../shared/process/lines.ts'
import { programEnvironment } from '../../shared/programs/environment.ts'
import { COVERAGE_DATA, ProbeFolder } from '../../shared/programs/probe-folder.ts'
import type { RankConfig } from '../../shared/protocol/messages/lifecycle.ts'
import type { ParentLink } from '../../shared/protocol/messages/methods.ts'
import type { PytestConfig, PytestGrant } from '../../shared/protocol/messages/pytest.ts'
import {
  checkLine,
  type Examination,
  type FollowedEvent,
} from '../../shared/protocol/process-events.ts'
import type { Ending, LaunchGrant } from '../../shared/protocol/programs.ts'
import type {
  Collection,
  CollectRequest,
  PythonEvents,
  PythonMethods,
  PythonVersions,
} from '../../shared/protocol/pytest.ts'
import type { PythonError } from '../../shared/protocol/python.ts'
import { describeUnrunnable, findObstacle } from '../../shared/pytest/interpreter.ts'
import { PythonProcess } from '../../shared/pytest/python-process.ts'

/** What a rank does with the events of the case, or the collection, that is running. */
export interface SessionListener {
  failed(error: PythonError): void
  startingWorld(isStarting: boolean): void
}

/** This rank's Python, with one file's pytest session in it. */
export class PytestSession {
  listener: SessionListener

  readonly #per: PytestConfig['per']
  readonly #parent: ParentLink
  readonly #grant: LaunchGrant
  readonly #folder: ProbeFolder
  readonly #python: PythonProcess
  readonly #started: Promise<PythonVersions>
  #onStarted: (versions: PythonVersions) => void = () => {}
  /** Groups on which a call has been made. NCCL loads and connects no later than that. */
  readonly #calledGroups = new Set<string>()
  #hasNewFacts = true
  #isLeaving = false
  #isOutOfStep = false
  #endDeviceCheck: (() => void) | undefined

  constructor(
    config: RankConfig,
    parent: ParentLink,
    grant: PytestGrant,
    listener: SessionListener,
  ) {
    const { python, root, per } = grant.config
    const place = config.debugger
    this.#per = per
    this.#parent = parent
    this.#grant = grant
    this.#folder = new ProbeFolder(grant.folder)
    this.listener = listener
    this.#started = this.#nextStart()
    const own = {
      // pytest-cov would have every rank write one file.
      COVERAGE_FILE: join(grant.folder, COVERAGE_DATA),
      ...(place === 'elsewhere' && { PYTHONBREAKPOINT: '0' }),
    }
    this.#python = new PythonProcess(
      {
        ...grant,
        binaries: config.binaries,
        python: [...(config.pytest?.wrap ?? []), python],
        env: programEnvironment(process.env, grant, own),
        // It writes straight to the rank's own output, or uses the rank's terminal.
        hasTerminal: true,
        cwd: root,
        folder: this.#folder,
        separatesOutput: per === 'node' && place === null,
      },
      this.#events(),
      { onLines: print, onEvents: (events) => this.#onEvents(events) },
    )
    void this.#python.tree.ending.then((ending) => this.#onEnding(ending))
  }

  /** Throws if this Python cannot run pytest. */
  async collect(request: CollectRequest): Promise<Collection> {
    const unrunnable = this.#python.ended.then(async (ending) =>
      ending.how === 'unrunnable'
        ? describeUnrunnable(ending.reason)
        : new Promise<never>(() => {}),
    )
    const versions = await Promise.race([this.#started, unrunnable])
    const obstacle = typeof versions === 'string' ? versions : findObstacle(versions)
    if (obstacle) throw Object.assign(new Error(obstacle), { name: 'PythonError', stack: '' })
    const collect = (): Promise<Collection> => this.ask('collect', request)
    const collection = await Promise.race([collect(), this.#nextStart().then(collect)])
    this.#isLeaving = collection.exitStatus !== undefined
    return collection
  }

  /** If Python dies, this never settles: the parent hears of it, and kills the ranks. */
  async ask<Name extends keyof PythonMethods>(
    method: Name,
    ...parameters: Parameters<PythonMethods[Name]>
  ): Promise<Awaited<ReturnType<PythonMethods[Name]>>> {
    const answer = await this.#python.link.ask(method, ...parameters)
    this.#python.flush()
    if (this.#hasNewFacts) this.#tellFacts()
    return answer
  }

  /** Resolves, once Python has exited well, to pytest's status unless failed cases explain it. */
  async close(): Promise<number> {
    this.#isLeaving = true
    const status = await this.ask('close')
    const ending = await this.#python.ended
    this.#tellFacts()
    return ending.how === 'exit' && ending.status === 0 ? status : new Promise(() => {})
  }

  /** Waits for the GPU's work. Resolves to its error, if it has one. */
  checkDevice(): Promise<PythonError | null> {
    return new Promise((resolve) => {
      this.#endDeviceCheck = () => resolve(null)
      if (this.#isOutOfStep) resolve(null)
      else void this.ask('checkDevice').then(resolve)
    })
  }

  skipDeviceCheck(): void {
    this.#isOutOfStep = true
    this.#endDeviceCheck?.()
  }

  async examine(options: { isToBeStopped: boolean }): Promise<Examination> {
    const examination = await this.#python.examine(options)
    this.#tellFacts()
    return examination
  }

  #nextStart(): Promise<PythonVersions> {
    return new Promise((resolve) => {
      this.#onStarted = resolve
    })
  }

  #events(): PythonEvents {
    const parent = this.#parent
    return {
      started: (versions) => {
        parent.tell('pytestFindings', { versions })
        this.#onStarted(versions)
      },
      unforked: (unforked) => parent.tell('pytestFindings', { unforked }),
      configured: (options) => parent.tell('pytestFindings', { options }),
      imported: (imported) => parent.tell('pytestFindings', { imported }),
      failed: (error) => {
        // The ranks may be killed before this case ends.
        const frames = [error, ...error.related].flatMap((each) => each.frames).filter(isUserFrame)
        parent.tell('pytestFindings', { imported: frames.map(({ file }) => file) })
        this.#python.flush()
        if (this.#hasNewFacts) this.#tellFacts()
        // It may have joined its children's world as a rank.
        if (this.#per === 'node')
          this.#python.tell({ type: 'failed', pid: this.#python.rootPid, error, isFinal: false })
        this.listener.failed(error)
      },
      startingWorld: (isStarting) => this.listener.startingWorld(isStarting),
      partEnded: (part) => {
        this.#python.flush()
        return parent.ask('partEnded', part)
      },
      watched: ({ pid, line }) => this.#python.tell(checkLine({ pid, ...line })),
    }
  }

  #onEvents(events: FollowedEvent[]): void {
    for (const event of events) {
      const group = event.type === 'call' && `${event.pid} ${event.group}`
      const isFirstCall = group && !this.#calledGroups.has(group)
      if (isFirstCall) this.#calledGroups.add(group)
      this.#hasNewFacts ||= isFirstCall || event.type === 'group' || event.type === 'communicator'
    }
    this.#parent.tell('watched', events)
  }

  #tellFacts(): void {
    this.#hasNewFacts = false
    const { library, transports, torch } = this.#folder.readFacts(this.#grant.library)
    const hasUsedNccl = this.#folder.logs.length > 0
    this.#parent.tell('pytestFindings', { loaded: { library, transports, torch, hasUsedNccl } })
  }

  #onEnding(ending: Ending): void {
    const hasLeftAsAsked = this.#isLeaving && ending.how === 'exit' && ending.status === 0
    if (hasLeftAsAsked || ending.how === 'unrunnable') return
    this.#python.stopFollowing()
    this.#tellFacts()
    const crash = this.#python.findCrash({ mayBeWrapped: this.#per === 'rank' })
    this.#parent.tell('pythonDied', { ending, crash })
  }
}
