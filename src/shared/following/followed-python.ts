import { join } from 'node:path'
import type { ProcessEvents } from '../process/process-tree.ts'
import { COVERAGE_DATA, ProbeFolder } from '../programs/probe-folder.ts'
import { ProbedProcess } from '../programs/probed-process.ts'
import type { PythonStart } from '../protocol/messages/following.ts'
import type { Examination, ExamineOptions, FollowedEvent } from '../protocol/process-events.ts'
import type { Ending } from '../protocol/programs.ts'
import { RUN_PYTEST } from '../pytest/interpreter.ts'
import { CaseOrder, type Engine, type Heading } from './case-order.ts'

/** A rank's pytest under a reaper. Its messages are passed on in order with its events and output. */
export class FollowedPython {
  readonly #start: PythonStart
  readonly #engine: Engine
  readonly #order: CaseOrder
  readonly #folder: ProbeFolder
  readonly #process: ProbedProcess
  /** Groups on which a call has been made. NCCL loads and connects no later than that. */
  readonly #calledGroups = new Set<string>()
  #hasNewFacts = true
  /** How many messages have arrived, and how many had at the last flush. */
  #arrived = 0
  #flushedFor = 0
  #passedOn: Promise<void> = Promise.resolve()

  constructor(
    start: PythonStart,
    folder: string,
    engine: Engine,
    onLines: ProcessEvents['onLines'],
  ) {
    this.#start = start
    this.#engine = engine
    this.#order = new CaseOrder(engine)
    this.#folder = new ProbeFolder(folder)
    this.#process = new ProbedProcess(
      {
        ...start,
        ...start.grant,
        command: [...start.python, RUN_PYTEST],
        // pytest-cov would have every rank write one file.
        env: { ...start.env, COVERAGE_FILE: join(folder, COVERAGE_DATA) },
        folder: this.#folder,
        separatesOutput: start.per === 'node' && !start.debugger,
        hasTerminal: start.debugger === 'here',
        speaksJson: true,
      },
      {
        onMessage: (message) => this.#passOn(message),
        // A rank may have begun its next case early, and only its events say so.
        beforeOutput: start.per === 'rank' ? () => this.#process.flush() : undefined,
        onLines: (stream, text) => this.#order.inCase(() => onLines(stream, text)),
        onEvents: (events) => this.#onEvents(events),
      },
    )
    void this.#process.tree.ending.then((ending) => this.#onEnding(ending))
  }

  send(message: unknown): void {
    this.#process.tree.send(message)
    this.#order.noteSent(message as Heading)
    this.#process.lookSoon()
  }

  async examine(options: ExamineOptions): Promise<Examination> {
    const examination = await this.#process.examine(options)
    this.#tellFacts()
    return examination
  }

  /** Resolves when it and its descendants are gone. */
  async kill(): Promise<void> {
    this.#process.tree.kill()
    await this.#process.ended
    await this.#passedOn
    try {
      if (this.#start.keepsLogs) this.#folder.keepIn(this.#start.grant.folder)
    } catch {
      // A full disk fails no test. Writing the report will say what is wrong.
    }
  }

  /** One flush serves all the messages that have arrived by then. */
  #passOn(message: unknown): void {
    const { method, id } = Object(message) as Heading
    const endsLines = method === undefined || (method === 'wrote' && id !== undefined)
    const number = ++this.#arrived
    this.#inTurn(async () => {
      if (this.#flushedFor < number) {
        this.#flushedFor = this.#arrived
        this.#process.flush()
      }
      if (endsLines && !this.#order.isAhead) await this.#process.endLines()
      if (this.#hasNewFacts) this.#tellFacts()
      this.#order.tellMessage(message)
    })
  }

  #onEnding(ending: Ending): void {
    this.#inTurn(async () => {
      await this.#process.tree.drainOutput()
      this.#process.stopFollowing()
      this.#tellFacts()
      const crash = this.#process.findCrash({ mayBeWrapped: this.#start.per === 'rank' })
      this.#order.inCase(() => this.#engine.tell('pythonEnded', { ending, crash }))
    })
  }

  #inTurn(step: () => Promise<void>): void {
    this.#passedOn = this.#passedOn.then(step)
  }

  #onEvents(events: FollowedEvent[]): void {
    for (const event of events) {
      const group = event.type === 'call' && `${event.pid} ${event.group}`
      const isFirstCall = group && !this.#calledGroups.has(group)
      if (isFirstCall) this.#calledGroups.add(group)
      this.#hasNewFacts ||= isFirstCall || event.type === 'group' || event.type === 'communicator'
    }
    if (events.some(({ type }) => type === 'startedEarly')) this.#process.tree.flushOutput()
    this.#order.tellEvents(events, this.#process.position)
  }

  #tellFacts(): void {
    this.#hasNewFacts = false
    const { library, transports, torch } = this.#folder.readFacts(this.#start.grant.library)
    const hasUsedNccl = this.#folder.logs.length > 0
    this.#engine.tell('loaded', { library, transports, torch, hasUsedNccl })
  }
}
