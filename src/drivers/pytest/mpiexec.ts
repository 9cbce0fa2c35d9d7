import { randomUUID } from 'node:crypto'
import { constants, hostname } from 'node:os'
import pTimeout from 'p-timeout'
import { withinAwake } from '../../engine/awake-time.ts'
import { describeEnding } from '../../engine/verdicts/deaths.ts'
import type { WorldPlan } from '../../engine/world/world-plan.ts'
import { ensureBinaries } from '../../shared/addon/ensure.ts'
import { pythonScript } from '../../shared/package.ts'
import { descendantsOf, signalProcess } from '../../shared/machine/processes.ts'
import { ProcessTree } from '../../shared/process/process-tree.ts'
import { indent, plural } from '../../shared/text.ts'
import type { PytestPlan } from './plan.ts'

/** For mpiexec to remove its folder and the ranks' shared memory. */
const CLEAN_UP_MS = 3000
const CHOOSE = "Name your MPI's launcher with nccl_mpiexec, pytest.mpiexec or VITEST_NCCL_MPIEXEC."

/** The pool runs more ranks than there are cores, and has ended the ranks before it ends mpiexec. */
const OPEN_MPI_DEFAULTS = {
  OMPI_MCA_rmaps_base_oversubscribe: '1',
  OMPI_MCA_odls_base_sigkill_timeout: '0',
  PRTE_MCA_rmaps_default_mapping_policy: ':oversubscribe',
}

/** The user's mpiexec, which holds a place in one MPI world for each of a world's ranks. */
export class Mpiexec {
  readonly address = `vitest-nccl-mpi-${randomUUID()}`

  readonly #plan: WorldPlan
  readonly #command: string[]
  /** Each rank's host, once its place is ready. */
  readonly #hosts = new Map<number, string>()
  #tree: ProcessTree | undefined
  #stopped: Promise<void> | undefined

  constructor(plan: WorldPlan, command: string[]) {
    this.#plan = plan
    this.#command = command
  }

  /** Resolves when every place is ready, and rejects with the cure. `onLost` hears of a later end. */
  async start({ python, root }: PytestPlan, onLost: (message: string) => void): Promise<void> {
    const { size, slots, environments, startTimeoutMs } = this.#plan
    const { reaper } = await ensureBinaries(() => {})
    if (this.#stopped) return
    const place = [...python.slice(0, 1), '-I', '-S', pythonScript('mpi_place.py'), this.address]
    let onReady: (value: true) => void = () => {}
    const ready = new Promise<true>((resolve) => (onReady = resolve))
    const tree = new ProcessTree(
      {
        reaper,
        command: [...this.#command, '-n', `${size}`, ...place],
        env: {
          ...OPEN_MPI_DEFAULTS,
          ...(slots[0]?.host.isRemote ? process.env : environments[0]?.user),
        },
        hasTerminal: false,
        program: { cwd: root, preload: [] },
      },
      {
        onMessage: () => {},
        onLines: (_, text) => {
          for (const [, rank, host = ''] of text.matchAll(
            RegExp(`${this.address} (\\d+) (.*)`, 'g'),
          ))
            this.#hosts.set(Number(rank), host)
          if (this.#hosts.size === size) onReady(true)
        },
      },
    )
    this.#tree = tree
    const outcome = await withinAwake(startTimeoutMs, Promise.race([ready, tree.ended]))
    if (outcome !== true) {
      const what = outcome
        ? describeEnding(outcome)
        : `was still starting after ${startTimeoutMs}ms`
      throw new Error(
        `${this.#describe(`${what}, and had started ${this.#hosts.size} of ${plural(size, 'rank')}`)}\n${CHOOSE}`,
      )
    }
    this.#checkHosts()
    void tree.ended.then((ending) => onLost(this.#describe(describeEnding(ending))))
  }

  /** Only once the ranks are gone. */
  stop(): Promise<void> {
    this.#stopped ??= this.#end()
    return this.#stopped
  }

  async #end(): Promise<void> {
    const tree = this.#tree
    if (!tree?.reaperPid) return
    const [launcher] = descendantsOf(tree.reaperPid)
    if (launcher) signalProcess(launcher, constants.signals.SIGTERM)
    await pTimeout<unknown>(tree.ended, { milliseconds: CLEAN_UP_MS, message: false })
    tree.kill()
    await tree.ended
  }

  #describe(what: string): string {
    const lines = this.#tree?.lastOutput.filter((line) => !line.includes(this.address)) ?? []
    const output = lines.length > 0 ? ` Its last output:\n${indent(lines.join('\n'))}` : ''
    return `${this.#command[0]} ${what}.${output}`
  }

  #checkHosts(): void {
    for (const [rank, { host, localSize }] of this.#plan.slots.entries()) {
      const [wanted, found] = [host.hostname || hostname(), this.#hosts.get(rank)]
      if (found === wanted) continue
      const cure = host.isRemote
        ? `Have it put ${localSize} on each node, with Open MPI's --map-by ppr:${localSize}:node or MPICH's -ppn ${localSize}. ${CHOOSE}`
        : 'To use the nodes of a Slurm job, pass --nccl-cluster slurm.'
      throw new Error(
        `${this.#command[0]} put rank ${rank} on ${found}, and the pool runs it on ${wanted}. ${cure}`,
      )
    }
  }
}
