import { join } from 'node:path'
import pTimeout from 'p-timeout'
import { isUserFrame } from '../../shared/parsers/python.ts'
import { summarizeRas } from '../../shared/parsers/ras.ts'
import { isAsleep } from '../../shared/probes/processes.ts'
import { queryRas } from '../../shared/probes/ras.ts'
import { print } from '../../shared/process/lines.ts'
import { programEnvironment } from '../../shared/programs/environment.ts'
import { COVERAGE_DATA, ProbeFolder } from '../../shared/programs/probe-folder.ts'
import type { RankConfig } from '../../shared/protocol/messages/lifecycle.ts'
import type { ParentLink } from '../../shared/protocol/messages/methods.ts'
import type { PytestConfig } from '../../shared/protocol/messages/pytest.ts'
import type { Ending, LaunchGrant, RunningProgram } from '../../shared/protocol/programs.ts'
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

/** The thread that answers needs the interpreter's lock, which a stuck call may hold. */
const EXCEPTIONS_WAIT_MS = 200

/** What a rank does with the events of the case, or the collection, that is running. */
export type SessionListener = Pick<PythonEvents, 'failed' | 'startingWorld'>

/** This rank's Python, with one file's pytest session in it. */
export class PytestSession {
  listener: SessionListener

  readonly #config: RankConfig
  readonly #parent: ParentLink
  readonly #grant: LaunchGrant
  readonly #folder: ProbeFolder
  readonly #python: PythonProcess
  readonly #started: Promise<PythonVersions>
  /** Groups on which a call has been made. NCCL loads and connects no later than that. */
  readonly #calledGroups = new Set<number>()
  #hasNewFacts = true
  #isLeaving = false
  #isOutOfStep = false
  #endDeviceCheck: (() => void) | undefined

  constructor(
    config: RankConfig,
    { python, wrap, root, debugger: place }: PytestConfig,
    parent: ParentLink,
    grant: LaunchGrant,
    listener: SessionListener,
  ) {
    this.#config = config
    this.#parent = parent
    this.#grant = grant
    this.#folder = new ProbeFolder(grant.folder)
    this.listener = listener
    let started: PythonEvents['started'] = () => {}
    this.#started = new Promise((resolve) => {
      started = resolve
    })
    const own = {
      // pytest-cov would have every rank write one file.
      COVERAGE_FILE: join(grant.folder, COVERAGE_DATA),
      ...(place === 'elsewhere' && { PYTHONBREAKPOINT: '0' }),
    }
    this.#python = new PythonProcess(
      {
        reaper: config.reaperPath,
        python: [...wrap, python],
        env: programEnvironment(process.env, 'rank', grant, own),
        // It writes straight to the rank's own output, or uses the rank's terminal.
        hasTerminal: true,
        cwd: root,
        folder: this.#folder,
        libraryProbe: config.libraryProbePath,
        library: grant.library,
      },
      this.#events(started),
      print,
    )
    void this.#python.ended.then((ending) => this.#onEnded(ending))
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
    const collection = await this.ask('collect', request)
    this.#isLeaving = collection.exitStatus !== undefined
    return collection
  }

  /** If Python dies, this never settles: the parent hears of it, and kills the ranks. */
  async ask<Name extends keyof PythonMethods>(
    method: Name,
    ...parameters: Parameters<PythonMethods[Name]>
  ): Promise<Awaited<ReturnType<PythonMethods[Name]>>> {
    const answer = await this.#python.link.ask(method, ...parameters)
    this.#python.forwardLogs()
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

  async examine(): Promise<RunningProgram> {
    const { rasPort } = this.#grant
    const { family } = this.#python
    const wasAsleep = family.every(isAsleep)
    const [stacks, exceptions = [], ras] = await Promise.all([
      this.#folder.dumpStacks(family),
      pTimeout(this.#python.link.ask('exceptionsInFlight'), {
        milliseconds: EXCEPTIONS_WAIT_MS,
        message: false,
      }),
      rasPort && this.#folder.logs.length > 0 ? queryRas(rasPort) : undefined,
    ])
    this.#tellFacts()
    return {
      rank: this.#config.rank,
      stacks,
      exceptions,
      isAsleep: wasAsleep,
      ras: ras ? summarizeRas(ras) : undefined,
    }
  }

  #events(started: PythonEvents['started']): PythonEvents {
    const parent = this.#parent
    return {
      started: (versions) => {
        parent.tell('pytestFindings', { versions })
        started(versions)
      },
      configured: (options) => parent.tell('pytestFindings', { options }),
      imported: (imported) => parent.tell('pytestFindings', { imported }),
      failed: (error) => {
        // The ranks may be killed before this case ends.
        const frames = [error, ...error.related].flatMap((each) => each.frames).filter(isUserFrame)
        parent.tell('pytestFindings', { imported: frames.map(({ file }) => file) })
        if (this.#hasNewFacts) this.#tellFacts()
        this.listener.failed(error)
      },
      startingWorld: (isStarting) => this.listener.startingWorld(isStarting),
      partEnded: (part) => parent.ask('partEnded', part),
      watched: (event) => {
        const isFirstCall = event.type === 'call' && !this.#calledGroups.has(event.group)
        if (isFirstCall) this.#calledGroups.add(event.group)
        this.#hasNewFacts ||= isFirstCall || event.type === 'group'
        parent.tell('watched', event)
      },
    }
  }

  #tellFacts(): void {
    this.#hasNewFacts = false
    this.#folder.lookAtLoggers()
    const { library, transports, torch } = this.#folder.readFacts(this.#grant.library)
    const hasUsedNccl = this.#folder.logs.length > 0
    this.#parent.tell('pytestFindings', { loaded: { library, transports, torch, hasUsedNccl } })
  }

  #onEnded(ending: Ending): void {
    const hasLeftAsAsked = this.#isLeaving && ending.how === 'exit' && ending.status === 0
    if (hasLeftAsAsked || ending.how === 'unrunnable') return
    this.#tellFacts()
    const { crashTrace } = this.#python.tree
    this.#parent.tell('pythonDied', { ending, crashTrace, stack: this.#folder.readCrash() })
  }
}
