import { mkdtempSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { describeCommunicator } from '../../shared/probes/communicator-info.ts'
import { placeOf } from '../../parent/placement/slots.ts'
import type { Site } from '../../parent/placement/host.ts'
import { WorldLease } from '../../parent/placement/world-lease.ts'
import type { LibraryFacts } from '../../shared/protocol/facts.ts'
import { GrowingFile } from '../../shared/process/growing-file.ts'
import { messageOf, plural } from '../../shared/text.ts'
import type { WorldPlan } from '../../parent/world/world-plan.ts'
import { probe } from './target.ts'
import type { Finding } from './finding.ts'

type Libraries = ReadonlyMap<Site, LibraryFacts | undefined>

const REMEDY =
  "Try another library with --library, the other --sharing mode, or NCCL_P2P_DISABLE=1. A test's run keeps NCCL's whole log under outputDir."

/** `leased` has each machine's GPUs. */
async function tryAllReduce(
  plan: WorldPlan,
  leased: string[][],
  size: number,
  libraries: Libraries,
  timeoutMs: number,
): Promise<Finding[]> {
  const subject = size === 1 ? 'a single-rank group' : plural(size, 'rank')
  const check = `All-reduce on ${subject}`
  const folder = mkdtempSync(join(plan.sharedFolder, 'vitest-nccl-doctor-'))
  const log = new GrowingFile(join(folder, '0.log'))
  try {
    const [facts] = await Promise.all(
      plan.seats.slice(0, size).map(({ site }, rank) => {
        const env = {
          ...plan.environments[rank]?.env,
          NCCL_DEBUG: 'INFO',
          NCCL_DEBUG_SUBSYS: 'INIT',
          NCCL_DEBUG_FILE: join(folder, `${rank}.log`),
        }
        const gpus = leased[plan.machines.findIndex(({ ranks }) => ranks.includes(rank))]
        const input = {
          addonPath: site.binaries.addon,
          backend: plan.backend,
          library: libraries.get(site)?.path ?? '',
          gpu: gpus?.[placeOf(plan.machines, rank)?.ordinal ?? 0] ?? '',
          address: site.isRemote ? site.address : undefined,
          rank,
          size,
          folder,
        }
        return probe({ site, env, timeoutMs }, 'allReduce', input).catch((error: unknown) => {
          throw new Error(
            `on rank ${rank}${site.isRemote ? ` (${site.name})` : ''}, ${messageOf(error)}`,
          )
        })
      }),
    )
    if (!facts) return []
    const sighting = describeCommunicator(facts, log.readNew())
    const { type, transports, capabilities } = sighting
    const sharing =
      size > 1 && plan.machines[0] ? `, sharing: ${plan.machines[0].placement.sharing}` : ''
    const flags = Object.entries(capabilities).map(([name, value]) => `${name}: ${value}`)
    return [
      {
        check,
        state: 'ok',
        text: `right sums on ${type === 'nccl' ? 'NCCL' : 'the host backend, not NCCL'}${transports.length > 0 ? `, via ${transports.join(', ')}` : ''}${sharing}`,
        facts: sighting,
      },
      {
        check: `Capabilities of ${subject}`,
        state: 'info',
        text: flags.join(', '),
        facts: capabilities,
      },
    ]
  } catch (error) {
    return [{ check, state: 'problem', text: messageOf(error), remedy: REMEDY }]
  } finally {
    // The other ranks would wait for the one that failed.
    for (const site of libraries.keys()) await site.ask('cancelProbes').catch(() => {})
    log.close()
    rmSync(folder, { recursive: true, force: true })
  }
}

export async function* checkAllReduces(
  plan: WorldPlan,
  libraries: Libraries,
  timeoutMs: number,
): AsyncGenerator<Finding> {
  const lease = new WorldLease()
  try {
    const leased = await lease.acquire(plan.machines, plan.purpose)
    for (const size of new Set([plan.size, 1]))
      yield* await tryAllReduce(plan, leased, size, libraries, timeoutMs)
  } catch (error) {
    yield { check: 'GPU lease', state: 'problem', text: messageOf(error) }
  } finally {
    lease.release()
  }
}
