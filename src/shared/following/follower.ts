// Runs a pytest or a program from a worker thread, so that reading its events and its logs never
// holds up the engine's own.

import { once } from 'node:events'
import { availableParallelism, tmpdir } from 'node:os'
import { pathToFileURL } from 'node:url'
import { MessageChannel, type MessagePort } from 'node:worker_threads'
import { Tinypool } from 'tinypool'
import type { Binaries } from '../addon/binaries.ts'
import { compiledFile } from '../package.ts'
import {
  killLeftoversOnce,
  type ProcessEvents,
  type RankProcess,
  type Stream,
} from '../process/process-tree.ts'
import { TemporaryFolder } from '../process/temporary-folder.ts'
import type { Ending } from '../protocol/programs.ts'
import { messageOf } from '../text.ts'

const MOST_THREADS = 4
const CORES_FOR_A_THREAD = 4
/** Fresh ranks are about to need the thread again. */
const IDLE_MS = 60_000

export interface FollowerTask {
  port: MessagePort
  /** How many messages are on their way. The worker waits while there are too many. */
  unread: Int32Array
  /** For what the probes write, outside the project. */
  folder: string
}

export type FromWorker = { message: unknown } | { stream: Stream; text: string }
export type ToWorker = { message: unknown } | 'kill'

let pool: Tinypool | undefined

function startPool(): Tinypool {
  return new Tinypool({
    filename: pathToFileURL(compiledFile('src/shared/following/worker.js')).href,
    minThreads: 1,
    maxThreads: Math.min(Math.ceil(availableParallelism() / CORES_FOR_A_THREAD), MOST_THREADS),
    // A task lasts as long as its process, and mostly waits.
    concurrentTasksPerWorker: 1 << 16,
    idleTimeout: IDLE_MS,
    useAtomics: false,
    execArgv: [],
    // The addon opens the file of events.
    trackUnmanagedFds: false,
  })
}

/** To the engine it is a rank's process. It ends once it has been killed and its own processes are gone. */
export class Follower implements RankProcess {
  readonly ended: Promise<Ending>
  readonly lastOutput = []
  readonly crashTrace = ''

  readonly #port: MessagePort
  readonly #unread = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT))
  #isHeld = false
  #delivered = 0

  constructor({ reaper }: Binaries, events: ProcessEvents) {
    const temporary = new TemporaryFolder('vitest-nccl-probes-')
    // Making the folder may throw, and an open port would then keep the process from ending.
    const folder = temporary.under(tmpdir())
    const { port1, port2: port } = new MessageChannel()
    this.#port = port1
    port1.on('message', (each: FromWorker) => {
      if ('message' in each) events.onMessage(each.message)
      else events.onLines(each.stream, each.text)
      this.#delivered++
      this.#acknowledge()
    })
    const task: FollowerTask = { port, unread: this.#unread, folder }
    pool ??= startPool()
    this.ended = Promise.all([pool.run(task, { transferList: [port] }), once(port1, 'close')])
      .then(
        (): Ending => ({ how: 'killed' }),
        (error: unknown): Ending => ({ how: 'unreadable', reason: messageOf(error) }),
      )
      .finally(() => {
        port1.close()
        temporary.remove()
      })
    killLeftoversOnce(reaper)
  }

  send(message: unknown): void {
    this.#post({ message })
  }

  /** Its messages are in order with its output already. */
  async drainOutput(): Promise<void> {}

  holdOutput(isHeld: boolean): void {
    this.#isHeld = isHeld
    this.#acknowledge()
  }

  kill(): void {
    this.#post('kill')
  }

  abandon(): void {
    this.#port.unref()
  }

  #post(message: ToWorker): void {
    this.#port.postMessage(message)
  }

  #acknowledge(): void {
    if (this.#isHeld) return
    Atomics.sub(this.#unread, 0, this.#delivered)
    Atomics.notify(this.#unread, 0)
    this.#delivered = 0
  }
}
