import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { type ClusterSettings, DEFAULT_LINK_TIMEOUT_MS } from '../../shared/options/types.ts'

const SCONTROL_TIMEOUT_MS = 10_000

/** Only for naming a node that never arrives, so a failure here stops nothing. */
async function expandNodeList(list: string): Promise<string[] | undefined> {
  try {
    const { stdout } = await promisify(execFile)('scontrol', ['show', 'hostnames', list], {
      timeout: SCONTROL_TIMEOUT_MS,
    })
    return stdout.trim().split('\n')
  } catch {
    return undefined
  }
}

/** Every node of the allocation that this process is in. */
export async function slurmCluster(env: NodeJS.ProcessEnv): Promise<ClusterSettings> {
  const count = Number(env.SLURM_JOB_NUM_NODES)
  if (!env.SLURM_JOB_ID || !(count > 0)) {
    throw new Error(
      "cluster: 'slurm' needs an allocation, and SLURM_JOB_ID and SLURM_JOB_NUM_NODES are not set. Run Vitest under salloc or sbatch, or give cluster its own nodes and launcher.",
    )
  }
  // Each agent must have its node's whole share, and must not wait for a step that is running Vitest.
  const flags = [
    '--ntasks-per-node=1',
    '--overlap',
    '--whole',
    '--cpu-bind=none',
    '--mpi=none',
    '--export=ALL',
  ]
  return {
    count,
    names: await expandNodeList(env.SLURM_JOB_NODELIST ?? ''),
    launcher: ['srun', `--nodes=${count}`, `--ntasks=${count}`, ...flags],
    address: undefined,
    linkTimeoutMs: DEFAULT_LINK_TIMEOUT_MS,
  }
}
