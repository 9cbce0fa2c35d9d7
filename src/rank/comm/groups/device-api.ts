import type { DeviceCommAnswer } from '../../../shared/addon/types.ts'
import { checkBoolean, checkOptions, checkText } from '../../../shared/checks.ts'
import { parseVersion } from '../../../shared/parsers/nccl-header.ts'
import { NcclError } from '../../../shared/protocol/errors.ts'
import {
  type Capabilities,
  codeFromVersion,
  compareVersions,
} from '../../../shared/protocol/facts.ts'
import { show } from '../../../shared/text.ts'
import { BufferView } from '../buffers/buffer.ts'
import { bytesPerElement } from '../buffers/dtypes.ts'
import type { CallSite } from '../call-site.ts'
import type { DeviceComm, DeviceCommOptions, DeviceWindow } from '../types.ts'
import type { Membership } from './membership.ts'

const FIRST_WITH_WINDOWS = '2.27'
/** 2.28's structs carry no version, so nothing says which layout a library expects. */
const FIRST_WITH_VERSIONED_STRUCTS = '2.29.2'
const FIRST_WITH_USE_RUNTIME_VERSION = '2.31'
const WINDOW_ALIGNMENT = 4096n

function checkRelease({ backend }: Membership, method: string, first: string): void {
  const found =
    backend.type === 'host'
      ? 'this group is on the host backend'
      : `${backend.library} is ${backend.version}`
  if (backend.type === 'nccl' && compareVersions(backend.version, first) >= 0) return
  throw new NcclError(
    `${method} needs NCCL ${first} or later, and ${found}. Guard the test with requires({ nccl: '>=${first}' }).`,
    {
      code: 'ERR_NCCL_UNSUPPORTED',
    },
  )
}

function lacking(
  { name: group, backend }: Membership,
  name: keyof Capabilities,
  what: string,
  facts: Partial<NcclError> = {},
): NcclError {
  const observed = backend.capabilities[name]
  const hint =
    backend.sharing === 'network' && name === 'deviceApi'
      ? " With sharing: 'network' each rank poses as a node; sharing: 'p2p' has the device API."
      : ''
  return new NcclError(
    `${what}: group '${group}' has ${name}: ${observed} on NCCL ${backend.version}.${hint} Guard the test with requires({ capabilities: { ${name}: true } }).`,
    {
      ...facts,
      code: 'ERR_NCCL_CAPABILITY',
      capability: { name, observed },
    },
  )
}

export function registerWindow(
  membership: Membership,
  given: unknown,
  site: CallSite,
): Promise<DeviceWindow> {
  const x = BufferView.check('x', given)
  checkRelease(membership, 'registerWindow()', FIRST_WITH_WINDOWS)
  const allocation = BufferView.allocationOf(x)
  if (allocation.madeBy === 'cuMemAlloc')
    throw new TypeError(
      'A window needs memory from device.zeros(length, dtype, { symmetric: true }).',
    )
  // Where ncclMemAlloc falls back to cudaMalloc the user is not at fault, and NCCL gives a null window.
  const start = x.address - (allocation.madeBy === 'ncclMemAlloc' ? allocation.address : 0n)
  if (x.length === 0 || start % WINDOW_ALIGNMENT !== 0n) {
    throw new RangeError(
      `A window must hold at least one element, and start at a multiple of ${WINDOW_ALIGNMENT} bytes.`,
    )
  }

  const { communicator, context } = membership
  const owner = context.activity.owner()
  const call = membership.describe(
    { kind: 'registerWindow', count: x.length, dtype: x.dtype },
    site,
  )
  let handle = 0n
  // It fails only if the communicator has gone already, and the window with it.
  const release = (): void =>
    void context.activity
      .enqueue(async () => context.engine.releaseWindow(communicator.id, handle))
      .catch(() => {})
  allocation.dependants.add(release)
  owner.onEnd(release)
  return context.activity.enqueue(async () => {
    await membership.clear(call)
    handle = await context.communicators.use(communicator, (engine) =>
      engine.registerWindow(communicator.id, x.placeOf(), x.length * bytesPerElement(x.dtype)),
    )
    if (handle === 0n)
      throw lacking(
        membership,
        'deviceApi',
        'ncclCommWindowRegister reported success, but gave a null window',
        { call: 'ncclCommWindowRegister' },
      )
    membership.forbidReuse(owner)
    return Object.freeze({ handle })
  })
}

function checkRequest(membership: Membership, options: unknown): Required<DeviceCommOptions> {
  const given = checkOptions('createDeviceComm()', options, [
    'builtWith',
    'useRuntimeVersion',
    'gin',
  ])
  const useRuntimeVersion = checkBoolean('useRuntimeVersion', given.useRuntimeVersion ?? false)
  const gin = checkBoolean('gin', given.gin ?? false)
  const builtWith = parseVersion(
    checkText('builtWith', given.builtWith ?? membership.backend.version),
  )
  if (!builtWith)
    throw new TypeError(
      `builtWith must be an NCCL release such as '2.30.7', but is ${show(given.builtWith)}.`,
    )
  checkRelease(membership, 'createDeviceComm()', FIRST_WITH_VERSIONED_STRUCTS)
  if (useRuntimeVersion && compareVersions(builtWith, FIRST_WITH_USE_RUNTIME_VERSION) < 0) {
    throw new RangeError(
      `useRuntimeVersion exists from NCCL ${FIRST_WITH_USE_RUNTIME_VERSION}, so code built with ${builtWith} cannot set it.`,
    )
  }
  return { builtWith, useRuntimeVersion, gin }
}

function refusedPair(
  builtWith: string,
  runtime: string,
  facts: Partial<NcclError> = {},
): NcclError {
  const cure =
    compareVersions(builtWith, runtime) > 0
      ? `Run with ${builtWith} or later, or build with ${runtime}`
      : `Build with ${runtime}`
  return new NcclError(
    `NCCL ${runtime} refuses device communicators for code built with ${builtWith}. ${cure}.`,
    {
      ...facts,
      code: 'ERR_NCCL_VERSION',
      versions: { builtWith, runtime },
    },
  )
}

function explainRefusal(
  membership: Membership,
  builtWith: string,
  { result, warning }: DeviceCommAnswer,
): NcclError {
  const { version, capabilities } = membership.backend
  const facts = { call: 'ncclDevCommCreate', result, warning: warning.trim() }
  if (compareVersions(builtWith, version) > 0 || /compiled with/.test(warning))
    return refusedPair(builtWith, version, facts)
  if (capabilities.deviceApi !== true)
    return lacking(membership, 'deviceApi', 'NCCL refused a device communicator', facts)
  return new NcclError(`ncclDevCommCreate failed with result ${result}.`, facts)
}

export function createDeviceComm(
  membership: Membership,
  options: unknown,
  site: CallSite,
): Promise<DeviceComm> {
  const request = checkRequest(membership, options)
  const { builtWith, useRuntimeVersion, gin } = request
  const { communicator, context, backend } = membership
  if (compareVersions(builtWith, FIRST_WITH_VERSIONED_STRUCTS) < 0)
    throw refusedPair(builtWith, backend.version)
  // Not left to NCCL: on some releases a failed start of GIN damages the communicator.
  if (gin && backend.capabilities.gin !== true)
    throw lacking(membership, 'gin', 'A device communicator with GIN cannot be made')

  const owner = context.activity.owner()
  const call = membership.describe({ kind: 'createDeviceComm', options: show(request) }, site)
  return context.activity.enqueue(async () => {
    await membership.clear(call)
    const answer = await context.communicators.use(communicator, (engine) =>
      engine.createDeviceComm(communicator.id, codeFromVersion(builtWith), useRuntimeVersion, gin),
    )
    if (answer.isDamaged) membership.end('left in error by ncclDevCommCreate', false)
    if (answer.result !== 0) throw explainRefusal(membership, builtWith, answer)
    membership.forbidReuse(owner)
    return Object.freeze({ size: answer.written.length, bytes: answer.written })
  })
}
