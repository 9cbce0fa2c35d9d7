import { join } from 'node:path'
import type { Addon } from '../addon/types.ts'
import { CallReader } from '../parsers/nccl-calls.ts'
import { OomKills } from '../machine/memory.ts'
import { findEnd } from '../machine/processes.ts'
import { GrowingFile } from '../process/growing-file.ts'
import { signalName } from '../process/process-tree.ts'
import {
  type EventLine,
  type FollowedEvent,
  OUTPUT_KINDS,
  type OutputKind,
  type ProcessEvent,
  type ReadPosition,
  type StoreLine,
} from '../protocol/process-events.ts'
import type { Crash, Ending } from '../protocol/programs.ts'
import { messageOf } from '../text.ts'
import { type EventFile, parseEvent } from './event-file.ts'
import type { ProbeFolder } from './probe-folder.ts'
import { ProbeLosses } from './probe-losses.ts'
import { ProcessNames } from './process-names.ts'

/** So that one busy process keeps neither the others nor this rank's event loop waiting. */
const BYTES_AT_A_TIME = 256 << 10
/** Past this many unread bytes in one file, calls are skipped, so that the disk cannot fill. */
const MOST_UNREAD = 256 << 20
const BYTES_WHILE_SKIPPING = 16 << 20
/** A parent that has reaped a child says so a moment later. */
const LOOKS_BEFORE_GONE = 3

const FILE_KINDS = ['log', ...OUTPUT_KINDS] as const
type FileKind = (typeof FILE_KINDS)[number]
/** A file that has no end here is read whole. */
type FileEnds = Partial<Record<FileKind, number>>

/** A process that the parent has heard of. */
interface Followed {
  calls: CallReader
  files: Record<FileKind, GrowingFile>
  /** How long its files were before the events were last read. */
  ends: FileEnds
  timesMissing: number
  hasEnded: boolean
}

function measure(files: Followed['files']): FileEnds {
  return Object.fromEntries(FILE_KINDS.map((kind) => [kind, files[kind].size]))
}

function toEnding(status: number): Ending {
  const signal = status & 0x7f
  return signal
    ? { how: 'signal', signal: signalName(signal) }
    : { how: 'exit', status: status >> 8 }
}

/** Reads what a program's processes write, and turns it into events, in order. */
export class EventFollower {
  /** That of the process that ended last, if it crashed. */
  lastCrash: Crash | undefined
  rootPid = 0
  /** The last read has met its limit or a new process, so another may find more of what is already there. */
  mayHaveMore = false
  reaperPid: number | undefined
  /** The pool's own processes among the program's, from which its children are forked. */
  readonly helperPids: number[] = []
  onMayNeedStore: (line: StoreLine) => void = () => {}
  readonly #folder: ProbeFolder
  readonly #punchHole: Addon['punchHole']
  readonly #lines: EventFile
  readonly #losses: ProbeLosses
  readonly #names = new ProcessNames((pid) => pid === this.reaperPid)
  readonly #followed = new Map<number, Followed>()
  readonly #oomKills = new OomKills()
  readonly #logsSeen = new Set<number>()
  #events: FollowedEvent[] = []
  #skipsCalls = false

  constructor(folder: ProbeFolder, lines: EventFile, punchHole: Addon['punchHole']) {
    this.#folder = folder
    this.#punchHole = punchHole
    this.#lines = lines
    this.#losses = new ProbeLosses(folder)
  }

  get position(): ReadPosition {
    const logBytes = this.#followed.get(this.rootPid)?.files.log.readBytes ?? 0
    return { eventBytes: this.#lines.readBytes, logBytes }
  }

  /** The next events. None, once all have been read. */
  read(): FollowedEvent[] {
    this.mayHaveMore = false
    this.#events.push(...this.#losses.findFailedWrites())
    const suspects = this.#losses.findSuspects()
    // Looked for first, so that all that they wrote comes before their ends.
    const ends = [...this.#followed].flatMap(([pid, followed]) => {
      const end = followed.hasEnded || pid === this.rootPid ? undefined : findEnd(pid)
      return end ? { pid, followed, ...end } : []
    })
    this.mayHaveMore ||= ends.length > 0
    // Neither a logged call nor output may come before an event that was written ahead of it.
    for (const followed of this.#followed.values())
      if (!followed.hasEnded) followed.ends = measure(followed.files)
    const lines = this.#readFrom(this.#lines)
    for (const line of lines.split('\n')) if (line) this.#parse(line)
    if (lines) this.#checkBacklog(this.#lines)
    // A log may name a process only after its own events have.
    if (lines.length < BYTES_AT_A_TIME) {
      this.#events.push(...this.#losses.confirm(suspects))
      this.#findNewFiles()
      for (const [pid, followed] of this.#followed)
        if (!followed.hasEnded) this.#readFiles(pid, followed, followed.ends)
      for (const { pid, followed, status } of ends)
        if (!followed.hasEnded && (status || ++followed.timesMissing >= LOOKS_BEFORE_GONE))
          this.#end(pid, status ? toEnding(status) : undefined)
    }
    return this.#events.splice(0)
  }

  /** What the program's first process has printed since its last whole line. */
  readOpenLines(): FollowedEvent[] {
    const root = this.#followed.get(this.rootPid)
    if (root && !root.hasEnded) this.#endLines(this.rootPid, root)
    return this.#events.splice(0)
  }

  /** For output that comes another way. The process is introduced first, if it has not been. */
  takeOutput(event: ProcessEvent & { type: 'output' }): FollowedEvent[] {
    this.#follow(event.pid)
    return [...this.#events.splice(0), event]
  }

  /** The last lines of all, once the program has ended. */
  close(): FollowedEvent[] {
    for (const [pid, followed] of this.#followed) this.#closeFiles(pid, followed)
    return this.#events.splice(0)
  }

  #readFrom(file: GrowingFile, end?: number): string {
    const text = file.readNew(this.#skipsCalls ? BYTES_WHILE_SKIPPING : BYTES_AT_A_TIME, end)
    file.free(this.#punchHole)
    this.mayHaveMore ||= text.length >= BYTES_AT_A_TIME
    return text
  }

  /** It comes before the calls that are skipped, or their partners would seem to have none. */
  #checkBacklog(file: GrowingFile): void {
    if (this.#skipsCalls || file.unreadBytes <= MOST_UNREAD) return
    this.#skipsCalls = true
    const message = `Calls were not watched, because they came faster than they could be read, and ${MOST_UNREAD >> 20} MiB of them were waiting.`
    const check = { code: 'tooManyCalls', message } as const
    this.#events.push({ type: 'checkLost', check, stopsWatching: 'all' })
  }

  #parse(text: string): void {
    // Parsing is what takes the time.
    if (this.#skipsCalls && /"type": "(call|stage)"/.test(text)) return
    try {
      this.#take(parseEvent(text))
    } catch (error) {
      this.#events.push({ type: 'unreadable', reason: messageOf(error) })
    }
  }

  #take(line: EventLine): void {
    const { pid } = line
    switch (line.type) {
      case 'forked':
        this.reaperPid = line.reaper
        return
      case 'helper':
        this.helperPids.push(pid)
        return
      case 'mayNeedStore':
        return this.onMayNeedStore(line)
      case 'reaped':
        return this.#end(pid, toEnding(line.status))
      case 'started':
      case 'named':
      case 'probed':
        return this.#rename(line)
      case 'entered':
        return this.#enter(line)
      case 'partEnded':
        while (this.#readLog(pid, this.#follow(pid), line.logBytes));
        this.#events.push({ type: 'partEnded', part: line.part })
        return
      case 'startedEarly':
        return this.#endCase(line)
      default:
        if (line.type === 'group' || line.type === 'making') this.#names.onJoined(pid)
        if (line.type !== 'statusRead') this.#follow(pid)
        this.#events.push(line)
    }
  }

  #enter({ pid, reason, address }: Extract<EventLine, { type: 'entered' }>): void {
    const followed = this.#follow(pid)
    // Its earlier calls must be known first.
    while (!followed.hasEnded && this.#readFiles(pid, followed));
    const communicator = followed.calls.find(address)
    if (communicator) this.#events.push({ type: 'leaving', pid, communicator, reason })
  }

  #endCase({ pid, after, ...ends }: Extract<EventLine, { type: 'startedEarly' }>): void {
    const followed = this.#follow(pid)
    while (this.#readFiles(pid, followed, { ...ends, log: 0 }));
    this.#endLines(pid, followed)
    this.#events.push({ type: 'startedEarly', after })
  }

  #rename(line: Extract<EventLine, { type: 'started' | 'named' | 'probed' }>): void {
    const { pid } = line
    if (line.type !== 'named')
      this.#losses.setUnprobed(pid, line.type === 'started' && line.isNewPython)
    if (line.type === 'named') this.#names.onNamed(pid, line)
    else if (line.type === 'probed') this.#names.onProbed(pid, line.hashSeed ?? undefined)
    else {
      // Its id has passed to another process.
      if (this.#followed.get(pid)?.hasEnded) this.#forget(pid)
      this.#names.onStarted(pid, line)
    }
    const identity = this.#names.of(pid)
    if (identity.isRoot) this.rootPid ||= pid
    if (this.#followed.has(pid)) this.#events.push({ type: 'identity', pid, ...identity })
    else if (identity.isRoot || identity.launched || identity.isFromMultiprocessing)
      this.#follow(pid)
  }

  #follow(pid: number): Followed {
    const known = this.#followed.get(pid)
    if (known) return known
    const open = (name: string): GrowingFile => new GrowingFile(join(this.#folder.folder, name))
    const files = {
      log: open(`nccl.${pid}.log`),
      stdout: open(`stdout.${pid}`),
      stderr: open(`stderr.${pid}`),
      records: open(`records.${pid}`),
    }
    const calls = new CallReader(() => this.#folder.read(`shrinks.${pid}`))
    const followed = { calls, files, ends: measure(files), timesMissing: 0, hasEnded: false }
    this.#followed.set(pid, followed)
    this.mayHaveMore = true
    this.#events.push({ type: 'identity', pid, ...this.#names.of(pid) })
    return followed
  }

  #findNewFiles(): void {
    for (const pid of this.#folder.writers) {
      if (!this.#logsSeen.has(pid)) this.#follow(pid)
      this.#logsSeen.add(pid)
    }
  }

  /** Says whether there was anything. */
  #readLog(pid: number, { calls, files }: Followed, end?: number): boolean {
    const logged = this.#readFrom(files.log, end)
    if (!logged) return false
    this.#checkBacklog(files.log)
    for (const event of this.#skipsCalls ? [] : calls.read(logged))
      this.#events.push({ pid, ...event })
    return true
  }

  /** Says whether there was anything. */
  #readFiles(pid: number, followed: Followed, ends: FileEnds = {}): boolean {
    const hasLogged = this.#readLog(pid, followed, ends.log)
    for (const kind of OUTPUT_KINDS) followed.files[kind].rewindIfEmptied()
    const printed = OUTPUT_KINDS.filter((kind) =>
      this.#print(pid, kind, this.#readFrom(followed.files[kind], ends[kind])),
    )
    return hasLogged || printed.length > 0
  }

  #endLines(pid: number, { files }: Followed): void {
    for (const kind of OUTPUT_KINDS) this.#print(pid, kind, files[kind].readRest())
  }

  #print(pid: number, stream: OutputKind, text: string): boolean {
    if (text) this.#events.push({ type: 'output', pid, stream, text })
    return text !== ''
  }

  #closeFiles(pid: number, followed: Followed): void {
    if (followed.hasEnded) return
    followed.hasEnded = true
    while (this.#readFiles(pid, followed));
    this.#endLines(pid, followed)
    for (const file of Object.values(followed.files)) file.close()
  }

  #end(pid: number, ending: Ending | undefined): void {
    this.#losses.setUnprobed(pid, false)
    const crash =
      ending?.how === 'exit' && ending.status === 0 ? undefined : this.#folder.readCrash(pid)
    this.lastCrash = crash
    // Most processes are only a program's tools, and nobody need hear of them.
    if (crash || this.#followed.has(pid) || this.#folder.hasWritten(pid)) {
      this.#closeFiles(pid, this.#follow(pid))
      this.#events.push({
        type: 'ended',
        pid,
        ending: ending && this.#oomKills.explain(ending),
        crash,
      })
    } else this.#forget(pid)
    this.#folder.tidy(pid)
  }

  #forget(pid: number): void {
    this.#followed.delete(pid)
    this.#names.forget(pid)
  }
}
