import { readlinkSync } from 'node:fs'
import { loadAddon } from '../addon/load.ts'
import { summarizeRas } from '../parsers/ras.ts'
import { descendantsOf } from '../machine/processes.ts'
import { queryRas } from '../machine/ras.ts'
import { NcclLogTap } from '../process/nccl-log-tap.ts'
import {
  type ProcessEvents,
  type ProcessSpec,
  ProcessTree,
  type Stream,
} from '../process/process-tree.ts'
import { clearTimeout, setTimeout } from '../process/real-timers.ts'
import type {
  Examination,
  ExamineOptions,
  FollowedEvent,
  ReadPosition,
  StoreLine,
} from '../protocol/process-events.ts'
import type { Crash, Ending, LaunchGrant } from '../protocol/programs.ts'
import { addProbes, type Probes } from './environment.ts'
import { EventFile } from './event-file.ts'
import { EventFollower } from './event-follower.ts'
import { examineProcesses } from './stack-dumps.ts'

const LOOK_EVERY_MS = 25
/** The pause after a look that finds something. Each look that finds nothing doubles the pause. */
const SHORTEST_PAUSE_MS = 1
const HURRIED_RAS_MS = 1500
/** A program that writes faster than it can be read must not keep a flush from ending. */
const MOST_READS = 4096

export interface ProbedSpec
  extends Probes,
    Pick<ProcessSpec, 'command' | 'hasTerminal'>,
    Partial<Pick<LaunchGrant, 'sanitizes'>> {
  cwd: string
  rasPort?: number | undefined
  /** It reads the user's terminal, and what it writes is shown there at once as well as collected. */
  sharesTerminal?: boolean
  /** Its children's output comes as their events, and not as its own. */
  separatesOutput?: boolean
  /** It is one of several ranks, whose store on MASTER_PORT must outlast rank 0's group. */
  sharesStore?: boolean
  /** After a peer's failure, it is asked whether it waits in MPI. */
  usesMpi?: boolean
  speaksJson?: boolean
  forkServer?: string | undefined
}

export interface ProbedEvents extends ProcessEvents {
  onEvents(events: FollowedEvent[]): void
  /** Given by one who can start a process to hold the store. */
  onMayNeedStore?: ((line: StoreLine) => void) | undefined
}

/** A user's program under a reaper, with the probes in it and what they write followed. */
export class ProbedProcess {
  readonly tree: ProcessTree
  /** Resolves once the last of its events and of its log have been passed on. */
  readonly ended: Promise<Ending>
  readonly #spec: ProbedSpec
  readonly #tap: NcclLogTap
  readonly #follower: EventFollower
  readonly #onEvents: ProbedEvents['onEvents']
  #timer: NodeJS.Timeout | undefined
  #hasEnded = false

  constructor(spec: ProbedSpec, events: ProbedEvents) {
    const { binaries, folder, cwd, speaksJson, watchesCalls, sharesTerminal, forkServer } = spec
    this.#spec = spec
    this.#onEvents = (all) => {
      // The user's own NCCL_DEBUG_SUBSYS may have the calls logged all the same.
      const list = watchesCalls ? all : all.filter(({ type }) => type !== 'logged')
      if (list.length > 0) events.onEvents(list)
    }
    this.#tap = new NcclLogTap(spec.env, (text) => events.onLines('stdout', text))
    if (watchesCalls) folder.turnOn('watch-calls')
    if (spec.sanitizes) folder.turnOn('sanitize')
    if (spec.schedule !== undefined) folder.turnOn('schedule', JSON.stringify(spec.schedule))
    if (spec.usesMpi) folder.turnOn('mpi-world')
    if (spec.sharesStore) {
      folder.turnOn(`store-port-${spec.env.MASTER_PORT}`)
      folder.turnOn(`store-ranks-${spec.env.WORLD_SIZE}`)
    }
    const addon = loadAddon(binaries.addon)
    const eventFile = new EventFile(addon)
    this.#follower = new EventFollower(folder, eventFile, (...part) => addon.punchHole(...part))
    if (events.onMayNeedStore) {
      folder.turnOn('store-holder')
      this.#follower.onMayNeedStore = events.onMayNeedStore
    }
    const probed = addProbes(spec, this.#tap, eventFile.path)
    this.tree = new ProcessTree(
      {
        ...spec,
        reaper: binaries.reaper,
        env: probed.env,
        program: { cwd, preload: probed.preload, speaksJson, sharesTerminal, forkServer },
      },
      events,
    )
    if (spec.separatesOutput) this.#separateOutput()
    this.#follower.reaperPid = this.tree.reaperPid
    this.#keepLooking()
    this.ended = this.tree.ended.then((ending) => {
      this.stopFollowing()
      eventFile.discard()
      probed.remove()
      this.#tap.close()
      return ending
    })
  }

  /** It and its descendants, parents first. */
  get family(): number[] {
    const { reaperPid, helperPids } = this.#follower
    if (!reaperPid || this.#hasEnded) return []
    const helpers = helperPids.flatMap((pid) => [pid, ...descendantsOf(pid)])
    return descendantsOf(reaperPid).filter((pid) => !helpers.includes(pid))
  }

  get rootPid(): number {
    return this.#follower.rootPid
  }

  /** The position is unknown if the user has asked for NCCL's log, which is passed on apart from the events. */
  get position(): ReadPosition | undefined {
    return this.#tap.isWanted ? undefined : this.#follower.position
  }

  /** Its own, or with `mayBeWrapped` that of the process that ended just before it. */
  findCrash({ mayBeWrapped }: { mayBeWrapped: boolean }): Crash | undefined {
    const own = this.#spec.folder.readCrash(this.rootPid)
    return own ?? (mayBeWrapped ? this.#follower.lastCrash : undefined)
  }

  /** Passes on all that its processes have written so far. */
  flush(): void {
    for (let reads = 0; reads < MOST_READS && this.#look() && this.#follower.mayHaveMore; reads++);
  }

  /** Reads the first events of a case while the case runs, so that its verdict need not wait for that. */
  lookSoon(): void {
    clearTimeout(this.#timer)
    if (!this.#hasEnded) this.#keepLooking(SHORTEST_PAUSE_MS)
  }

  /** Passes on the last of its events. */
  stopFollowing(): void {
    if (this.#hasEnded) return
    clearTimeout(this.#timer)
    this.flush()
    this.#hasEnded = true
    this.#onEvents(this.#follower.close())
  }

  /** Passes on the lines that the program's first process has left open, which belong to what is ending. */
  async endLines(): Promise<void> {
    this.#onEvents(this.#follower.readOpenLines())
    await this.tree.drainOutput()
  }

  /** Passes on what the program's first process has printed, as one of its events. */
  tellOutput(stream: Stream, text: string): void {
    this.flush()
    this.#onEvents(this.#follower.takeOutput({ type: 'output', pid: this.rootPid, stream, text }))
  }

  async examine({ isToBeStopped, isHurried = false }: ExamineOptions): Promise<Examination> {
    const { folder, rasPort, binaries, usesMpi } = this.#spec
    const isQuiet = isHurried && !isToBeStopped
    this.flush()
    const { family } = this
    folder.lookAt(family)
    const maySignal = isToBeStopped || (usesMpi && !isQuiet)
    const signalThread = maySignal ? loadAddon(binaries.addon).signalThread : undefined
    const asksRas = rasPort && folder.logs.length > 0 && !isQuiet
    const [processes, ras] = await Promise.all([
      examineProcesses(folder, family, { signalThread, isQuiet }),
      asksRas ? queryRas(rasPort, isHurried ? HURRIED_RAS_MS : undefined) : undefined,
    ])
    return { processes, ras: ras ? summarizeRas(ras) : undefined }
  }

  /** Tells the Python probe which descriptors lead to the pool. The reaper has the same. */
  #separateOutput(): void {
    const { reaperPid } = this.tree
    try {
      const targets = [1, 2].map((each) => readlinkSync(`/proc/${reaperPid}/fd/${each}`))
      this.#spec.folder.turnOn('outputs', [reaperPid, ...targets].join('\n'))
    } catch {
      // It has ended already, or never began.
    }
  }

  /** Says whether there was anything new. */
  #look(): boolean {
    if (this.#hasEnded) return false
    const { folder } = this.#spec
    folder.lookAtLoggers()
    // First, since the follower frees what it has read.
    if (this.#tap.isWanted) for (const { path } of folder.logs) this.#tap.follow(path)
    this.#tap.forward()
    const events = this.#follower.read()
    this.#onEvents(events)
    return events.length > 0
  }

  #keepLooking(pauseMs = LOOK_EVERY_MS): void {
    const longer = Math.min(2 * pauseMs, LOOK_EVERY_MS)
    const look = (): void => this.#keepLooking(this.#look() ? SHORTEST_PAUSE_MS : longer)
    this.#timer = setTimeout(look, pauseMs)
  }
}
