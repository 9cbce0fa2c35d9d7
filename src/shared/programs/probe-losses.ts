import { statfsSync } from 'node:fs'
import { hasMapped } from '../machine/processes.ts'
import type { LostCheck } from '../protocol/lost-checks.ts'
import type { ProgramEvent } from '../protocol/process-events.ts'
import type { ProbeFolder } from './probe-folder.ts'

const DISK_FULL: LostCheck = {
  code: 'diskFull',
  message:
    "The disk that holds the logs was full, so calls that only NCCL's log shows were not checked, and stacks and output may be missing. Make room, or choose a folder on another disk: with TMPDIR, or for the launch fixture with outputDir or VITEST_NCCL_OUTPUT_DIR.",
}
const EVENTS_LOST: LostCheck = {
  code: 'eventsLost',
  message:
    'Calls were not watched, because a process could not record its events. It had most likely run out of file descriptors or memory.',
}
const NOT_PROBED: LostCheck = {
  code: 'pythonNotProbed',
  message:
    "A Python imported PyTorch without the pool's probe, so only its calls in NCCL's own log were watched, and it has no stacks. Start it without -I, -E and -S.",
}

export function isDiskFull(folder: string): boolean {
  try {
    const { blocks, bavail } = statfsSync(folder)
    // Some file systems count nothing.
    return blocks > 0 && bavail === 0
  } catch {
    return false
  }
}

/** Notices that a program's probes are missing what they are there to see. Each loss is told once. */
export class ProbeLosses {
  readonly #folder: ProbeFolder
  readonly #unprobedPythons = new Set<number>()
  readonly #told = new Set<LostCheck>()

  constructor(folder: ProbeFolder) {
    this.#folder = folder
    folder.turnOn('no-event-lost')
  }

  setUnprobed(pid: number, isUnprobed: boolean): void {
    this.#unprobedPythons[isUnprobed ? 'add' : 'delete'](pid)
  }

  /** Ask before reading the events, among which a probe may yet say that it has started. */
  findSuspects(): number[] {
    return this.#told.has(NOT_PROBED)
      ? []
      : [...this.#unprobedPythons].filter((pid) => hasMapped(pid, '/torch/_C.'))
  }

  /** Ask once the events have been read to their end. */
  confirm(suspects: number[]): ProgramEvent[] {
    return suspects.some((pid) => this.#unprobedPythons.has(pid)) ? this.#tell(NOT_PROBED) : []
  }

  findFailedWrites(): ProgramEvent[] {
    return [
      ...(isDiskFull(this.#folder.folder) ? this.#tell(DISK_FULL, 'log') : []),
      ...(this.#folder.has('no-event-lost') ? [] : this.#tell(EVENTS_LOST, 'all')),
    ]
  }

  #tell(check: LostCheck, stopsWatching?: 'all' | 'log'): ProgramEvent[] {
    if (this.#told.has(check)) return []
    this.#told.add(check)
    return [{ type: 'checkLost', check, stopsWatching }]
  }
}
