import { join } from 'node:path'
import type { Host } from '../../../engine/placement/host.ts'
import { gpuOfRank } from '../../../engine/placement/slots.ts'
import { WorldLease } from '../../../engine/placement/world-lease.ts'
import type { WorldPlan } from '../../../engine/world/world-plan.ts'
import { describeCommunicator } from '../../../shared/machine/communicator-info.ts'
import { GrowingFile } from '../../../shared/process/growing-file.ts'
import { TemporaryFolder } from '../../../shared/process/temporary-folder.ts'
import type { LibraryFacts } from '../../../shared/protocol/facts.ts'
import { messageOf, plural } from '../../../shared/text.ts'
import type { Finding } from './finding.ts'
import { query } from './target.ts'

type Libraries = ReadonlyMap<Host, LibraryFacts | undefined>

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
  const temporary = new TemporaryFolder('vitest-nccl-doctor-')
  const folder = temporary.under(plan.sharedFolder)
  const log = new GrowingFile(join(folder, '0.log'))
  try {
    const [facts] = await Promise.all(
      plan.slots.slice(0, size).map(({ host }, rank) => {
        const env = {
          ...plan.environments[rank]?.env,
          NCCL_DEBUG: 'INFO',
          NCCL_DEBUG_SUBSYS: 'INIT',
          NCCL_DEBUG_FILE: join(folder, `${rank}.log`),
        }
        const gpus = leased[plan.machines.findIndex(({ ranks }) => ranks.includes(rank))]
        const input = {
          addonPath: host.binaries.addon,
          backend: plan.backend,
          library: libraries.get(host)?.path ?? '',
          gpu: gpus?.[gpuOfRank(plan.machines, rank)?.ordinal ?? 0] ?? '',
          address: host.isRemote ? host.address : undefined,
          rank,
          size,
          folder,
        }
        return query({ host, env, timeoutMs }, 'allReduce', input).catch((error: unknown) => {
          throw new Error(
            `on rank ${rank}${host.isRemote ? ` (${host.name})` : ''}, ${messageOf(error)}`,
          )
        })
      }),
    )
    if (!facts) return []
    const info = describeCommunicator(facts, log.readNew())
    const { type, transports, capabilities } = info
    const sharing =
      size > 1 && plan.machines[0] ? `, sharing: ${plan.machines[0].assignment.sharing}` : ''
    const flags = Object.entries(capabilities).map(([name, value]) => `${name}: ${value}`)
    return [
      {
        check,
        state: 'ok',
        text: `right sums on ${type === 'nccl' ? 'NCCL' : 'the host backend, not NCCL'}${transports.length > 0 ? `, via ${transports.join(', ')}` : ''}${sharing}`,
        facts: info,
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
    for (const host of libraries.keys()) await host.ask('cancelQueries').catch(() => {})
    log.close()
    temporary.remove()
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
