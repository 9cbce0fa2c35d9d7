// The checks of one node.

import type { WorldPlan } from '../../../engine/world/world-plan.ts'
import { findStrayVariables } from '../../../shared/options/resolve.ts'
import type { DeviceFacts, LibraryFacts } from '../../../shared/protocol/facts.ts'
import { messageOf } from '../../../shared/text.ts'
import { judgeBuild } from './build-compatibility.ts'
import type { Finding } from './finding.ts'
import { query, type QueryTarget } from './target.ts'

/** Docker's default is 64 MiB, which NCCL's shared-memory transport outgrows. */
const ENOUGH_SHARED_MEMORY_MIB = 512

function describeGpu(gpu: DeviceFacts): Finding {
  const {
    ordinal,
    name,
    uuid,
    computeCapability,
    memoryBytes,
    driverVersion,
    cudaVersion,
    fabric,
  } = gpu
  const text = `${name}, ${Math.round(memoryBytes / 2 ** 30)} GiB, compute capability ${computeCapability}, ${uuid}${gpu.cardUuid ? `, a part of ${gpu.cardUuid}` : ''}${gpu.isExclusive ? ', EXCLUSIVE_PROCESS' : ''}\ndriver ${driverVersion}, CUDA ${cudaVersion}, fabric (MNNVL) ${fabric?.state}`
  return { check: `GPU ${ordinal}`, state: 'ok', text, facts: gpu }
}

async function checkGpus(plan: WorldPlan, target: QueryTarget): Promise<Finding[]> {
  const [problem, ...cure] = (plan.obstacle ?? plan.exclusion)?.split('\n') ?? []
  if (problem)
    return [{ check: 'GPUs', state: 'problem', text: problem, remedy: cure.join(' ') || undefined }]
  if (plan.backend === 'host')
    return [
      {
        check: 'GPUs',
        state: 'info',
        text: `not used: ${plan.fallbackReason ?? 'the host backend was asked for'}`,
      },
    ]
  try {
    return (await query(target, 'describeGpus', { addonPath: target.host.binaries.addon })).map(
      describeGpu,
    )
  } catch (error) {
    return [
      {
        check: 'GPUs',
        state: 'problem',
        text: `NVML was asked about them, and ${messageOf(error)}`,
        remedy: 'See whether nvidia-smi works, and look in dmesg.',
      },
    ]
  }
}

/** Each copy is loaded in a process of its own. */
async function checkLibraries(
  explicit: string | undefined,
  isNeeded: boolean,
  target: QueryTarget,
): Promise<{ findings: Finding[]; chosen?: LibraryFacts }> {
  const load = (library: string | undefined): Promise<LibraryFacts | string> =>
    query(target, 'inspectLibrary', { addonPath: target.host.binaries.addon, library }).catch(
      messageOf,
    )
  const chosen = await load(explicit)
  const remedy = 'Reinstall it, or choose another with --library and the library option.'
  const findings: Finding[] = [
    typeof chosen === 'string'
      ? {
          check: 'NCCL',
          state: isNeeded ? 'problem' : 'info',
          ...(chosen.includes('\n')
            ? { text: chosen }
            : {
                text: `${explicit ?? 'the library that the search finds'} was loaded, and ${chosen}`,
                remedy,
              }),
        }
      : { check: 'NCCL', state: 'ok', text: `${chosen.version}, ${chosen.path}`, facts: chosen },
  ]
  for (const path of typeof chosen === 'string'
    ? await target.host.ask('findCopies', explicit, target.env)
    : chosen.passedOver) {
    const copy = await load(path)
    const text =
      typeof copy === 'string'
        ? `${path} is not usable: ${copy.split('\n')[1]?.trim() ?? copy}`
        : `${copy.version}, ${path}`
    findings.push({ check: 'Other copy', state: 'info', text })
  }
  return { findings, chosen: typeof chosen === 'string' ? undefined : chosen }
}

/** Only ranks that NCCL sees on one node use it, so it is never a problem by itself. */
async function checkSharedMemory({ machines }: WorldPlan, { host }: QueryTarget): Promise<Finding> {
  const check = 'Shared memory'
  const mayBeUsed = machines.some(
    ({ assignment, ranks }) => assignment.sharing !== 'network' && ranks.length > 1,
  )
  const remedy =
    'Give the container more, as with docker run --shm-size=1g, or set NCCL_SHM_DISABLE=1.'
  try {
    const freeMib = Math.floor((await host.ask('freeSharedBytes')) / 2 ** 20)
    const isShort = mayBeUsed && freeMib < ENOUGH_SHARED_MEMORY_MIB
    return {
      check,
      state: isShort ? 'warning' : 'ok',
      text: `${freeMib} MiB free in /dev/shm`,
      facts: { freeMib },
      ...(isShort && { remedy }),
    }
  } catch (error) {
    return { check, state: mayBeUsed ? 'warning' : 'info', text: messageOf(error), remedy }
  }
}

async function checkVariables(
  library: LibraryFacts | undefined,
  { host, env }: QueryTarget,
): Promise<Finding[]> {
  const warnings = [
    ...findStrayVariables(env),
    ...(library ? await host.ask('findSuspiciousVariables', env, library) : []),
  ]
  if (warnings.length > 0)
    return warnings.map((text) => ({ check: 'Variables', state: 'warning', text }))
  return [
    library
      ? { check: 'Variables', state: 'ok', text: 'none is suspicious' }
      : { check: 'Variables', state: 'info', text: 'not checked, for lack of a library' },
  ]
}

function checkBuild(builtWith: string, library: LibraryFacts | undefined): Finding[] {
  if (!library)
    return [
      {
        check: `Built with ${builtWith}`,
        state: 'problem',
        text: 'no library loaded, so there is nothing to judge it against',
      },
    ]
  const { precompiled, runTime } = judgeBuild(builtWith, library.version)
  const pair = `Built with ${builtWith}, run with ${library.version}`
  return [
    { check: `${pair}, precompiled kernels`, ...precompiled },
    { check: `${pair}, run-time kernels`, ...runTime },
  ]
}

/** Also gives the library that ranks there would load, if one loads. */
export async function examineNode(
  plan: WorldPlan,
  target: QueryTarget,
  builtWith: string | undefined,
): Promise<{ findings: Finding[]; chosen?: LibraryFacts }> {
  const gpus = await checkGpus(plan, target)
  const { findings, chosen } = await checkLibraries(plan.library, plan.backend === 'nccl', target)
  const all = [
    ...gpus,
    ...findings,
    await checkSharedMemory(plan, target),
    ...(await checkVariables(chosen, target)),
    ...(builtWith ? checkBuild(builtWith, chosen) : []),
  ]
  const { isRemote, name } = target.host
  return {
    chosen,
    findings: all.map((finding) =>
      isRemote ? { ...finding, check: `${finding.check} on ${name}` } : finding,
    ),
  }
}
