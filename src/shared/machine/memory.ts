// Whether the kernel has killed a process for lack of memory.

import { readFileSync } from 'node:fs'
import type { Ending } from '../protocol/programs.ts'

function readText(path: string): string {
  try {
    return readFileSync(path, 'utf8')
  } catch {
    return ''
  }
}

/** Those in this process's cgroup, of either version. The root cgroup has only the machine's count. */
export function countOomKills(read = readText): number {
  const groups = read('/proc/self/cgroup')
  const files = [
    `/sys/fs/cgroup${/^0::(.*)$/m.exec(groups)?.[1]}/memory.events`,
    `/sys/fs/cgroup/memory${/^\d+:memory:(.*)$/m.exec(groups)?.[1]}/memory.oom_control`,
    '/proc/vmstat',
  ]
  for (const file of files) {
    const count = /^oom_kill (\d+)$/m.exec(read(file))?.[1]
    if (count) return Number(count)
  }
  return 0
}

/** Sets the kills that the kernel counts from now on against the SIGKILLs of some processes. */
export class OomKills {
  readonly #count: () => number
  #explained: number

  constructor(count = countOomKills) {
    this.#count = count
    this.#explained = count()
  }

  /** Call it once for each process. */
  explain(ending: Ending): Ending {
    if (ending.how !== 'signal' || ending.signal !== 'SIGKILL' || this.#count() <= this.#explained)
      return ending
    this.#explained++
    return { ...ending, isOutOfMemory: true }
  }
}
