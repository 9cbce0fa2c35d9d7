import { type ChildProcess, spawn } from 'node:child_process'
import type { Socket } from 'node:net'
import { constants } from 'node:os'
import { OomKills } from '../machine/memory.ts'
import { encodeFrame, FrameReader, JsonLineReader } from '../protocol/frames.ts'
import {
  CRASH_TRACE_FD,
  FROM_PARENT_FD,
  LIFELINE_FD,
  TO_PARENT_FD,
} from '../protocol/messages/lifecycle.ts'
import type { Ending } from '../protocol/programs.ts'
import { messageOf } from '../text.ts'
import { LineAssembler, print, Tail } from './lines.ts'

const LONGEST_TRACE = 1 << 18

export type Stream = 'stdout' | 'stderr'

export interface ProcessSpec {
  reaper: string
  command: string[]
  env: NodeJS.ProcessEnv
  /** It uses the user's terminal, and its output is not collected. */
  hasTerminal: boolean
  /** A user's program. It gets a rank's channels only if it `speaksJson`, a message to a line. */
  program?: {
    cwd: string
    preload: string[]
    speaksJson?: boolean | undefined
    /** The address of a server that may fork it, and then gives it another reaper. */
    forkServer?: string | undefined
    /** It reads this process's terminal, and what it writes goes there at once as well. */
    sharesTerminal?: boolean | undefined
  }
}

export interface ProcessEvents {
  onMessage(message: unknown): void
  onLines(stream: Stream, text: string): void
  /** More output has arrived, and is about to be passed on. */
  beforeOutput?: (() => void) | undefined
}

export function signalName(number: number): string {
  return (
    Object.entries(constants.signals).find(([, value]) => value === number)?.[0] ??
    `signal ${number}`
  )
}

let hasKilledLeftovers = false

/** Kills what survived earlier runs that were killed with their reapers. Nothing waits for it. */
export function killLeftoversOnce(reaper: string): void {
  if (hasKilledLeftovers) return
  hasKilledLeftovers = true
  spawn(reaper, ['--kill-leftovers'], { stdio: 'ignore' })
    // The rank's own reaper will meet the same trouble, and report it.
    .on('error', () => {})
    .unref()
}

/** A rank's process as the parent sees it, on this machine or another. */
export interface RankProcess {
  /** Resolves when it and its descendants are gone, and all that it wrote has been delivered. */
  readonly ended: Promise<Ending>
  /** These two are complete once it has ended. */
  readonly lastOutput: string[]
  readonly crashTrace: string
  send(message: unknown): void
  /** Resolves after everything that it has written so far has been delivered. */
  drainOutput(): Promise<void>
  /** While it is held, the process blocks once its pipes are full. Only its own machine can do so. */
  holdOutput?(isHeld: boolean): void
  kill(): void
  /** Stops waiting for a process that cannot be ended, so that Vitest can still exit. */
  abandon(): void
}

/** A process under a reaper, which kills it and all its descendants once the lifeline pipe closes. */
export class ProcessTree implements RankProcess {
  readonly ended: Promise<Ending>
  /** The same ending. A bad one comes while the process may still be letting go of its GPU. */
  readonly ending: Promise<Ending>
  crashTrace = ''

  readonly #reaper: ChildProcess
  readonly #tail = new Tail()
  readonly #assemblers: LineAssembler[] = []
  readonly #speaksJson: boolean
  readonly #oomKills = new OomKills()
  #signalled: Ending | undefined
  #reaperSaid = ''
  #isKilled = false
  /** Why a message of its could not be read. */
  #unreadable: string | undefined

  constructor({ reaper, command, env, hasTerminal, program }: ProcessSpec, events: ProcessEvents) {
    const sharesTerminal = program?.sharesTerminal === true
    const standard = hasTerminal
      ? (['inherit', 'inherit', 'inherit'] as const)
      : ([sharesTerminal ? 'inherit' : 'ignore', 'pipe', 'pipe'] as const)
    this.#speaksJson = program?.speaksJson ?? false
    const channel = program && !this.#speaksJson ? 'ignore' : 'pipe'
    // In a session of its own, the reaper survives a signal to Vitest's process group.
    this.#reaper = spawn(
      reaper,
      [...(program?.forkServer ? ['--fork', program.forkServer] : []), ...command],
      {
        env: program?.preload.length ? { ...env, REAPER_PRELOAD: program.preload.join(':') } : env,
        cwd: program?.cwd,
        detached: !hasTerminal && !sharesTerminal,
        stdio: [...standard, channel, channel, 'pipe', program ? 'ignore' : 'pipe'],
      },
    )
    this.ended = new Promise((resolve) => {
      this.#reaper.on('error', (error) => resolve({ how: 'unrunnable', reason: messageOf(error) }))
      this.#reaper.on('close', (_, signal) => {
        this.flushOutput()
        resolve(this.#readEnding(signal))
      })
    })
    this.ending = new Promise((resolve) => {
      void this.ended.then(resolve)
      this.#pipe(LIFELINE_FD)?.on('data', (chunk: Buffer) => {
        this.#reaperSaid += chunk.toString()
        if (/^(signal|exit) [1-9]\d*\n/m.test(this.#reaperSaid)) resolve(this.#readEnding(null))
      })
    })
    this.#reaper.on('exit', (_, signal) => {
      // With its reaper killed, a descendant may hold the pipes open for ever.
      if (signal) setImmediate(() => this.abandon())
    })
    this.#listen(events)
    // A prompt does not end its line.
    for (const stream of sharesTerminal ? (['stdout', 'stderr'] as const) : [])
      this.#reaper[stream]?.on('data', (chunk: Buffer) => print(stream, chunk))
    if (!program) killLeftoversOnce(reaper)
  }

  get reaperPid(): number | undefined {
    return this.#reaper.pid
  }

  send(message: unknown): void {
    this.#pipe(FROM_PARENT_FD)?.write(
      this.#speaksJson ? `${JSON.stringify(message)}\n` : encodeFrame(message),
    )
  }

  get lastOutput(): string[] {
    return this.#tail.lines
  }

  async drainOutput(): Promise<void> {
    // The second turn puts one whole poll of the pipes between the call and its end.
    await new Promise((resolve) => setImmediate(() => setImmediate(resolve)))
    this.flushOutput()
  }

  holdOutput(isHeld: boolean): void {
    for (const stream of [this.#reaper.stdout, this.#reaper.stderr])
      stream?.[isHeld ? 'pause' : 'resume']()
  }

  flushProgress(): void {
    for (const assembler of this.#assemblers) assembler.flushProgress()
  }

  /** Ends the lines that have arrived in part. */
  flushOutput(): void {
    for (const assembler of this.#assemblers) assembler.flush()
  }

  kill(): void {
    this.#isKilled = true
    this.#pipe(LIFELINE_FD)?.end()
  }

  abandon(): void {
    for (const pipe of this.#reaper.stdio ?? []) pipe?.destroy()
    this.#reaper.unref()
  }

  // A spawn that fails for lack of descriptors has no stdio.
  #pipe(descriptor: number): Socket | undefined {
    return (this.#reaper.stdio as unknown[] | undefined)?.[descriptor] as Socket | undefined
  }

  #listen(events: ProcessEvents): void {
    // A broken pipe only means that the process is gone, and the reaper will say how.
    for (const pipe of this.#reaper.stdio ?? []) pipe?.on('error', () => {})
    for (const stream of ['stdout', 'stderr'] as const) {
      const assembler = new LineAssembler((text) => {
        this.#tail.add(text)
        events.onLines(stream, text)
      })
      this.#assemblers.push(assembler)
      this.#reaper[stream]?.on('data', (chunk: Buffer) => {
        events.beforeOutput?.()
        assembler.write(chunk)
      })
    }
    this.#pipe(CRASH_TRACE_FD)?.on('data', (chunk: Buffer) => {
      this.crashTrace = (this.crashTrace + chunk.toString()).slice(-LONGEST_TRACE)
    })
    const frames = this.#speaksJson ? new JsonLineReader() : new FrameReader()
    this.#pipe(TO_PARENT_FD)?.on('data', (chunk: Buffer) => {
      try {
        for (const message of frames.read(chunk)) events.onMessage(message)
      } catch (error) {
        this.#unreadable ??= messageOf(error)
        this.kill()
      }
    })
  }

  #readEnding(reaperSignal: string | null): Ending {
    const said = (word: string): string | undefined =>
      new RegExp(`^${word} (.*)$`, 'm').exec(this.#reaperSaid)?.[1]
    const [reason, signal, status] = [said('error'), said('signal'), said('exit')]
    if (reason) return { how: 'unrunnable', reason }
    if (this.#unreadable) return { how: 'unreadable', reason: this.#unreadable }
    if (signal)
      return (this.#signalled ??= this.#oomKills.explain({
        how: 'signal',
        signal: signalName(Number(signal)),
      }))
    if (status) return { how: 'exit', status: Number(status) }
    // Otherwise someone signalled the reaper, which takes the rank with it.
    return this.#isKilled ? { how: 'killed' } : { how: 'signal', signal: reaperSignal ?? 'SIGTERM' }
  }
}
