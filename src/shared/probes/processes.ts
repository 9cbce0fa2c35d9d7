import { readdirSync, readFileSync } from 'node:fs'
import { groupBy } from '../ranks.ts'

/** Empty once the process has gone. */
function readProc(pid: number | string, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'utf8')
  } catch {
    return ''
  }
}

/** Parents before their children. */
export function descendantsOf(ancestor: number): number[] {
  const processes = readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    // The line is "pid (name) state parent ...", and the name may hold anything.
    .map((name) => ({
      pid: Number(name),
      parent: Number(readProc(name, 'stat').split(') ').at(-1)?.split(' ')[1]),
    }))
  const children = new Map(
    groupBy(processes, ({ parent }) => parent).map((group) => [group[0].parent, group]),
  )
  const family = new Set([ancestor])
  for (const pid of family) for (const child of children.get(pid) ?? []) family.add(child.pid)
  return [...family].slice(1)
}

/** Its main thread waits in the kernel at this moment. */
export function isAsleep(pid: number): boolean {
  return readProc(pid, 'stat').split(') ').at(-1)?.startsWith('S') === true
}

export function mappedNcclLibraries(pid: number): string[] {
  return [...new Set(readProc(pid, 'maps').match(/\/.*libnccl\.so[\d.]*$/gm))]
}

/** `false` only where the kernel says that the signal would end the process. */
export function mayHandle(pid: number, signal: number): boolean {
  const mask = /^SigCgt:\s*(\w+)/m.exec(readProc(pid, 'status'))?.[1]
  return mask === undefined || ((BigInt(`0x${mask}`) >> BigInt(signal - 1)) & 1n) === 1n
}
