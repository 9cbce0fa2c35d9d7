// A port is chosen seconds before a rank listens on it, and nobody else may take it meanwhile.

import { randomInt } from 'node:crypto'
import { once } from 'node:events'
import { createServer, type Server } from 'node:net'
import getPort from 'get-port'

/** Below those that Linux hands out by itself, as it does to each of NCCL's many listeners. */
const FIRST_PORT = 20_000
const PORT_COUNT = 8000
const MOST_TRIES = 100
/** Each takes a descriptor. Older ports are in use by then, or no longer wanted. */
const MOST_CLAIMS = 256

const claims: Server[] = []

/** Other runs see the claim, which is an abstract socket and so ends with this process. */
async function claim(port: number): Promise<boolean> {
  const server = createServer((socket) => socket.destroy()).unref()
  try {
    await once(server.listen(`\0vitest-nccl-port-${port}`), 'listening')
  } catch {
    return false
  }
  if (claims.push(server) > MOST_CLAIMS) claims.shift()?.close()
  return true
}

async function choosePort(host: string): Promise<number> {
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    const port = FIRST_PORT + randomInt(PORT_COUNT)
    if ((await claim(port)) && (await getPort({ host, port })) === port) return port
  }
  return getPort({ host })
}

export async function freePorts(count: number, host: string): Promise<number[]> {
  const ports: number[] = []
  while (ports.length < count) ports.push(await choosePort(host))
  return ports
}
