import { connect } from 'node:net'

/** How long RAS waits for a silent rank, and then how long we wait for RAS. */
const PEER_TIMEOUT_S = 1
const REPLY_TIMEOUT_MS = 3500
const LONGEST_REPLY = 1 << 20

/** The status text of NCCL's RAS on a loopback port, or nothing if it does not answer. */
export function queryRas(port: number, timeoutMs = REPLY_TIMEOUT_MS): Promise<string | undefined> {
  const commands = ['CLIENT PROTOCOL 2', `TIMEOUT ${PEER_TIMEOUT_S}`, 'VERBOSE STATUS']
  return new Promise((resolve) => {
    let reply = ''
    const socket = connect({
      host: '127.0.0.1',
      port,
      signal: AbortSignal.timeout(timeoutMs),
    })
    // Each command but the last has a one-line answer, which must be read before the next is sent.
    const sendNext = (): void => {
      reply = ''
      socket.write(`${commands.shift()}\n`)
    }
    socket.setEncoding('utf8').on('connect', sendNext)
    socket.on('data', (text: string) => {
      reply += text
      if (commands.length > 0 && reply.includes('\n')) sendNext()
      if (reply.length > LONGEST_REPLY) socket.destroy()
    })
    socket.on('error', () => {})
    socket.on('close', () => resolve(commands.length === 0 && reply ? reply : undefined))
  })
}
