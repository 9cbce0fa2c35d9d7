import { tmpdir } from 'node:os'
import {
  type RankEnvironment,
  rankEnvironments,
  userEnvironment,
} from '../placement/environment.ts'
import type { ProcessSpec } from '../../shared/process/process-tree.ts'
import type { Site } from '../placement/host.ts'
import type { PlainSetting } from '../placement/host-services.ts'
import type { DeviceFacts, Variant } from '../../shared/protocol/facts.ts'
import type { RankBrief } from '../../shared/protocol/messages.ts'
import { compiledFile } from '../../shared/package.ts'
import { defaultStartTimeout } from '../../shared/options/resolve.ts'
import type { Settings, WorldSize } from '../../shared/options/types.ts'
import { chooseGround, type Ground, type Survey } from '../placement/placement.ts'

/** The answer is kept for the whole run, so a short `startTimeout` must not spoil it. */
const SHORTEST_PROBE_TIMEOUT_MS = 10_000

/** What the pool knows of the ranks that it wants. */
export interface WorldRequest {
  settings: Settings
  sites: Site[]
  /** For temporary files that every node must see. The system's folder serves one machine. */
  sharedFolder: string | undefined
  inheritedEnv: NodeJS.ProcessEnv
  execArgv: string[]
  vitestDist: string
  /** A new folder for these ranks' logs. */
  makeLogFolder(): string
  /** Listing tests takes one process and no GPU. */
  isListing: boolean
  /** Someone may be sitting at a breakpoint. */
  isDebugging: boolean
  variant: Variant
  strictLane: string | undefined
  /** What the GPUs are for, as other runs will be told. */
  purpose: string
  /** The file is sure to need them, so the ranks need not wait for a test to ask. */
  preparesGpus: boolean
}

export interface WorldPlan extends Ground {
  size: number
  purpose: string
  preparesGpus: boolean
  /** With the driver's and the fabric's facts, for a world whose ranks open no GPU themselves. */
  describeGpus(): Promise<DeviceFacts[]>
  library: string | undefined
  /** For each rank, the names in the user's `env`. */
  userVariables: string[][]
  logFolder: string | undefined
  sharedFolder: string
  checkCalls: boolean
  startTimeoutMs: number
  isDebugging: boolean
  environments: RankEnvironment[]
  processes: { site: Site; spec: ProcessSpec }[]
}

export function probeSettingFor(
  { settings, inheritedEnv }: Pick<WorldRequest, 'settings' | 'inheritedEnv'>,
  site: Site,
): PlainSetting {
  return {
    env: userEnvironment(site.inherit(inheritedEnv), settings, 0),
    timeoutMs: Math.max(settings.startTimeout ?? defaultStartTimeout(1), SHORTEST_PROBE_TIMEOUT_MS),
  }
}

async function survey(request: WorldRequest, site: Site): Promise<Survey> {
  const setting = probeSettingFor(request, site)
  return {
    ...(await site.ask('findGpus', setting)),
    site,
    filter: setting.env.CUDA_VISIBLE_DEVICES,
  }
}

function describeProcess(
  request: WorldRequest,
  site: Site,
  rank: number,
  worldSize: number,
  env: NodeJS.ProcessEnv,
): ProcessSpec {
  const { settings, vitestDist, isDebugging, execArgv, isListing } = request
  const { binaries, isRemote } = site
  const brief: RankBrief = {
    rank,
    worldSize,
    vitestDist,
    isDebugging,
    addonPath: binaries.addon,
    keeperPath: binaries.keeper,
    witnessPath: binaries.witness,
    address: isRemote ? site.address : undefined,
    checkCalls: settings.checkCalls,
    variant: request.variant,
    strictLane: request.strictLane,
  }
  const wrap = !isListing && (settings.debugRank ?? rank) === rank ? settings.wrap(rank) : []
  return {
    keeper: binaries.keeper,
    command: [
      ...wrap,
      process.execPath,
      ...execArgv,
      compiledFile('src/rank/main.js'),
      JSON.stringify(brief),
    ],
    env,
    hasTerminal: !isListing && !isRemote && settings.debugRank === rank,
  }
}

function checkChoices({ settings }: WorldRequest, { seats, machines }: Ground): void {
  if ((settings.debugRank ?? 0) >= seats.length) {
    throw new RangeError(
      `debugRank is ${settings.debugRank}, but this file's ranks are numbered 0 to ${seats.length - 1}.`,
    )
  }
  const filters = new Set(seats.map((_, rank) => settings.env(rank).CUDA_VISIBLE_DEVICES))
  if (machines.length > 0 && filters.size > 1) {
    throw new TypeError(
      'env gives the ranks different values of CUDA_VISIBLE_DEVICES. Give all the same set: the pool places each rank on a GPU from it.',
    )
  }
}

/** Decides how many ranks run, on what, and with which commands and variables. */
export async function planWorld(request: WorldRequest, wanted: WorldSize): Promise<WorldPlan> {
  const { settings, sites, inheritedEnv, isListing } = request
  const needsGpus = settings.backend !== 'host' && !isListing
  const surveys =
    needsGpus || wanted === 'gpus'
      ? await Promise.all(sites.map((site) => survey(request, site)))
      : []
  const ground = chooseGround(
    needsGpus ? settings : { ...settings, backend: 'host' },
    wanted,
    sites,
    surveys,
  )
  checkChoices(request, ground)

  const { seats, machines } = ground
  const started = isListing ? seats.slice(0, 1) : seats
  const users = started.map(({ site }, rank) =>
    userEnvironment(site.inherit(inheritedEnv), settings, rank),
  )
  const environments = await rankEnvironments(users, seats, machines)
  const describeGpus = async (): Promise<DeviceFacts[]> =>
    (
      await Promise.all(
        machines.map(({ site }) => site.ask('describeGpus', probeSettingFor(request, site))),
      )
    ).flat()
  return {
    ...ground,
    size: seats.length,
    purpose: request.purpose,
    preparesGpus: request.preparesGpus,
    describeGpus,
    library: settings.library,
    userVariables: users.map((_, rank) => Object.keys(settings.env(rank))),
    logFolder: isListing ? undefined : request.makeLogFolder(),
    sharedFolder: request.sharedFolder ?? tmpdir(),
    checkCalls: settings.checkCalls,
    startTimeoutMs: settings.startTimeout ?? defaultStartTimeout(seats[0]?.localSize ?? 1),
    isDebugging: request.isDebugging,
    environments,
    processes: started.map(({ site }, rank) => ({
      site,
      spec: describeProcess(request, site, rank, seats.length, environments[rank]?.env ?? {}),
    })),
  }
}
