// What the parent and a node's agent say to each other, and how they prove who they are.

import type { ProcessSpec, Stream } from '../../shared/process/process-tree.ts'
import type { Ending } from '../../shared/protocol/programs.ts'
import type { HostServices } from '../placement/host-services.ts'
import type { HostFacts } from '../placement/host.ts'

/** With this cipher alone, neither side can be satisfied by a certificate in place of the secret. */
export const TLS = {
  ciphers: 'ECDHE-PSK-CHACHA20-POLY1305',
  minVersion: 'TLSv1.2',
  maxVersion: 'TLSv1.2',
} as const

/** A file in the shared folder that only its owner can read. Its path is the agent's one argument. */
export interface Ticket {
  address: string
  port: number
  /** In hex. */
  secret: string
  cwd: string
  linkTimeoutMs: number
}

/** An agent leaves this file beside the ticket if it must build the addon before it can arrive. */
export const BUILDING_FILE = 'building'

export interface Hello extends Omit<HostFacts, 'name'> {
  /** The launcher's number for this agent, and how many it started, if it says. */
  index: number | undefined
  total: number | undefined
  /** The scheduler's name for the node, which may not be its host's. */
  alias: string | undefined
  env: NodeJS.ProcessEnv
}

export interface ProcessResult {
  ending: Ending
  lastOutput: string[]
  crashTrace: string
}

export interface AgentMethods extends HostServices {
  spawn(id: number, spec: ProcessSpec | 'follower'): void
  send(id: number, message: unknown): void
  drainOutput(id: number): Promise<void>
  kill(id: number): void
  /** The run is over. */
  leave(): void
}

export interface ParentMethodsForAgent {
  hello(hello: Hello): void
  message(id: number, message: unknown): void
  lines(id: number, stream: Stream, text: string): void
  ended(id: number, result: ProcessResult): void
  announce(message: string): void
}
