import type { TLSSocket } from 'node:tls'
import { encodeFrame, FrameReader } from '../../shared/protocol/frames.ts'
import { messageOf } from '../../shared/text.ts'

const BEATS_PER_TIMEOUT = 5
const BEAT = encodeFrame(null)

export type LossCode = 'silent' | 'closed' | 'unreadable'

export interface ChannelEvents {
  onMessage(message: unknown): void
  /** Called once. `reason` is a clause, such as "its link was silent for 15000ms". */
  onLost(reason: string, code: LossCode): void
}

/** Messages over a link that has proved the secret. Both ends send beats, so silence means loss. */
export class Channel {
  readonly #socket: TLSSocket
  readonly #events: ChannelEvents
  readonly #timer: NodeJS.Timeout
  #silentBeats = 0
  #isOpen = true
  #isCorked = false

  constructor(socket: TLSSocket, timeoutMs: number, events: ChannelEvents) {
    const frames = new FrameReader()
    this.#socket = socket
    this.#events = events
    socket.setNoDelay(true)
    socket.on('data', (chunk: Buffer) => {
      this.#silentBeats = 0
      try {
        for (const message of frames.read(chunk))
          if (message !== null && this.#isOpen) events.onMessage(message)
      } catch (error) {
        this.#markLost('unreadable', `what it sent could not be read (${messageOf(error)})`)
      }
    })
    socket.on('error', () => {}).on('close', () => this.#markLost('closed', 'its link closed'))
    // Beats are counted and not timed, so a stall of this process is not blamed on the other.
    this.#timer = setInterval(() => {
      if (++this.#silentBeats > BEATS_PER_TIMEOUT)
        this.#markLost('silent', `its link was silent for ${timeoutMs}ms`)
      else socket.write(BEAT)
    }, timeoutMs / BEATS_PER_TIMEOUT)
  }

  get unsentBytes(): number {
    return this.#socket.writableLength
  }

  post(message: unknown): void {
    if (!this.#isOpen) return
    // The answers to a node's ranks leave together, in one record and one packet.
    if (!this.#isCorked) {
      this.#isCorked = true
      this.#socket.cork()
      process.nextTick(() => {
        this.#isCorked = false
        this.#socket.uncork()
      })
    }
    this.#socket.write(encodeFrame(message))
  }

  /** Sends what is left, if the link allows, and holds no process open. */
  close(): void {
    this.#isOpen = false
    clearInterval(this.#timer)
    this.#socket.end().unref()
  }

  #markLost(code: LossCode, reason: string): void {
    if (!this.#isOpen) return
    this.close()
    this.#socket.destroy()
    this.#events.onLost(reason, code)
  }
}
