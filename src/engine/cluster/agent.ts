import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { hostname } from 'node:os'
import { dirname, join } from 'node:path'
import { connect, type TLSSocket } from 'node:tls'
import { ensureBinaries } from '../../shared/addon/ensure.ts'
import type { ProcessSpec, RankProcess } from '../../shared/process/process-tree.ts'
import { Link } from '../../shared/protocol/link.ts'
import { messageOf } from '../../shared/text.ts'
import { makeServices } from '../placement/host-services.ts'
import { localHost } from '../placement/host.ts'
import { interfaceOf } from './addresses.ts'
import { Channel } from './channel.ts'
import {
  type AgentMethods,
  BUILDING_FILE,
  type Hello,
  type ParentMethodsForAgent,
  type Ticket,
  TLS,
} from './protocol.ts'

/** Past this, ranks that flood their output wait for the link. */
const MOST_UNSENT_BYTES = 8 << 20
/** Open MPI's, MPICH's and Slurm's. Under `mpirun` in an allocation the last is there too, and is not ours. */
const NUMBERINGS = [
  ['OMPI_COMM_WORLD_RANK', 'OMPI_COMM_WORLD_SIZE'],
  ['PMI_RANK', 'PMI_SIZE'],
  ['SLURM_PROCID', 'SLURM_STEP_NUM_TASKS'],
] as const

function readTicket(path: string): Ticket {
  try {
    const ticket = JSON.parse(readFileSync(path, 'utf8')) as Ticket
    process.chdir(ticket.cwd)
    return ticket
  } catch (error) {
    throw new Error(
      `Node ${hostname()} cannot see the run's files: ${messageOf(error)}. The nodes must share the project's folder and its outputDir, under the same paths.`,
      { cause: error },
    )
  }
}

async function dial({ address, port, secret, linkTimeoutMs }: Ticket): Promise<TLSSocket> {
  const socket = connect({
    ...TLS,
    host: address,
    port,
    pskCallback: () => ({ identity: 'agent', psk: Buffer.from(secret, 'hex') }),
    // There is no certificate. Knowing the secret is the parent's proof.
    checkServerIdentity: () => undefined,
  })
  try {
    await once(socket, 'secureConnect', { signal: AbortSignal.timeout(linkTimeoutMs) })
    return socket
  } catch (error) {
    socket.destroy()
    const reason =
      (error as Error).name === 'AbortError' ? `no answer in ${linkTimeoutMs}ms` : messageOf(error)
    throw new Error(
      `Node ${hostname()} cannot reach the parent at ${address}, port ${port}: ${reason}. Give cluster an address that it can reach, or set VITEST_NCCL_CLUSTER_ADDRESS.`,
      { cause: error },
    )
  }
}

function introduce(address: string, binaries: Hello['binaries']): Hello {
  const { env } = process
  const [index, total] =
    NUMBERINGS.find(([own]) => env[own])?.map((name) =>
      env[name] ? Number(env[name]) : undefined,
    ) ?? []
  const alias = env.OMPI_COMM_WORLD_RANK ? undefined : env.SLURMD_NODENAME
  return {
    hostname: hostname(),
    address,
    interfaceName: interfaceOf(address),
    binaries,
    index,
    total,
    alias,
    env: { ...env },
  }
}

/** Runs this node's ranks for the parent. Resolves, once they are all gone, to why it was lost, if it was. */
export async function serveAsAgent(ticketFile: string): Promise<string | undefined> {
  const ticket = readTicket(ticketFile)
  const binaries = await ensureBinaries((message) => {
    writeFileSync(join(dirname(ticketFile), BUILDING_FILE), '')
    console.error(message)
  })
  const socket = await dial(ticket)
  const here = localHost(binaries, () => {})
  const processes = new Map<number, RankProcess>()
  socket.on('drain', () => processes.forEach((tree) => tree.holdOutput?.(false)))

  const whyLost = await new Promise<string | undefined>((resolve) => {
    const channel = new Channel(socket, ticket.linkTimeoutMs, {
      onMessage: (message) => link.receive(message),
      onLost: resolve,
    })
    const spawn = (id: number, spec: ProcessSpec | 'follower'): void => {
      const tree: RankProcess = here.spawn(spec, {
        onMessage: (message) => link.tell('message', id, message),
        onLines: (stream, text) => {
          link.tell('lines', id, stream, text)
          if (channel.unsentBytes > MOST_UNSENT_BYTES) tree.holdOutput?.(true)
        },
      })
      processes.set(id, tree)
      void tree.ended.then((ending) => {
        processes.delete(id)
        link.tell('ended', id, { ending, lastOutput: tree.lastOutput, crashTrace: tree.crashTrace })
      })
    }
    const link: Link<AgentMethods, ParentMethodsForAgent> = new Link<
      AgentMethods,
      ParentMethodsForAgent
    >((message) => channel.post(message), {
      ...makeServices(binaries, (message) => link.tell('announce', message)),
      spawn,
      send: (id, message) => processes.get(id)?.send(message),
      drainOutput: async (id) => processes.get(id)?.drainOutput(),
      kill: (id) => processes.get(id)?.kill(),
      leave: () => {
        channel.close()
        resolve(undefined)
      },
    })
    link.tell('hello', introduce(socket.localAddress ?? '', binaries))
  })
  await Promise.all(
    Array.from(processes.values(), (tree) => {
      tree.holdOutput?.(false)
      tree.kill()
      return tree.ended
    }),
  )
  return whyLost
}
