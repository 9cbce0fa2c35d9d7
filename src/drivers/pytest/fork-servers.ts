// Processes that have imported PyTorch, from which pytest's are forked. They outlast files and reruns.
// Each rank has its own, since the forks of one server share its hash seed and its addresses.

import { randomUUID } from 'node:crypto'
import { withinAwake } from '../../engine/awake-time.ts'
import type { Host } from '../../engine/placement/host.ts'
import type { RankSlot } from '../../engine/placement/slots.ts'
import { pytestSeedVariables } from '../../engine/world/hash-seeds.ts'
import { findForcedLibrary, plainShape, planLaunch } from '../../engine/world/launch-plan.ts'
import type { WorldPlan } from '../../engine/world/world-plan.ts'
import type { RankProcess } from '../../shared/process/process-tree.ts'
import {
  librariesToPreload,
  probeVariables,
  programEnvironment,
} from '../../shared/programs/environment.ts'
import type { ServerMessage, ServerReady, ServerSettings } from '../../shared/protocol/forking.ts'
import type { LaunchGrant } from '../../shared/protocol/programs.ts'
import { RUN_PYTEST } from '../../shared/pytest/interpreter.ts'
import { show } from '../../shared/text.ts'
import type { PytestPlan } from './plan.ts'

/** On each node, since each server holds a few hundred MiB. Further ranks share these ranks' servers. */
const MOST_RANKS_SERVED = 8
/** For each of those ranks. */
const MOST_SERVERS = 4
/** What Python, the loader and native libraries may read as they start, where no read can be seen. */
const READ_BY_LIBRARIES =
  /^(TORCH_(?!NCCL_)|PYTORCH_|C10_|ATEN_|CAFFE2_|GLOG_|G?OMP_|KMP_|MKL_|OPENBLAS_|NPY_|DNNL_|ONEDNN_|LD_|MALLOC_|GLIBC_|PYTHON|LC_|LANG$|TZ$|COV_|COVERAGE_PROCESS_)/
/** These variables differ from one process to the next. The server lacks them, so a fork never sees another's. */
const OF_ONE_PROCESS =
  /^((LOCAL_|GROUP_|NODE_|ROLE_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)|TORCHELASTIC_RUN_ID|NCCL_(HOSTID|RAS_ADDR)|VITEST_NCCL_(HASH_SEEDS|PORTS)|PYTEST_XDIST_\w+)$/

interface Server {
  host: Host
  /** Which of its node's ranks it serves. */
  place: number
  /** All that must be equal, apart from the variables that its imports turn out to read. */
  key: string
  env: NodeJS.ProcessEnv
  address: string
  process: RankProcess
  ready: Promise<ServerReady>
  /** The server makes no more forks, and ends with its last. */
  isStale: boolean
}

/** Where to fork from, or why not. It follows "because". */
export type ForkSource = Pick<Server, 'address' | 'process'> | { reason: string }

const servers = new Set<Server>()
let holders = 0

/** The servers last until all who hold them have called the function that this returns. */
export function holdForkServers(): () => Promise<void> {
  holders++
  let isHeld = true
  return async () => {
    if (isHeld) holders--
    isHeld = false
    if (holders === 0) await endForkServers()
  }
}

export async function endForkServers(): Promise<void> {
  const all = Array.from(servers, ({ process }) => process)
  servers.clear()
  for (const each of all) each.kill()
  await Promise.all(all.map(({ ended }) => ended))
}

function describeServer(
  { slots, environments, seed }: WorldPlan,
  pytest: PytestPlan,
  grant: LaunchGrant,
  rank: number,
) {
  const { host, localRank } = slots[rank] as RankSlot
  const place = localRank % MOST_RANKS_SERVED
  const given = programEnvironment(environments[rank]?.env ?? {}, grant)
  const { LD_PRELOAD, ...all }: NodeJS.ProcessEnv = {
    ...given,
    ...pytestSeedVariables(given, seed, rank - localRank + place),
    // A server's probes have nowhere to write.
    ...probeVariables(given, '/dev/null', undefined),
  }
  const env = Object.fromEntries(Object.entries(all).filter(([name]) => !OF_ONE_PROCESS.test(name)))
  const preload = [
    ...(LD_PRELOAD ? [LD_PRELOAD] : []),
    ...librariesToPreload({ ...grant, binaries: host.binaries }),
  ]
  const settings: Omit<ServerSettings, 'address'> = {
    reaper: host.binaries.reaper,
    modules: pytest.preload,
    readByLibraries: READ_BY_LIBRARIES.source,
    watchesCalls: grant.watchesCalls,
    servesSpawn: pytest.per === 'node',
    mostServers: MOST_RANKS_SERVED,
  }
  const natives = Object.entries(env).filter(([name]) => READ_BY_LIBRARIES.test(name))
  const key = JSON.stringify([
    pytest.python,
    pytest.root,
    preload,
    settings,
    natives.map((entry) => entry.join('=')).sort(),
  ])
  return { host, place, key, env, preload, settings }
}

function start(
  { host, place, key, env, preload, settings }: ReturnType<typeof describeServer>,
  { python, root }: PytestPlan,
  timeoutMs: number,
): Server {
  const address = `vitest-nccl-${randomUUID()}`
  let onReady: (ready: ServerReady) => void = () => {}
  const said = new Promise<ServerReady>((resolve) => {
    onReady = resolve
  })
  const onMessage = (message: ServerMessage): void => {
    if (message.type === 'ready') onReady(message)
    else if (message.type === 'stale') server.isStale = true
    else throw new TypeError(`there is no such message as ${show(message)}`)
  }
  const process = host.spawn(
    {
      reaper: host.binaries.reaper,
      command: [...python, RUN_PYTEST, JSON.stringify({ ...settings, address })],
      env,
      hasTerminal: false,
      program: { cwd: root, preload, speaksJson: true },
    },
    { onMessage: (message) => onMessage(message as ServerMessage), onLines: () => {} },
  )
  const failed = (obstacle: string): ServerReady => ({
    type: 'ready',
    obstacle,
    variablesRead: { names: [], prefixes: [] },
  })
  const ready = withinAwake(timeoutMs, said).then((answer) => {
    const outcome =
      answer ?? failed(`importing ${settings.modules.join(', ')} took over ${timeoutMs}ms`)
    if (outcome.obstacle) process.kill()
    return outcome
  })
  const server: Server = { host, place, key, env, address, process, ready, isStale: false }
  void process.ended.then(async () => {
    onReady(
      failed(
        `the fork server ended as it started: ${process.lastOutput.at(-1) ?? 'it printed nothing'}`,
      ),
    )
    // One that could not serve is remembered, so that each file does not try again.
    if (!(await ready).obstacle) servers.delete(server)
  })
  servers.add(server)
  return server
}

/** Has each node's server import while the ranks start. What goes wrong is left for them to meet. */
export async function prepareForkServers(plan: WorldPlan, pytest: PytestPlan): Promise<void> {
  if (pytest.preload.length === 0) return
  const grants = await planLaunch(
    plan,
    {},
    {
      folder: '',
      gpus: [],
      library: (await findForcedLibrary(plan, { usesOwnLibrary: false }))?.path,
    },
    plainShape(pytest.per),
  )
  await Promise.all(
    plan.started.map(async (_, rank) =>
      findForkServer(plan, pytest, grants[rank] as LaunchGrant, rank),
    ),
  )
}

/** Starts a server if none suits this rank, and waits for its imports. Nothing, where no fork is wanted. */
export async function findForkServer(
  plan: WorldPlan,
  pytest: PytestPlan,
  grant: LaunchGrant,
  rank: number,
): Promise<ForkSource | undefined> {
  const { isWrapped, startTimeoutMs } = plan
  if (pytest.preload.length === 0 || holders === 0) return undefined
  if (isWrapped) return { reason: 'wrap or debugRank is set' }
  const wanted = describeServer(plan, pytest, grant, rank)
  const isOfRank = ({ host, place, isStale }: Server): boolean =>
    !isStale &&
    place === wanted.place &&
    (host.isRemote ? host === wanted.host : !wanted.host.isRemote)
  // A set's loop also reaches what is added to it meanwhile.
  for (const server of servers) {
    if (!isOfRank(server) || server.key !== wanted.key) continue
    const { obstacle, variablesRead } = await server.ready
    const isRead = (name: string): boolean =>
      variablesRead.names.includes(name) ||
      variablesRead.prefixes.some((prefix) => name.startsWith(prefix))
    const names = Object.keys({ ...server.env, ...wanted.env }).filter(isRead)
    if (names.every((name) => server.env[name] === wanted.env[name]))
      return obstacle ? { reason: obstacle } : server
  }
  if ([...servers].filter(isOfRank).length >= MOST_SERVERS)
    return { reason: `the rank has ${MOST_SERVERS} fork servers already, each with other settings` }
  // If an import hangs, a fresh process must have the time to show where.
  const server = start(wanted, pytest, startTimeoutMs / 2)
  const { obstacle } = await server.ready
  return obstacle ? { reason: obstacle } : server
}
