// Starts the Pythons of a world.

import { join } from 'node:path'
import type { WorldLease } from '../../engine/placement/world-lease.ts'
import { describeForPrograms, leaseGpus } from '../../engine/world/gpus.ts'
import { pytestSeedVariables } from '../../engine/world/hash-seeds.ts'
import { findForcedLibrary, plainShape, planLaunch } from '../../engine/world/launch-plan.ts'
import type { RankProcesses } from '../../engine/world/rank-processes.ts'
import { RanksLostError } from '../../engine/world/ranks-lost.ts'
import type { StartedRank, WorldPlan } from '../../engine/world/world-plan.ts'
import { programEnvironment } from '../../shared/programs/environment.ts'
import type { FollowerMethods } from '../../shared/protocol/messages/following.ts'
import type { Ending, LaunchGrant } from '../../shared/protocol/programs.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'
import { messageOf } from '../../shared/text.ts'
import type { PytestFindings } from './findings.ts'
import { findForkServer, prepareForkServers } from './fork-servers.ts'
import type { Mpiexec } from './mpiexec.ts'
import type { PytestPlan } from './plan.ts'

export interface StartServices {
  plan: WorldPlan
  pytest: PytestPlan
  lease: WorldLease
  processes: RankProcesses<FollowerMethods>
  findings: PytestFindings
  mpiexec: Mpiexec | undefined
  /** This list gets, by rank, the end of the server from which that is forked. */
  serverEnds: (Promise<Ending> | undefined)[]
}

/** If a rank has died, that is why, and says more. */
function loseMpiexec(processes: StartServices['processes'], message: string): void {
  const fault: Fault = { kind: 'exit', ranks: [], error: { name: 'MpiError', message } }
  if (!processes.isAboutToBeLost) processes.markLost(new RanksLostError([fault]))
}

/** A module may ask CUDA as it is imported, so the GPUs come first. Rejects if the ranks are lost. */
export async function startPythons({
  plan,
  pytest,
  lease,
  processes,
  findings,
  mpiexec,
  serverEnds,
}: StartServices): Promise<void> {
  const { facts } = findings
  prepareForkServers(plan, pytest).catch(() => {})
  const grant = async (): Promise<LaunchGrant[]> => {
    findings.forced = await findForcedLibrary(plan, { usesOwnLibrary: false })
    const gpus = await describeForPrograms(leaseGpus(processes, plan, lease), plan, facts)
    if (mpiexec)
      await processes.guard(mpiexec.start(pytest, (message) => loseMpiexec(processes, message)))
    const taken = {
      folder: join(plan.logFolder ?? '', 'pytest'),
      gpus,
      library: findings.forced?.path,
    }
    return planLaunch(plan, facts, taken, plainShape(pytest.per))
  }
  const grants = await grant().catch((error: unknown) => processes.refuse(messageOf(error)))
  const start = async (
    { host, wrap, debugger: place, ...own }: StartedRank,
    rank: number,
  ): Promise<void> => {
    const grant = grants[rank] as LaunchGrant
    const source = await processes.guard(findForkServer(plan, pytest, grant, rank))
    if (source && 'reason' in source) findings.addUnforked(source.reason)
    const env = programEnvironment(own.env, grant, {
      ...pytest.worker?.variables,
      ...(place === 'elsewhere' && { PYTHONBREAKPOINT: '0' }),
    })
    const server = source && 'address' in source ? source : undefined
    serverEnds[rank] = server?.process.ended
    processes.link(rank).tell('startPython', {
      binaries: host.binaries,
      python: [...wrap, ...pytest.python],
      cwd: pytest.root,
      env: { ...env, ...pytestSeedVariables(env, plan.seed, rank) },
      grant,
      per: pytest.per,
      debugger: place,
      forkServer: server?.address,
      usesMpi: mpiexec !== undefined,
      keepsLogs: plan.logFolder !== undefined,
    })
  }
  await Promise.all(plan.started.map(start))
}
