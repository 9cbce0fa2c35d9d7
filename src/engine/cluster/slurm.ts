import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { type ClusterSettings, DEFAULT_LINK_TIMEOUT_MS } from '../../shared/options/types.ts'
import { parseJobGpus } from '../../shared/parsers/slurm-job.ts'
import { plural } from '../../shared/text.ts'
import type { Hello } from './protocol.ts'

const SCONTROL_TIMEOUT_MS = 10_000
/** srun reads these, and would give each agent what the job asked for one task. */
const FOR_THE_JOBS_TASKS = /^(SLURM|SRUN)_(\w+_PER_TASK|\w+_BIND\w*|NTASKS_PER_\w+|GPUS\w*)$/

/** What it says only refines a run, so a failure here stops nothing. */
async function askSlurm(...words: string[]): Promise<string | undefined> {
  try {
    const options = { timeout: SCONTROL_TIMEOUT_MS }
    return (await promisify(execFile)('scontrol', ['show', ...words], options)).stdout.trim()
  } catch {
    return undefined
  }
}

async function expandNodeList(list: string): Promise<string[] | undefined> {
  return (await askSlurm('hostnames', list))?.split('\n')
}

/** By node, for the job that this process is in. */
async function findHeldGpus({ SLURM_JOB_ID }: NodeJS.ProcessEnv): Promise<Map<string, number>> {
  const job = SLURM_JOB_ID && (await askSlurm('job', '--details', SLURM_JOB_ID))
  const entries = await Promise.all(
    parseJobGpus(job ?? '').map(async ({ nodes, gpus }) =>
      ((await expandNodeList(nodes)) ?? []).map((node) => [node, gpus] as const),
    ),
  )
  return new Map(entries.flat())
}

export function withoutTaskSettings(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !FOR_THE_JOBS_TASKS.test(name)))
}

/** Every node of the allocation that this process is in. */
export async function slurmCluster(env: NodeJS.ProcessEnv): Promise<ClusterSettings> {
  const count = Number(env.SLURM_JOB_NUM_NODES)
  if (!env.SLURM_JOB_ID || !(count > 0)) {
    throw new Error(
      "The cluster 'slurm' needs an allocation, and SLURM_JOB_ID and SLURM_JOB_NUM_NODES are not set. Run this under salloc or sbatch. In a Vitest config, cluster can also have its own nodes and launcher.",
    )
  }
  const held = [...(await findHeldGpus(env)).values()]
  const gpus = held.length > 0 ? Math.min(...held) : 0
  // Each agent must have its node's whole share, and must not wait for a step that is running Vitest.
  const flags = [
    '--ntasks-per-node=1',
    '--overlap',
    '--whole',
    // A step otherwise inherits the job's GPUs for each task. It can only ask for the same on every node.
    ...(gpus > 0 ? [`--gpus-per-node=${gpus}`] : []),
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

/** A warning for each agent that srun has given fewer GPUs than the job holds on its node. */
export async function findUnusedGpus(agents: Hello[], env: NodeJS.ProcessEnv): Promise<string[]> {
  const held = await findHeldGpus(agents.some(({ alias }) => alias) ? env : {})
  return agents.flatMap(({ alias = '', env: own }) => {
    const seen = own.CUDA_VISIBLE_DEVICES?.split(',').length ?? Number(own.SLURM_GPUS_ON_NODE ?? 0)
    const all = held.get(alias) ?? 0
    return seen < all
      ? `The job holds ${plural(all, 'GPU')} on ${alias}, and the agent there sees ${seen}, so the rest go untested. Give the job, and any srun of your own, the same --gpus-per-node.`
      : []
  })
}
