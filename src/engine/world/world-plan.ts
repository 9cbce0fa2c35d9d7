import { randomUUID } from 'node:crypto'
import { tmpdir } from 'node:os'
import { defaultStartTimeout } from '../../shared/options/resolve.ts'
import type { Per, Settings, WorldSize } from '../../shared/options/types.ts'
import type { DeviceFacts, WorldFacts } from '../../shared/protocol/facts.ts'
import { BY_BUS, type DebuggerPlace } from '../../shared/protocol/programs.ts'
import { readSchedule } from '../../shared/protocol/schedule.ts'
import {
  findPorts,
  givenVariables,
  type RankEnvironment,
  rankEnvironments,
  userEnvironment,
} from '../placement/environment.ts'
import type { PlainSetting } from '../placement/host-services.ts'
import type { Host } from '../placement/host.ts'
import { choosePlacement, type GpuSurvey, type Placement } from '../placement/placement.ts'
import { DRAWN_SEED } from './hash-seeds.ts'

/** The list of GPUs is cached for the whole run, so a short `startTimeout` must not cut the query off. */
const SHORTEST_QUERY_TIMEOUT_MS = 10_000

/** What the pool knows of the ranks that it wants. */
export interface WorldRequest {
  settings: Settings
  hosts: Host[]
  /** For temporary files that every node must see. The system's folder serves one machine. */
  sharedFolder: string | undefined
  inheritedEnv: NodeJS.ProcessEnv
  /** The ranks run a user's program or pytest: on every rank, or once. */
  per?: Per | undefined
  /** A new folder for these ranks' logs, if they are to be kept. */
  makeLogFolder(): string | undefined
  /** Listing tests takes no GPU, and one process unless an import may wait for its peers. */
  isListing: boolean
  /** Someone may be sitting at a breakpoint. */
  isDebugging: boolean
  /** What the GPUs are for, as other runs will be told. */
  purpose: string
  /** The name of Vitest's project. */
  project?: string
}

export interface StartedRank {
  host: Host
  env: NodeJS.ProcessEnv
  wrap: string[]
  debugger: DebuggerPlace
}

export interface WorldPlan extends Placement {
  size: number
  purpose: string
  project: string
  /** One of the GPUs in sight admits only one process. */
  hasExclusiveGpu: boolean
  /** With the driver's and the fabric's facts, for a world whose ranks open no GPU themselves. */
  describeGpus(): Promise<DeviceFacts[]>
  /** All of that node's, with the ordinals that they have when nothing hides any. */
  listGpusByBus(host: Host): Promise<DeviceFacts[]>
  library: string | undefined
  /** Some rank runs under `wrap` or a debugger. */
  isWrapped: boolean
  /** For each rank, the names in the user's `env`. */
  userVariables: string[][]
  logFolder: string | undefined
  sharedFolder: string
  checkCalls: boolean
  virtualGpus: boolean | undefined
  seed: number
  /** The option `races` is on, so a test may be given a schedule. */
  mayDelay: boolean
  sanitizes: boolean
  startTimeoutMs: number
  isDebugging: boolean
  environments: RankEnvironment[]
  /** The ranks that the pool starts. One that runs once stands for all. */
  started: StartedRank[]
}

/** For ranks on this process's own variables, with no folder for their logs. */
export function bareRequest(settings: Settings, hosts: Host[], purpose: string): WorldRequest {
  return {
    settings,
    hosts,
    purpose,
    sharedFolder: undefined,
    inheritedEnv: process.env,
    isListing: false,
    isDebugging: false,
    makeLogFolder: () => undefined,
  }
}

export function querySettingFor(
  { settings, inheritedEnv }: Pick<WorldRequest, 'settings' | 'inheritedEnv'>,
  host: Host,
): PlainSetting {
  return {
    env: userEnvironment(host.inherit(inheritedEnv), settings, 0),
    timeoutMs: Math.max(settings.startTimeout ?? defaultStartTimeout(1), SHORTEST_QUERY_TIMEOUT_MS),
  }
}

async function survey(request: WorldRequest, host: Host): Promise<GpuSurvey> {
  const setting = querySettingFor(request, host)
  return {
    ...(await host.ask('findGpus', setting)),
    host,
    filter: setting.env.CUDA_VISIBLE_DEVICES,
  }
}

function describeDebugging(
  { settings, isListing, per }: WorldRequest,
  { isRemote }: Host,
  rank: number,
): Pick<StartedRank, 'wrap' | 'debugger'> {
  // One that runs once stands for all the ranks that it starts.
  const debugRank = per === 'node' && settings.debugRank !== undefined ? 0 : settings.debugRank
  const hasTerminal = !isListing && !isRemote && debugRank === rank
  return {
    wrap: !isListing && (debugRank ?? rank) === rank ? settings.wrap(rank) : [],
    debugger: hasTerminal ? 'here' : debugRank === undefined ? null : 'elsewhere',
  }
}

function checkChoices({ settings }: WorldRequest, { slots, machines }: Placement): void {
  if ((settings.debugRank ?? 0) >= slots.length) {
    throw new RangeError(
      `debugRank is ${settings.debugRank}, but this file's ranks are numbered 0 to ${slots.length - 1}.`,
    )
  }
  if (!settings.checkCalls && (settings.sanitize || settings.races !== 0)) {
    throw new TypeError(
      `${settings.sanitize ? 'sanitize' : 'races'} needs the calls to be watched, and checkCalls is off. Leave checkCalls on.`,
    )
  }
  const late = readSchedule(`${settings.races}`)?.ranks.at(-1) ?? 0
  if (late >= slots.length) {
    throw new RangeError(
      `The schedule in races delays rank ${late}, but this file's ranks are numbered 0 to ${slots.length - 1}.`,
    )
  }
  const filters = new Set(slots.map((_, rank) => settings.env(rank).CUDA_VISIBLE_DEVICES))
  if (machines.length > 0 && filters.size > 1) {
    throw new TypeError(
      'env gives the ranks different values of CUDA_VISIBLE_DEVICES. Give all the same set: the pool places each rank on a GPU from it.',
    )
  }
}

/** Decides how many ranks run, on what, and with which commands and variables. */
export async function planWorld(request: WorldRequest, wanted: WorldSize): Promise<WorldPlan> {
  const { settings, inheritedEnv, isListing } = request
  const runsOnce = request.per === 'node'
  const hosts = runsOnce ? request.hosts.slice(0, 1) : request.hosts
  const needsGpus = settings.backend !== 'host' && !isListing
  const surveys =
    needsGpus || wanted === 'gpus'
      ? await Promise.all(hosts.map((host) => survey(request, host)))
      : []
  const placement = choosePlacement(
    needsGpus ? settings : { ...settings, backend: 'host' },
    wanted,
    hosts,
    surveys,
  )
  checkChoices(request, placement)

  const { slots, machines } = placement
  const started = runsOnce || (isListing && !request.per) ? slots.slice(0, 1) : slots
  const users = started.map(({ host }, rank) =>
    userEnvironment(host.inherit(inheritedEnv), settings, rank),
  )
  // A program gets ports of its own as it starts.
  const ports = request.per ? { master: undefined, ras: [] } : await findPorts(started)
  const environments = rankEnvironments(users, slots, machines, ports)
  const describeGpus = async (): Promise<DeviceFacts[]> =>
    (
      await Promise.all(
        machines.map(({ host }) => host.ask('describeGpus', querySettingFor(request, host))),
      )
    ).flat()
  const listGpusByBus = async (host: Host): Promise<DeviceFacts[]> => {
    const {
      env: { CUDA_VISIBLE_DEVICES: _filter, ...env },
      timeoutMs,
    } = querySettingFor(request, host)
    return (await host.ask('findGpus', { env: { ...env, CUDA_DEVICE_ORDER: BY_BUS }, timeoutMs }))
      .gpus
  }
  return {
    ...placement,
    size: slots.length,
    purpose: request.purpose,
    project: request.project ?? '',
    hasExclusiveGpu: surveys.some(({ gpus }) => gpus.some((gpu) => gpu.isExclusive)),
    listGpusByBus,
    describeGpus,
    library: settings.library,
    isWrapped: request.isDebugging || started.some((_, rank) => settings.wrap(rank).length > 0),
    userVariables: users.map((_, rank) => Object.keys(settings.env(rank))),
    logFolder: isListing ? undefined : request.makeLogFolder(),
    sharedFolder: request.sharedFolder ?? tmpdir(),
    virtualGpus: settings.virtualGpus,
    seed: settings.seed ?? DRAWN_SEED,
    checkCalls: settings.checkCalls,
    mayDelay: settings.races !== 0,
    sanitizes: settings.sanitize,
    startTimeoutMs: settings.startTimeout ?? defaultStartTimeout(slots[0]?.localSize ?? 1),
    isDebugging: request.isDebugging,
    environments,
    started: started.map(({ host }, rank) => ({
      host,
      env: environments[rank]?.env ?? {},
      ...describeDebugging(request, host, rank),
    })),
  }
}

/** What is known of a world before any of its ranks has started a backend. */
export function plannedFacts(plan: WorldPlan, restarts: number): WorldFacts {
  const { size, backend, fallbackReason, environments, userVariables, slots } = plan
  return {
    id: randomUUID().slice(0, 8),
    size,
    backend,
    fallbackReason,
    start: { at: new Date().toISOString() },
    restarts,
    ...(plan.mayDelay && { seed: plan.seed }),
    sharing: 'none',
    variables: givenVariables(
      environments.map(({ user }) => user),
      userVariables,
    ),
    nodes: slots.flatMap(({ host, localRank }) =>
      host.isRemote && localRank === 0 ? host.hostname : [],
    ),
    gpus: [],
    ranks: [],
    warnings: [],
    lostChecks: [],
    slowImports: [],
  }
}
