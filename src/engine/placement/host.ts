import type { Binaries } from '../../shared/addon/binaries.ts'
import { Follower } from '../../shared/following/follower.ts'
import {
  type ProcessEvents,
  type ProcessSpec,
  ProcessTree,
  type RankProcess,
} from '../../shared/process/process-tree.ts'
import { type HostServices, makeServices } from './host-services.ts'

export const LOOPBACK = '127.0.0.1'

export interface HostFacts {
  /** For messages. Unique in its cluster. */
  name: string
  hostname: string
  /** Where the other nodes reach it, and through which interface. */
  address: string
  interfaceName: string
  binaries: Binaries
}

/** A node on which ranks can run: this machine, or one that an agent serves. */
export interface Host extends HostFacts {
  readonly isRemote: boolean
  /** How long it may take to learn that it is lost. */
  readonly patienceMs: number
  /** What a process there inherits, given what one here would. */
  inherit(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv
  ask<Name extends keyof HostServices>(
    name: Name,
    ...parameters: Parameters<HostServices[Name]>
  ): Promise<Awaited<ReturnType<HostServices[Name]>>>
  spawn(spec: ProcessSpec | 'follower', events: ProcessEvents): RankProcess
}

export function localHost(binaries: Binaries, announce: (message: string) => void): Host {
  const services = makeServices(binaries, announce)
  return {
    name: 'this machine',
    hostname: '',
    address: LOOPBACK,
    interfaceName: 'lo',
    binaries,
    isRemote: false,
    patienceMs: 0,
    inherit: (env) => env,
    ask: async (name, ...parameters) =>
      (services[name] as (...values: unknown[]) => never)(...parameters),
    spawn: (spec, events) =>
      spec === 'follower' ? new Follower(binaries, events) : new ProcessTree(spec, events),
  }
}
