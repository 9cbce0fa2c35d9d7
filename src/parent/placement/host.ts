import type { Binaries } from '../../shared/addon/binaries.ts'
import {
  KeptProcess,
  type ProcessEvents,
  type ProcessSpec,
  type RankProcess,
} from '../../shared/process/process-tree.ts'
import { makeServices, type SiteServices } from './host-services.ts'

export const LOOPBACK = '127.0.0.1'

export interface SiteFacts {
  /** For messages. Unique in its cluster. */
  name: string
  host: string
  /** Where the other nodes reach it, and through which interface. */
  address: string
  interfaceName: string
  binaries: Binaries
}

/** A node on which ranks can run: this machine, or one that an agent serves. */
export interface Site extends SiteFacts {
  readonly isRemote: boolean
  /** How long it may take to learn that it is lost. */
  readonly patienceMs: number
  /** What a process there inherits, given what one here would. */
  inherit(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv
  ask<Name extends keyof SiteServices>(
    name: Name,
    ...parameters: Parameters<SiteServices[Name]>
  ): Promise<Awaited<ReturnType<SiteServices[Name]>>>
  spawn(spec: ProcessSpec, events: ProcessEvents): RankProcess
}

export function localSite(binaries: Binaries, announce: (message: string) => void): Site {
  const services = makeServices(binaries, announce)
  return {
    name: 'this machine',
    host: '',
    address: LOOPBACK,
    interfaceName: 'lo',
    binaries,
    isRemote: false,
    patienceMs: 0,
    inherit: (env) => env,
    ask: async (name, ...parameters) =>
      (services[name] as (...values: unknown[]) => never)(...parameters),
    spawn: (spec, events) => new KeptProcess(spec, events),
  }
}
