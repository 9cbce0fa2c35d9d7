import { compareVariables } from '../../shared/compare-variables.ts'
import { learnSecrets } from '../../shared/known-secrets.ts'
import type { Settings } from '../../shared/options/types.ts'
import { variablesInEffect } from '../../shared/machine/variables.ts'
import type { GivenVariables } from '../../shared/protocol/programs.ts'
import { groupBy } from '../../shared/ranks.ts'
import { sharingDefaults, sharingVariables } from './gpu-assignment.ts'
import { LOOPBACK } from './host.ts'
import { gpuOfRank, type Machine, type RankSlot } from './slots.ts'

export interface RankEnvironment {
  env: NodeJS.ProcessEnv
  /** The part of it that is the user's doing. */
  user: NodeJS.ProcessEnv
  /** Where this rank's RAS listens, unless the user has sent it elsewhere. */
  rasPort: number | undefined
}

/** What a rank inherits, with the user's `env` on top. */
export function userEnvironment(
  inherited: NodeJS.ProcessEnv,
  settings: Settings,
  rank: number,
): NodeJS.ProcessEnv {
  // The search for NCCL asks this Python.
  const python = settings.python && { VITEST_NCCL_PYTHON: settings.python }
  const entries = Object.entries({ ...inherited, ...python, ...settings.env(rank) })
  const env = Object.fromEntries(entries.filter(([, value]) => value !== undefined))
  learnSecrets(env, settings.pytest.args)
  return env
}

/** What a report says of the variables that the user gave the ranks. */
export function givenVariables(users: NodeJS.ProcessEnv[], named: string[][]): GivenVariables {
  return compareVariables(users.map((env, rank) => variablesInEffect(env, named[rank])))
}

/** A port for the store on rank 0's node, and a private one for each rank's RAS. */
interface Ports {
  master: number | undefined
  ras: number[]
}

export async function findPorts(slots: RankSlot[]): Promise<Ports> {
  const first = slots[0]?.host
  const [master] = (await first?.ask('freePorts', 1, first.address)) ?? []
  // RAS opens its default port with SO_REUSEPORT, so a query there could reach another job.
  const ras = await Promise.all(
    groupBy(slots, ({ host }) => host).map((local) =>
      local[0].host.ask('freePorts', local.length, LOOPBACK),
    ),
  )
  return { master, ras: ras.flat() }
}

/** Adds torchrun's variables to each rank's, and those that its place on a GPU calls for. */
export function rankEnvironments(
  users: NodeJS.ProcessEnv[],
  slots: RankSlot[],
  machines: Machine[],
  ports: Ports,
): RankEnvironment[] {
  const assignments = machines.map(({ assignment }) => assignment)
  // An inherited NCCL_COMM_ID would give every communicator of every run the same address.
  return users.map(({ NCCL_COMM_ID: _unused, ...user }, rank) => {
    const { host, localRank, localSize } = slots[rank] as RankSlot
    const assignment = gpuOfRank(machines, rank)
    const rasPort = assignment && !user.NCCL_RAS_ADDR ? ports.ras[rank] : undefined
    const env = {
      ...(host.interfaceName === 'lo' && { NCCL_SOCKET_IFNAME: 'lo' }),
      ...(rasPort && { NCCL_RAS_ADDR: `${LOOPBACK}:${rasPort}` }),
      ...sharingDefaults(assignments, user),
      ...user,
      ...sharingVariables(assignment?.sharing ?? 'none', rank),
      ...(assignment && {
        CUDA_VISIBLE_DEVICES: assignment.candidates.map(({ uuid }) => uuid).join(),
      }),
      RANK: `${rank}`,
      LOCAL_RANK: `${localRank}`,
      WORLD_SIZE: `${slots.length}`,
      LOCAL_WORLD_SIZE: `${localSize}`,
      MASTER_ADDR: slots[0]?.host.address,
      ...(ports.master && { MASTER_PORT: `${ports.master}` }),
    }
    return { env, user, rasPort }
  })
}
