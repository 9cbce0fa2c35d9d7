import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import type { AddressInfo, Socket } from 'node:net'
import { createServer, type Server, type TLSSocket } from 'node:tls'
import { TLS } from './protocol.ts'

const HANDSHAKE_TIMEOUT_MS = 10_000

/** Lets in those who know a secret made for this run. Anyone else is told nothing, and dropped. */
export class Gate {
  readonly secret = randomBytes(32)

  readonly #server: Server
  readonly #strangers = new Map<string, Socket>()

  constructor(onAdmitted: (socket: TLSSocket) => void) {
    const keyOf = ({ remoteAddress, remotePort }: Socket): string =>
      `${remoteAddress} ${remotePort}`
    this.#server = createServer({
      ...TLS,
      handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
      pskCallback: () => this.secret,
    })
    this.#server.on('connection', (socket: Socket) => {
      const key = keyOf(socket)
      this.#strangers.set(key, socket)
      socket.on('close', () => this.#strangers.delete(key))
    })
    this.#server.on('tlsClientError', (_, socket) => socket.destroy())
    this.#server.on('secureConnection', (socket) => {
      this.#strangers.delete(keyOf(socket))
      onAdmitted(socket)
    })
  }

  /** Resolves to the port. */
  async open(address: string): Promise<number> {
    await once(this.#server.listen(0, address), 'listening')
    // Running out of descriptors under a flood of strangers must not end the run.
    this.#server.on('error', () => {})
    return (this.#server.address() as AddressInfo).port
  }

  close(): void {
    this.#server.close()
    for (const socket of this.#strangers.values()) socket.destroy()
  }
}
