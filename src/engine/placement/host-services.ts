import { createHash } from 'node:crypto'
import { readFileSync, statfsSync } from 'node:fs'
import type { Binaries } from '../../shared/addon/binaries.ts'
import { describeGpus, findGpus } from '../../shared/machine/gpus.ts'
import { findCopies, findLibraryFile } from '../../shared/machine/library.ts'
import { queryRas } from '../../shared/machine/ras.ts'
import { type QuerySetting, runQuery } from '../../shared/machine/run-query.ts'
import { symbolize } from '../../shared/machine/symbols.ts'
import type { GpuInventory } from '../../shared/machine/tasks.ts'
import { findSuspiciousVariables } from '../../shared/machine/variables.ts'
import type { DeviceFacts } from '../../shared/protocol/facts.ts'
import { type Claim, GpuLease } from './lease.ts'
import { freePorts } from './ports.ts'

export type PlainSetting = Omit<QuerySetting, 'signal'>
export type HostClaim = Omit<Claim, 'addonPath' | 'announce'>

/** All that the parent asks of a node, apart from running ranks. Only plain data goes in or out. */
export interface HostServices {
  findGpus(setting: PlainSetting): Promise<GpuInventory>
  describeGpus(setting: PlainSetting): Promise<DeviceFacts[]>
  runQuery(
    name: Parameters<typeof runQuery>[0],
    input: unknown,
    setting: PlainSetting,
  ): Promise<unknown>
  cancelQueries(): void
  freePorts(count: number, address: string): Promise<number[]>
  acquireLease(id: string, claim: HostClaim): Promise<string[]>
  isLeaseWanted(id: string): boolean
  releaseLease(id: string): void
  /** Nothing, if it cannot be read. */
  digestOf(path: string): string | undefined
  freeSharedBytes(): number
  queryRas: typeof queryRas
  symbolize: typeof symbolize
  findCopies: typeof findCopies
  findLibraryFile: typeof findLibraryFile
  findSuspiciousVariables: typeof findSuspiciousVariables
}

export function digestOf(path: string): string | undefined {
  try {
    return createHash('sha256').update(readFileSync(path)).digest('hex')
  } catch {
    return undefined
  }
}

/** The services of the machine that this runs on. */
export function makeServices(
  { addon: addonPath }: Binaries,
  announce: (message: string) => void,
): HostServices {
  const leases = new Map<string, GpuLease>()
  let queries = new AbortController()
  return {
    findGpus: (setting) => findGpus(addonPath, setting),
    describeGpus: (setting) => describeGpus(addonPath, setting),
    runQuery: (name, input, setting) =>
      runQuery(name, input as never, { ...setting, signal: queries.signal }),
    cancelQueries: () => {
      queries.abort()
      queries = new AbortController()
    },
    freePorts,
    acquireLease: (id, claim) => {
      const lease = new GpuLease()
      leases.set(id, lease)
      return lease.acquire({ ...claim, addonPath, announce })
    },
    isLeaseWanted: (id) => leases.get(id)?.isWantedElsewhere() ?? false,
    releaseLease: (id) => {
      leases.get(id)?.release()
      leases.delete(id)
    },
    digestOf,
    freeSharedBytes: () => {
      const { bavail, bsize } = statfsSync('/dev/shm')
      return bavail * bsize
    },
    queryRas,
    symbolize,
    findCopies,
    findLibraryFile,
    findSuspiciousVariables,
  }
}
