import { readdirSync, readFileSync } from 'node:fs'
import { groupBy } from '../ranks.ts'

const STATUS_FIELD = 49

/** Empty once the process has gone. */
export function readProc(pid: number | string, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'utf8')
  } catch {
    return ''
  }
}

/** The fields from its state on. The line is "pid (name) state parent ...", with any name. */
function readStat(pid: number | string): string[] {
  return readProc(pid, 'stat').trim().split(') ').at(-1)?.split(' ') ?? []
}

/** Nothing while it lives. `status` is as `waitpid` will give it, or 0 if that is not known. */
export function findEnd(pid: number): { status: number } | undefined {
  const stat = readStat(pid)
  // A process whose main thread alone has exited looks the same.
  const isZombie = stat[0] === 'Z' && threadsOf(pid).length <= 1
  return isZombie || !stat[0] ? { status: Number(stat[STATUS_FIELD] ?? 0) } : undefined
}

export function threadsOf(pid: number): number[] {
  try {
    return readdirSync(`/proc/${pid}/task`).map(Number)
  } catch {
    return []
  }
}

export function nameOf(pid: number): string {
  return readProc(pid, 'comm').trim()
}

/** Parents before their children. */
export function descendantsOf(ancestor: number): number[] {
  const processes = readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .map((name) => ({ pid: Number(name), parent: Number(readStat(name)[1]) }))
  const children = new Map(
    groupBy(processes, ({ parent }) => parent).map((group) => [group[0].parent, group]),
  )
  const family = new Set([ancestor])
  for (const pid of family) for (const child of children.get(pid) ?? []) family.add(child.pid)
  return [...family].slice(1)
}

/** What its main thread is doing at this moment. */
export function stateOf(pid: number): 'asleep' | 'stopped' | 'running' {
  const [state] = readStat(pid)
  return state === 'S' ? 'asleep' : state === 'T' ? 'stopped' : 'running'
}

export function mappedNcclLibraries(pid: number): string[] {
  return [...new Set(readProc(pid, 'maps').match(/\/.*libnccl\.so[\d.]*$/gm))]
}

/** Whether it has loaded a file whose path holds this text. */
export function hasMapped(pid: number, text: string): boolean {
  return readProc(pid, 'maps').includes(text)
}

/** Whether it has a handler for the signal. Nothing, where the kernel does not say. */
export function handles(pid: number, signal: number): boolean | undefined {
  const mask = /^SigCgt:\s*(\w+)/m.exec(readProc(pid, 'status'))?.[1]
  return mask === undefined ? undefined : ((BigInt(`0x${mask}`) >> BigInt(signal - 1)) & 1n) === 1n
}

/** It may have just ended. */
export function signalProcess(pid: number, signal: number): void {
  try {
    process.kill(pid, signal)
  } catch (error) {
    if (!['ESRCH', 'EPERM'].includes((error as NodeJS.ErrnoException).code ?? '')) throw error
  }
}
