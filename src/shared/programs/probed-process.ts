import { descendantsOf } from '../probes/processes.ts'
import { FORWARD_EVERY_MS, NcclLogTap } from '../process/nccl-log-tap.ts'
import type { ProcessEvents, ProcessSpec } from '../process/process-tree.ts'
import { ProcessTree } from '../process/process-tree.ts'
import { clearTimeout, setTimeout } from '../process/real-timers.ts'
import type { Ending } from '../protocol/programs.ts'
import { addProbes } from './environment.ts'
import { ProbeFolder } from './probe-folder.ts'

export interface ProbedSpec
  extends Pick<ProcessSpec, 'reaper' | 'command' | 'env' | 'hasTerminal'> {
  cwd: string
  folder: ProbeFolder
  libraryProbe: string
  /** The libnccl that it must load. */
  library: string | undefined
  /** Those of NCCL's log that the pool reads. */
  subsystems: string[]
  speaksJson?: boolean
}

/** A user's program under a reaper, with the probes in it and its NCCL log followed. */
export class ProbedProcess {
  readonly tree: ProcessTree
  /** Resolves once the last of its log has been passed on. */
  readonly ended: Promise<Ending>

  readonly #folder: ProbeFolder
  readonly #tap: NcclLogTap
  #timer: NodeJS.Timeout | undefined
  #hasEnded = false

  constructor({ cwd, speaksJson, ...spec }: ProbedSpec, events: ProcessEvents) {
    this.#folder = spec.folder
    this.#tap = new NcclLogTap(spec.env, (text) => events.onLines('stdout', text))
    const probed = addProbes(spec.env, { ...spec, tap: this.#tap })
    this.tree = new ProcessTree(
      { ...spec, env: probed.env, program: { cwd, preload: probed.preload, speaksJson } },
      events,
    )
    this.#watchLogs()
    this.ended = this.tree.ended.then((ending) => {
      this.#hasEnded = true
      probed.remove()
      clearTimeout(this.#timer)
      this.forwardLogs()
      this.#tap.close()
      return ending
    })
  }

  /** It and its descendants, parents first. */
  get family(): number[] {
    const { reaperPid } = this.tree
    return reaperPid && !this.#hasEnded ? descendantsOf(reaperPid) : []
  }

  /** Passes on what the user's own NCCL_DEBUG asks for. */
  forwardLogs(): void {
    if (!this.#tap.isWanted) return
    for (const { path } of this.#folder.logs) this.#tap.follow(path)
    this.#tap.forward()
  }

  #watchLogs(): void {
    this.#timer = setTimeout(() => {
      this.#folder.lookAtLoggers()
      this.forwardLogs()
      this.#watchLogs()
    }, FORWARD_EVERY_MS)
  }
}
