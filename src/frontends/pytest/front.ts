import type { Duplex } from 'node:stream'
import { isRecord } from '../../shared/checks.ts'
import { maskData } from '../../shared/known-secrets.ts'
import type { Stream } from '../../shared/process/process-tree.ts'
import { JsonLineReader } from '../../shared/protocol/frames.ts'
import { Link } from '../../shared/protocol/link.ts'
import type {
  EngineMethods,
  FrontAttempt,
  FrontMethods,
  FrontRequest,
} from '../../shared/protocol/pytest-front.ts'
import type { Stop } from '../../shared/protocol/pytest.ts'

/** Past this, what the ranks print is dropped until pytest has caught up. */
const MOST_UNSENT_BYTES = 64 << 20

/** The pytest that the user started, as the engine sees it. Nothing reaches it with a secret in it. */
export class Front {
  readonly request: Promise<FrontRequest | undefined>
  /** Resolves to the status that pytest has come to by itself, or to nothing if it is gone. */
  readonly finished: Promise<number | undefined>
  /** Resolves when pytest wants nothing more to run: it has been interrupted or killed, or has finished. */
  readonly hasLeft: Promise<unknown>
  /** Set once pytest or a plugin there wants to go no further. */
  stop: Stop | undefined
  /** Called each time that pytest has had Ctrl-C or SIGTERM. */
  onInterrupt: () => void = () => {}

  readonly #socket: Duplex
  readonly #link: Link<EngineMethods, FrontMethods>
  readonly #unsent: (() => void)[] = []
  #isDropping = false

  constructor(socket: Duplex) {
    const lines = new JsonLineReader()
    let onRun: EngineMethods['run'] = () => {}
    let onFinish: EngineMethods['finish'] = () => {}
    let onInterrupt: EngineMethods['interrupt'] = () => {}
    const closed = new Promise<undefined>((resolve) => socket.on('close', () => resolve(undefined)))
    this.#socket = socket
    this.request = Promise.race([closed, new Promise<FrontRequest>((resolve) => (onRun = resolve))])
    this.finished = Promise.race([closed, new Promise<number>((resolve) => (onFinish = resolve))])
    this.hasLeft = Promise.race([this.finished, new Promise((resolve) => (onInterrupt = resolve))])
    this.#link = new Link<EngineMethods, FrontMethods>(
      (message) => socket.write(`${JSON.stringify(maskData(message))}\n`),
      {
        run: onRun,
        finish: onFinish,
        interrupt: () => {
          this.onInterrupt()
          onInterrupt(null)
        },
        stop: (stop) => void (this.stop ??= stop),
      },
    )
    // It only means that pytest is gone, which `closed` says.
    socket.on('error', () => {})
    socket.on('end', () => socket.destroy())
    socket.on('data', (chunk: Buffer) => {
      for (const message of lines.read(chunk)) this.#link.receive(message)
    })
  }

  readonly tell: Link<EngineMethods, FrontMethods>['tell'] = (method, ...parameters) =>
    this.#later(() => this.#link.tell(method, ...parameters))

  /** Works the report out only once the ranks have been given their next case. */
  tellAttempted(describe: () => FrontAttempt): void {
    this.#later(() => this.#link.tell('attempted', describe()))
  }

  /** Resolves once pytest has reported it, and has had its say on going further. */
  async ask<Name extends 'collected' | 'attempted'>(
    method: Name,
    ...parameters: Parameters<FrontMethods[Name]>
  ): Promise<void> {
    this.#flush()
    const stop = await Promise.race([this.#link.ask(method, ...parameters), this.hasLeft])
    if (isRecord(stop)) this.stop ??= stop as unknown as Stop
  }

  print(stream: Stream, text: string): void {
    const wasDropping = this.#isDropping
    this.#isDropping = this.#socket.writableLength > MOST_UNSENT_BYTES
    if (!this.#isDropping) this.tell('printed', { stream, text })
    else if (!wasDropping)
      this.tell('printed', {
        stream,
        text: '(Output is left out here, since it came faster than it could be shown.)\n',
      })
  }

  close(status: number): void {
    this.tell('finished', status)
    this.#flush()
    this.#socket.end()
  }

  #later(send: () => void): void {
    if (this.#unsent.push(send) === 1) setImmediate(() => this.#flush())
  }

  #flush(): void {
    this.#socket.cork()
    for (const send of this.#unsent.splice(0)) send()
    this.#socket.uncork()
  }
}
