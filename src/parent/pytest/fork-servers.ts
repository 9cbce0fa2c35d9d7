// Processes that have imported PyTorch, from which pytest's are forked. They outlast files and reruns.

import { randomUUID } from 'node:crypto'
import type { RankProcess } from '../../shared/process/process-tree.ts'
import {
  librariesToPreload,
  probeVariables,
  programEnvironment,
} from '../../shared/programs/environment.ts'
import type { LaunchGrant } from '../../shared/protocol/programs.ts'
import { RUN_PYTEST, withFixedHashes } from '../../shared/pytest/python-process.ts'
import { withinAwake } from '../awake-time.ts'
import type { Host } from '../placement/host.ts'
import { findForcedLibrary, planLaunch, pytestShape } from '../programs/launch-plan.ts'
import type { PytestPlan, WorldPlan } from '../world/world-plan.ts'

/** On each node. Each holds a few hundred MiB. */
const MOST_SERVERS = 4
/** Imported once a fork has. It takes as long as PyTorch itself, and only DDP, optimizers and the like need it. */
const ON_DEMAND = ['torch._dynamo']
/** What Python, the loader and native libraries may read as they start, where no read can be seen. */
const READ_BY_LIBRARIES =
  /^(TORCH_(?!NCCL_)|PYTORCH_|C10_|ATEN_|CAFFE2_|GLOG_|G?OMP_|KMP_|MKL_|OPENBLAS_|NPY_|DNNL_|ONEDNN_|LD_|MALLOC_|GLIBC_|PYTHON|LC_|LANG$|TZ$|COV_|COVERAGE_PROCESS_)/
/** These differ from one process to the next. The server lacks them, so a fork never sees another's. */
const OF_ONE_PROCESS =
  /^((LOCAL_|GROUP_|NODE_|ROLE_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)|TORCHELASTIC_RUN_ID|NCCL_(HOSTID|RAS_ADDR))$/

/** What python/_vitest_nccl/forking/server.py is started with. */
interface ServerSettings {
  address: string
  reaper: string
  modules: string[]
  onDemand: string[]
  readByLibraries: string
  watchesCalls: boolean
  servesSpawn: boolean
}

interface Ready {
  obstacle: string | null
  variablesRead: { names: string[]; prefixes: string[] }
}

interface Server {
  host: Host
  /** All that must be equal, apart from the variables that its imports turn out to read. */
  key: string
  env: NodeJS.ProcessEnv
  address: string
  process: RankProcess
  ready: Promise<Ready>
}

/** Where to fork from, or why not. It follows "because". */
export type ForkSource = { address: string } | { reason: string }

const servers = new Set<Server>()
let holders = 0

/** The servers last until all who hold them have called the function that this returns. */
export function holdForkServers(): () => Promise<void> {
  holders++
  let isHeld = true
  return async () => {
    if (isHeld) holders--
    isHeld = false
    if (holders > 0) return
    const all = Array.from(servers, ({ process }) => process)
    servers.clear()
    for (const each of all) each.kill()
    await Promise.all(all.map(({ ended }) => ended))
  }
}

function describeServer(
  { slots, environments }: WorldPlan,
  pytest: PytestPlan,
  grant: LaunchGrant,
  rank: number,
) {
  const host = slots[rank]?.host as Host
  const given = withFixedHashes(programEnvironment(environments[rank]?.env ?? {}, grant))
  // Its probes have nowhere to write.
  const { LD_PRELOAD, ...all } = { ...given, ...probeVariables(given, '/dev/null') }
  const env = Object.fromEntries(Object.entries(all).filter(([name]) => !OF_ONE_PROCESS.test(name)))
  const preload = [
    ...(LD_PRELOAD ? [LD_PRELOAD] : []),
    ...librariesToPreload({ ...grant, binaries: host.binaries }),
  ]
  const settings: Omit<ServerSettings, 'address'> = {
    reaper: host.binaries.reaper,
    modules: pytest.preload,
    onDemand: ON_DEMAND,
    readByLibraries: READ_BY_LIBRARIES.source,
    watchesCalls: grant.watchesCalls,
    servesSpawn: pytest.per === 'node',
  }
  const natives = Object.entries(env).filter(([name]) => READ_BY_LIBRARIES.test(name))
  const key = JSON.stringify([
    pytest.python,
    pytest.root,
    preload,
    settings,
    natives.map((entry) => entry.join('=')).sort(),
  ])
  return { host, key, env, preload, settings }
}

function start(
  { host, key, env, preload, settings }: ReturnType<typeof describeServer>,
  { python, root }: PytestPlan,
  timeoutMs: number,
): Server {
  const address = `vitest-nccl-${randomUUID()}`
  let onReady: (ready: Ready) => void = () => {}
  const said = new Promise<Ready>((resolve) => {
    onReady = resolve
  })
  const process = host.spawn(
    {
      reaper: host.binaries.reaper,
      command: [python, RUN_PYTEST, JSON.stringify({ ...settings, address })],
      env,
      hasTerminal: false,
      program: { cwd: root, preload, speaksJson: true },
    },
    { onMessage: (ready) => onReady(ready as Ready), onLines: () => {} },
  )
  const failed = (obstacle: string): Ready => ({
    obstacle,
    variablesRead: { names: [], prefixes: [] },
  })
  const ready = withinAwake(timeoutMs, said).then((answer) => {
    const outcome =
      answer ?? failed(`importing ${settings.modules.join(', ')} took over ${timeoutMs}ms`)
    if (outcome.obstacle) process.kill()
    return outcome
  })
  const server = { host, key, env, address, process, ready }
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
export async function prepareForkServers(plan: WorldPlan): Promise<void> {
  const shape = pytestShape(plan)
  const grants = await planLaunch(
    plan,
    {},
    {
      folder: '',
      gpus: [],
      library: (await findForcedLibrary(plan, { usesOwnLibrary: false }))?.path,
    },
    shape,
  )
  await Promise.all(
    plan.processes.map(async (_, rank) => findForkServer(plan, grants[rank] as LaunchGrant, rank)),
  )
}

/** Starts a server if none suits this rank, and waits for its imports. Nothing, where no fork is wanted. */
export async function findForkServer(
  plan: WorldPlan,
  grant: LaunchGrant,
  rank: number,
): Promise<ForkSource | undefined> {
  const { pytest, isWrapped, startTimeoutMs } = plan
  if (!pytest?.preload.length || holders === 0) return undefined
  if (isWrapped) return { reason: 'wrap or debugRank is set' }
  const wanted = describeServer(plan, pytest, grant, rank)
  const isOnHost = ({ host }: Server): boolean =>
    host.isRemote ? host === wanted.host : !wanted.host.isRemote
  // A set's loop also reaches what is added to it meanwhile.
  for (const server of servers) {
    if (!isOnHost(server) || server.key !== wanted.key) continue
    const { obstacle, variablesRead } = await server.ready
    const isRead = (name: string): boolean =>
      variablesRead.names.includes(name) ||
      variablesRead.prefixes.some((prefix) => name.startsWith(prefix))
    const names = Object.keys({ ...server.env, ...wanted.env }).filter(isRead)
    if (names.every((name) => server.env[name] === wanted.env[name]))
      return obstacle ? { reason: obstacle } : server
  }
  if ([...servers].filter(isOnHost).length >= MOST_SERVERS)
    return { reason: `${MOST_SERVERS} fork servers are running already, each with other settings` }
  // If an import hangs, a fresh process must have the time to show where.
  const server = start(wanted, pytest, startTimeoutMs / 2)
  const { obstacle } = await server.ready
  return obstacle ? { reason: obstacle } : server
}
